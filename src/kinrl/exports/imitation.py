"""The deterministic controller that is nearest to another kind of policy.

The policy's memory is quantised into cells, and a node is a cell with the action taken on reaching it. If few memories
can be reached, each is a cell of its own; otherwise the cells come from k-means on the memories of a log.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from kinrl.arrays import Floats, Ints, sums_by
from kinrl.logs.codebook import Codebook
from kinrl.logs.episodes import NO_NEWS, Episodes
from kinrl.policies.alphabet import MAX_SYMBOLS, Alphabet
from kinrl.policies.deterministic import DeterministicController, alike_nodes
from kinrl.policies.mixtures import Swapped, core_of, swapped
from kinrl.policies.protocol import FittedPolicy, memories_by_steps
from kinrl.policies.scoring import ScoringPolicy

_CELLS = (1, 4, 16, 64)
_MOST_EXACT_CELLS, _MOST_LINKS, _SYMBOLS_WITH_MEMORY = 256, 2_000_000, 256
_SHUFFLED_ROWS = 1000
_SLACK = 0.01
"""A smaller controller is preferred if its agreement is this close to the best."""


@dataclass(frozen=True, eq=False)
class Imitation:
    controller: DeterministicController
    agreement: float | None
    """None where it is exact; otherwise the share of the episodes' decisions with the same likeliest action."""


def nearest_controller(
    policy: FittedPolicy, codebook: Codebook, episodes: Episodes, rng: np.random.Generator, *, one_step: bool = False
) -> Imitation:
    """With `one_step`, every decision is the first of its episode."""
    teacher = _Teacher(core_of(policy), codebook, episodes, rng, one_step=one_step)
    unrolled = teacher.unrolled()
    if unrolled and teacher.is_exact(unrolled):
        best = Imitation(unrolled, None)
    else:
        found = [(each, teacher.agreement(each)) for each in (unrolled, *teacher.clustered()) if each]
        enough = max(agreement for _, agreement in found) - _SLACK
        best = Imitation(*min((each for each in found if each[1] >= enough), key=lambda each: each[0].nodes))
    controller = swapped(best.controller, policy.swaps) if isinstance(policy, Swapped) else best.controller
    assert isinstance(controller, DeterministicController)
    return replace(best, controller=controller)


def all_combinations(code_counts: tuple[int, ...], columns: list[int]) -> Alphabet:
    """Of these columns' codes. They are in order, so the nearest to any row is the one that it is in these columns."""
    sizes = [code_counts[column] for column in columns]
    codes = np.zeros((int(np.prod(sizes)), len(code_counts)), np.int16)
    codes[:, columns] = np.indices(sizes).reshape(len(sizes), len(codes)).T
    return Alphabet(codes, nearest=bool(columns))


class _Teacher:
    def __init__(
        self, policy: FittedPolicy, codebook: Codebook, episodes: Episodes, rng: np.random.Generator, *, one_step: bool
    ) -> None:
        self.policy, self.codebook, self.episodes, self.rng = policy, codebook, episodes, rng
        self.memories = memories_by_steps(policy, episodes)
        self.chosen = self._choices(self.memories)
        self.carried = np.zeros(0, int) if one_step else self._carried()
        self.read = policy.columns_read(len(codebook.columns))
        self.columns = self._affordable_columns()
        self.alphabet = all_combinations(codebook.code_counts, self.columns)
        self.inputs = self._typical_readings() if policy.reads_numbers else self.alphabet.codes

    def is_exact(self, unrolled: DeterministicController) -> bool:
        bins = self.policy.reads_numbers and any(self.codebook.columns[place].edges is not None for place in self.read)
        return self.columns == self.read and not bins and bool((unrolled.emission.max(axis=1) == 1).all())

    def agreement(self, controller: DeterministicController) -> float:
        taken = controller.probabilities(memories_by_steps(controller, self.episodes)).argmax(axis=1)
        return float(np.average(taken == self.chosen, weights=self.episodes.available + 1e-9))

    def unrolled(self) -> DeterministicController | None:
        """With a cell for every memory that can be reached, if there are few."""
        members: list[np.ndarray] = []
        places: dict[bytes, int] = {}

        def cells_of(memories: np.ndarray) -> Ints:
            keys = [row.tobytes() for row in _flat(memories)[:, self.carried].round(6)]
            for key, memory in zip(keys, memories, strict=True):
                if places.setdefault(key, len(places)) == len(members):
                    members.append(memory)
            return np.array([places[key] for key in keys])

        return self._explored(members, cells_of, _MOST_EXACT_CELLS)

    def clustered(self) -> Iterator[DeterministicController | None]:
        """From the coarsest cells to the finest."""
        from sklearn.cluster import KMeans
        from sklearn.metrics import pairwise_distances_argmin as closest

        if not len(self.carried):
            return
        places, scales = self._coordinates()
        middle = np.nan_to_num(_flat(self.memories)[:, places]).mean(axis=0)

        def points_of(memories: np.ndarray) -> Floats:
            return np.nan_to_num(_flat(memories)[:, places] - middle) * scales

        points = points_of(self.memories)
        distinct, counts = np.unique(points.round(6), axis=0, return_counts=True)
        for size in sorted({min(size, len(distinct)) for size in _CELLS}):
            centres = KMeans(size, n_init=1, random_state=0).fit(distinct, sample_weight=counts).cluster_centers_
            members = [*self.memories[closest(centres, points)]]
            yield self._explored(members, lambda memories, to=centres: closest(points_of(memories), to), size)  # type: ignore[misc]

    def _explored(
        self, members: list[np.ndarray], cells_of: Callable[[np.ndarray], Ints], most: int
    ) -> DeterministicController | None:
        """`members` has a memory that stands for each cell, and grows if `cells_of` finds more."""
        actions, symbols = self.episodes.action_count, len(self.alphabet)
        most = min(most, max(1, _MOST_LINKS // (actions * (actions + 1) * symbols)))
        arrivals, chances, preferences = [], [], []

        def arrive(memories: np.ndarray) -> None:
            chances.append(self.policy.probabilities(memories))
            preferences.append(self.policy.preferences(memories))
            arrivals.append(cells_of(memories) * actions + chances[-1].argmax(axis=1))

        arrive(self.policy.begin(self.inputs))
        if not self._follows_moves():
            times = actions + 2
            arrivals, chances, preferences = arrivals * times, chances * times, preferences * times
        while (cell := (len(arrivals) - 1) // (actions + 1)) < len(members):
            if len(members) > most:
                return None
            copies = np.repeat(members[cell][None], symbols, axis=0)
            for move in range(actions + 1):
                arrive(self.policy.advance(copies, np.full(symbols, move), self.inputs))

        names, nodes, counts = np.unique(np.concatenate(arrivals), return_inverse=True, return_counts=True)
        emission, ranking = (
            np.column_stack([sums_by(nodes, column) / counts for column in np.concatenate(each).T])
            for each in (chances, preferences)
        )
        links = nodes[symbols:].reshape(len(members), -1)[names // actions]
        classes, kept = alike_nodes(np.unique(emission.round(2), axis=0, return_inverse=True)[1].ravel(), links)
        start, successor = classes[nodes[:symbols]], classes[links[kept]].T.reshape(actions + 1, symbols, len(kept))
        return DeterministicController(
            self.alphabet, start.astype(np.int16), emission[kept], successor.astype(np.int16), ranking=ranking[kept]
        )

    def _follows_moves(self) -> bool:
        """Whether a later decision can differ from a first one on the same observation."""
        return bool(len(self.carried)) or (isinstance(self.policy, ScoringPolicy) and self.policy.history.remembers)

    def _choices(self, memories: np.ndarray) -> Ints:
        return self.policy.preferences(memories).argmax(axis=1)

    def _carried(self) -> Ints:
        """The places in memory on which later decisions depend."""
        if not isinstance(self.policy, ScoringPolicy):
            return np.arange(self.memories[0].size)
        history, places = self.policy.history, []
        for place, feature in enumerate(history.features):
            held = len(history) + place
            # A label that spells a number keeps the last one while it is missing.
            kept = [place] if feature.numbers or feature.input == history.columns + 1 else []
            carried = {"latest": kept, "change": [held], "mean": [place, held], "earlier": [held]}
            places += carried.get(feature.summary, [place])
        return np.array(places, int)

    def _coordinates(self) -> tuple[Ints, Floats]:
        """The places in memory by which to cluster, and scales that favour those which sway decisions."""
        if not isinstance(self.policy, ScoringPolicy):
            return self.carried, np.ones(len(self.carried))
        count = len(self.policy.history)
        features, firsts = np.unique(self.carried % count, return_index=True)
        rows = self.rng.permutation(self.episodes.rows)[:_SHUFFLED_ROWS]
        sample, sways = self.memories[rows], []
        for feature in features:
            shuffled = sample.copy()
            shuffled[:, feature] = np.roll(sample[:, feature], 1)
            sways.append((self._choices(shuffled) != self.chosen[rows]).mean() + 1 / _SHUFFLED_ROWS)
        spreads = np.nan_to_num(self.memories[:, self.carried[firsts]]).std(axis=0)
        return self.carried[firsts], np.array(sways) / max(sways) / np.where(spreads > 0, spreads, 1)

    def _affordable_columns(self) -> list[int]:
        """As many as have few enough combinations, beginning with those that sway the most decisions."""
        actions, counts = self.episodes.action_count, self.codebook.code_counts
        most = _SYMBOLS_WITH_MEMORY if len(self.carried) else min(MAX_SYMBOLS, _MOST_LINKS // (actions**2 + actions))
        if np.prod([counts[column] for column in self.read], dtype=float) <= most:
            return self.read
        sample = self.episodes.sample(_SHUFFLED_ROWS, self.rng)
        usual, order = self._choices(self.policy.memories(sample)), self.rng.permutation(sample.rows)

        def sway(column: int) -> float:
            codes = sample.observations.copy()
            codes[:, column] = codes[order, column]
            numbers = {place: each[order] if place == column else each for place, each in sample.numbers.items()}
            shuffled = self.policy.memories(replace(sample, observations=codes, numbers=numbers))
            return float((self._choices(shuffled) != usual).mean())

        columns: list[int] = []
        symbols = 1
        for share, column in sorted(((sway(column), column) for column in self.read), reverse=True):
            if not columns or (share >= _SLACK and symbols * counts[column] <= most):
                columns.append(column)
                symbols *= counts[column]
        return sorted(columns)

    def _typical_readings(self) -> Floats:
        """`[symbols, columns]`: a bin is its median, and a column that is left out is at its median or mode."""
        readings, logged = self.alphabet.codes.astype(float), self.episodes.readings()
        for place in self.read:
            codes, edges = self.episodes.observations[:, place], self.codebook.columns[place].edges
            if edges is None:
                readings[:, place] = readings[:, place] if place in self.columns else np.bincount(codes).argmax()
            elif place not in self.columns:
                readings[:, place] = _median(logged[:, place], np.nan)
            else:
                lows = [np.nextafter(edges[0], -np.inf) if edges else 0.0, *edges]
                medians = [_median(logged[codes == code, place], low) for code, low in enumerate(lows, NO_NEWS + 1)]
                readings[:, place] = np.array([np.nan, *medians, np.nan]).take(self.alphabet.codes[:, place])
        return readings


def _flat(memories: np.ndarray) -> Floats:
    return memories.reshape(len(memories), -1).astype(float)


def _median(values: Floats, default: float) -> float:
    seen = values[~np.isnan(values)]
    return float(np.median(seen)) if len(seen) else default

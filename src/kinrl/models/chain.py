"""Fitting the predictive model by mini-batch EM."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from kinrl.arrays import Floats, Ints, normalized
from kinrl.caching import lazy
from kinrl.kernels import passes
from kinrl.kernels.blocks import Block, make_blocks
from kinrl.kernels.parameters import ChainParameters
from kinrl.logs.episodes import NO_NEWS, Episodes, offsets_of
from kinrl.models import behaviour
from kinrl.models.cues import remembered_states
from kinrl.models.em import run_em
from kinrl.models.rewards import MAX_EXACT_REWARDS
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.model import Model

_REWARD_BINS = 8
_BATCH_ROWS = 2048
_MINI_STEPS, _STEPS_A_STATE = 160, 12
_STEP_SIZE = 0.6
_FULL_STEPS = 5
_PRIOR = 0.5
_SAME_REWARD = 1e-6
_OUTLYING = 4.0
"""Rewards this many spreads from the median get classes of their own, so that states can foretell them."""
_INDIFFERENCE = 1e-3  # Where a logger has no preference, even its favourite is logged as exploring.


@dataclass(frozen=True, eq=False)
class EmissionLayout:
    """How a row becomes emission factors: one for each column, one for the logger, one for the outcome."""

    code_counts: Ints
    action_count: int
    reward_edges: Floats
    """The cuts between classes of reward."""
    with_logger: bool
    """Emit the logger's action and whether it was a favoured one. Without it, this is the paper's EM-PBVI."""
    openers: Ints
    """`[columns]`: the one code seen only at first steps, such as "nothing seen". It needs no states of its own."""

    @classmethod
    def of(cls, episodes: Episodes, *, with_logger: bool = True) -> "EmissionLayout":
        values = np.unique(episodes.rewards)
        if len(values) > MAX_EXACT_REWARDS:
            bins = int(np.clip(episodes.rows // 100, 2, _REWARD_BINS))
            kept = np.quantile(episodes.rewards, np.linspace(0, 1, bins + 1)[1:-1], method="lower")
            # A value that fills several quantiles gets a class to itself.
            atoms = kept[1:][np.diff(kept) == 0]
            places = np.concatenate([values.searchsorted(kept), values.searchsorted(atoms) - 1])
            tails = np.median(episodes.rewards) + _OUTLYING * episodes.rewards.std() * np.array([-1, 1])
            tails = values.searchsorted(tails[(values[0] < tails) & (tails < values[-1])]) - 1
            places = np.concatenate([places, tails])
            places = np.unique(np.clip(places, 0, len(values) - 2))
        else:
            places = np.arange(len(values) - 1)
        edges = values[places] / 2 + values[places + 1] / 2
        informed = with_logger and not behaviour.is_blind(episodes)
        return cls(np.array(episodes.code_counts, int), episodes.action_count, edges, informed, _openers(episodes))

    @property
    def outcomes(self) -> int:
        """Each class of reward, with the episode going on and with it ending."""
        return 2 * (len(self.reward_edges) + 1)

    @lazy
    def offsets(self) -> Ints:
        """Where each column's rows begin, then the logger's, then each move's outcomes, then the end."""
        choices = 2 * self.action_count + 1 if self.with_logger else 2
        return offsets_of(np.array([*self.code_counts, choices, *[self.outcomes] * (self.action_count + 1)]))

    @lazy
    def groups(self) -> Ints:
        groups = np.array(list(pairwise(self.offsets)))
        groups[: len(self.code_counts), 0] += 1  # The NO_NEWS row stays all ones.
        return groups

    @lazy
    def free_choices(self) -> slice:
        """The logger's rows but the forced one: each action as exploring, and as a favourite."""
        first, stop = self.offsets[len(self.code_counts) :][:2]
        return slice(first + 1, stop)

    def factors(self, episodes: Episodes) -> Ints:
        columns = len(self.code_counts)
        choices = 1 + 2 * episodes.actions.astype(int) + behaviour.favoured(episodes) if self.with_logger else 1
        outcomes = 2 * self.reward_edges.searchsorted(episodes.rewards) + episodes.endings
        return np.column_stack(
            [
                np.where(episodes.observations == self.openers, NO_NEWS, episodes.observations)
                + self.offsets[:columns],
                self.offsets[columns] + choices * episodes.available,
                self.offsets[columns + 1 :][episodes.moves] + outcomes,
            ]
        )


class ModelData:
    """Episodes made ready for fitting models of any size."""

    def __init__(self, episodes: Episodes, layout: EmissionLayout) -> None:
        self.episodes, self.layout = episodes, layout
        self.factors = layout.factors(episodes)
        self.frequencies = np.bincount(
            self.factors.ravel(), np.repeat(episodes.row_weights, self.factors.shape[1]), layout.offsets[-1]
        )

    def blocks(self, block_rows: int) -> list[Block]:
        episodes = self.episodes
        weights = np.zeros(episodes.rows)
        weights[episodes.lasts] = episodes.episode_weights
        keys = episodes.lagged(episodes.moves, 0)
        return make_blocks(episodes.offsets, keys, self.factors, weights, block_rows=block_rows)

    @lazy
    def batches(self) -> list[Block]:
        return self.blocks(_BATCH_ROWS)

    @lazy
    def typical(self) -> Floats:
        """`[factors]`: each emission's overall probability, which is what priors centre on."""
        typical = np.ones(len(self.frequencies))
        for start, stop in self.layout.groups:
            typical[start:stop] = normalized(self.frequencies[start:stop] + 0.01)
        # A move that was never tried is expected to do what the others did.
        first = self.layout.offsets[len(self.layout.code_counts) + 1]
        by_move = self.frequencies[first:].reshape(-1, self.layout.outcomes)
        typical[first:] = normalized(by_move + normalized(by_move.sum(axis=0)) + 1e-6).ravel()
        return typical

    def log_likelihoods(self, table: ChainParameters) -> Floats:
        """`[episodes]`."""
        return self.episodes.per_episode(passes.log_likelihoods(table, self.batches)) * self.episodes.episode_weights

    def world_log_likelihoods(self, tables: list[ChainParameters]) -> Floats:
        """`[episodes]`: of observations and rewards alone, under an even mixture of the tables."""
        free, blind = self.layout.free_choices, [table.copy() for table in tables]
        for table in blind:
            table.emission[free] = 1 - table.emission[free.start - 1]
        by_row = np.mean([np.exp(passes.log_likelihoods(table, self.batches)) for table in blind], axis=0)
        return self.episodes.per_episode(np.log(by_row)) * self.episodes.episode_weights

    @lazy
    def _symbols(self) -> Ints:
        return Alphabet.seen_in(self.episodes).symbols(self.episodes.observations)

    @lazy
    def _cued(self) -> Ints | None:
        return remembered_states(self.episodes, self._symbols, self.factors[:, -1])

    def _labelled(self, labels: Ints, states: int, rng: np.random.Generator) -> ChainParameters:
        """The model in which each row's state is its label. Spare states split the labels at random."""
        episodes, kinds = self.episodes, labels.max() + 1
        hidden = labels + kinds * rng.integers((states - labels - 1) // kinds + 1)
        start, transition = np.zeros((1, states)), np.zeros((self.layout.action_count + 1, states, states))
        emission, followed = np.tile(self.typical[:, None], states), episodes.followed
        np.add.at(start[0], hidden[episodes.firsts], 1)
        np.add.at(transition, (episodes.moves[followed], hidden[followed], hidden[followed + 1]), 1)
        np.add.at(emission, (self.factors, hidden[:, None]), 1)
        return self._normalized(start + 1 / states, transition + 1 / states, emission)

    def _normalized(self, start: Floats, transition: Floats, emission: Floats) -> ChainParameters:
        blank = ChainParameters.of(start, transition, np.ones_like(emission))
        return self._maximized(blank, ChainParameters.of(start, transition, emission).values)

    @lazy
    def _by_favourite(self) -> Floats:
        """`[free choices, actions]`: what the logger does, given which action is its favourite."""
        typical, same = self.typical[self.layout.free_choices], np.eye(self.layout.action_count)
        others, followed = typical[::2, None] * (1 - same + _INDIFFERENCE), typical[1::2].sum() / typical.sum()
        rows = np.stack([(1 - followed) * normalized(others, axis=0), followed * same], axis=1)
        return rows.reshape(len(typical), -1).astype(np.float32)

    def _maximized(self, table: ChainParameters, counts: Floats) -> ChainParameters:
        """An M-step in which a state may know the logger's favourite, but not whether it will explore.

        Otherwise spare states split by the action taken. They then never see the others, and credit an action with
        the luck of the situations in which the logger chose it.
        """
        table = table.maximized(counts, self.layout.groups)
        if self.layout.with_logger:
            choices, given = table.emission[self.layout.free_choices], self._by_favourite
            favourite = normalized(choices[1::2], axis=0)
            choices[:] = given @ (favourite * (given.T @ (choices / (given @ favourite))))
        return table

    def _seeded(self, states: int, rng: np.random.Generator) -> ChainParameters:
        """Start each state on one logged row, so that every kind of observation has a state if there is room."""
        if self._cued is not None and self._cued.max() < states:
            return self._labelled(self._cued, states, rng)
        symbols = self._symbols
        counts = np.bincount(symbols)
        order = rng.permutation(self.episodes.rows)[: 200 * states]
        order = order[np.argsort(symbols[order], kind="stable")]
        rank = np.arange(len(order)) - symbols[order].searchsorted(symbols[order])
        turn = (rank + rng.random(len(order)) * 0.5) / counts[symbols[order]] ** 0.7
        rows = np.resize(order[np.argsort(turn)], states)
        emission = self.typical[:, None] * rng.gamma(4, 1 / 4, size=(len(self.typical), states))
        emission[self.factors[rows, :-2].T, np.arange(states)] += 2
        emission[self.factors[rows, -2:].T, np.arange(states)] += 1
        transition = rng.gamma(1, size=(self.layout.action_count + 1, states, states))
        transition += 0.2 * states * np.eye(states)
        return self._normalized(np.ones((1, states)), transition, emission)

    def fit(self, states: int, rng: np.random.Generator) -> ChainParameters:
        """Noisy steps on small batches find the structure; a few on everything then settle the numbers."""
        table, moves = self._seeded(states, rng), self.layout.action_count + 1
        even = np.full(states, 1 / states)
        prior = (
            _PRIOR
            * ChainParameters.of(
                even[None], np.tile(even, (moves, states, 1)), np.tile(self.typical[:, None], states)
            ).values
        )
        batches = self.batches
        running, steps = None, min(_STEPS_A_STATE * states - 8, _MINI_STEPS)
        for index in np.resize(rng.permutation(len(batches)), 0 if len(batches) == 1 else steps):
            counts = passes.counts_of(table, [batches[index]], scored=False)[0] * (
                self.episodes.rows / len(batches[index])
            )
            running = counts if running is None else running + _STEP_SIZE * (counts - running)
            table = self._maximized(table, running + prior)

        def step(table: ChainParameters) -> tuple[float, ChainParameters]:
            counts, score = passes.counts_of(table, batches)
            return score / self.episodes.rows, self._maximized(table, counts + prior)

        return run_em(table, step, _FULL_STEPS if len(batches) > 1 else steps, 1e-4).table

    def model(self, table: ChainParameters) -> Model:
        layout, episodes = self.layout, self.episodes
        columns, actions = len(layout.code_counts), layout.action_count
        observation, choices, outcomes = np.split(table.emission, layout.offsets[columns : columns + 2])
        observation = observation.copy()
        observation[self.frequencies[: len(observation)] == 0] = 1
        observation[layout.offsets[:columns] + NO_NEWS] = 1
        liked = choices[2::2] if layout.with_logger else np.ones((actions, table.states))
        outcomes = outcomes.reshape(actions + 1, -1, 2, table.states)
        arrays = {
            "start": table.start[0],
            "transition": table.transition,
            "observation": observation,
            "forced": choices[0].clip(max=1 - 1e-6),
            "favourite": normalized(liked + 1e-3 * liked.sum(axis=0), axis=0),
            "reward": np.einsum("mces,mc->ms", outcomes, self.class_means()),
            "ending": outcomes[:, :, 1].sum(axis=1).clip(max=1 - 1e-6) * episodes.ended.any(),
        }
        model = Model(
            code_counts=layout.code_counts, **{name: np.array(values, np.float32) for name, values in arrays.items()}
        )
        return _with_closed_actions(_with_mean_rewards(model, table, self), episodes)

    def visits(self, table: ChainParameters) -> Floats:
        """`[actions, states]`: about how many rows chose each action in each state."""
        states, moves = passes.beliefs(table, self.batches), self.episodes.moves
        return np.array([states[moves == action].sum(axis=0) for action in range(self.layout.action_count)])

    def class_means(self) -> Floats:
        """`[moves, classes]`: the mean reward in each class, leaning on all moves where one has few rows."""
        episodes, shape = self.episodes, (self.layout.action_count + 1, self.layout.outcomes // 2)
        cells = np.ravel_multi_index((episodes.moves, self.layout.reward_edges.searchsorted(episodes.rewards)), shape)
        counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
        sums = np.bincount(cells, episodes.rewards, np.prod(shape)).reshape(shape)
        seen = counts.sum(axis=0)
        overall = np.where(seen > 0, sums.sum(axis=0) / np.maximum(seen, 1), episodes.rewards.mean())
        return (sums + overall) / (counts + 1)


def _openers(episodes: Episodes) -> Ints:
    later = episodes.observations[episodes.followed + 1]
    only_first = [
        np.setdiff1d(first, rest) for first, rest in zip(episodes.observations[episodes.firsts].T, later.T, strict=True)
    ]
    return np.array([codes[0] if len(codes) == 1 and len(later) else NO_NEWS for codes in only_first], int)


def _with_mean_rewards(model: Model, table: ChainParameters, data: ModelData) -> Model:
    """Give each state and move back what its rewards earned beyond their classes' means, such as a rare, large loss.

    A row's state is judged with its own class of reward in view. The correction is shrunk as one more row of 0 would.
    """
    episodes = data.episodes
    classes = data.layout.reward_edges.searchsorted(episodes.rewards)
    beyond = episodes.rewards - data.class_means()[episodes.moves, classes]
    if np.abs(beyond).max() < _SAME_REWARD:
        return model
    states, reward = passes.beliefs(table, data.batches), model.reward.copy()
    for move in np.unique(episodes.moves):
        own = episodes.moves == move
        reward[move] += beyond[own] @ states[own] / (states[own].sum(axis=0) + 1)
    return replace(model, reward=reward)


def _with_closed_actions(model: Model, episodes: Episodes) -> Model:
    """As often as an action is closed in a state, it does what the worst open one does, so no plan counts on it."""
    if episodes.allowed is None:
        return model
    beliefs = model.beliefs(episodes)
    closed = np.vstack([(~episodes.allowed).T @ beliefs / (beliefs.sum(axis=0) + 1e-9), np.zeros(model.states)]).astype(
        np.float32
    )
    usually_open = closed[:-1] <= closed[:-1].min(axis=0) + 0.1
    instead = np.where(usually_open, model.reward[:-1], np.inf).argmin(axis=0), np.arange(model.states)
    return replace(
        model,
        reward=model.reward + closed * (model.reward[instead] - model.reward),
        ending=model.ending + closed * (model.ending[instead] - model.ending),
        transition=model.transition + closed[..., None] * (model.transition[instead] - model.transition),
    )

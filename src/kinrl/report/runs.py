"""A policy at work, on observations stitched together from the log.

Replaying the log would show where the logger's actions lead the policy. Here it takes its own, and each is answered
by a logged step with the same action and, as far as the log allows, the same recent past (after Fonteneau, Murphy,
Wehenkel and Ernst, 2013). That is good enough to say which rules are in use, and is never used to value anything.
"""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, draw, numbered
from kinrl.logs.episodes import Episodes
from kinrl.policies.mixtures import core_of
from kinrl.policies.protocol import FittedPolicy

START = -1
_DECISIONS, _MOST_RUNS = 10_000, 2000
_GRAPH_STEPS, _OTHER_STEPS = 200, 40
_ENOUGH = 5


@dataclass(frozen=True, eq=False)
class Runs:
    """One entry for each decision."""

    runs: Ints
    steps: Ints
    sources: Ints
    """The node before, or `START`."""
    moves: Ints
    """The move before, or `START`."""
    observations: Ints
    nodes: Ints
    chances: Floats
    """`[decisions, actions]`."""
    free: Bools
    """Whether there was a choice."""


def run(policy: FittedPolicy, episodes: Episodes) -> Runs:
    rng, pieces = np.random.default_rng(0), _Pieces(episodes)
    steps = min(episodes.longest, _GRAPH_STEPS if policy.is_graph else _OTHER_STEPS)
    runs = np.arange(min(_DECISIONS // steps, _MOST_RUNS))
    rows = episodes.firsts[runs * len(episodes) // len(runs)]
    memory, parts = policy.begin(episodes.observations[rows]), []
    nodes = moves = pasts = np.full(len(runs), START)
    for step in range(steps):
        chances = policy.probabilities(memory)
        sources, nodes = nodes, core_of(policy).nodes_in(memory)
        seen, free = episodes.observations[rows], episodes.available[rows]
        parts.append((runs, np.full(len(runs), step), sources, moves, seen, nodes, chances, free))
        # Exploring is left out: only an action at least half as likely as the likeliest is followed.
        usual = draw(chances * (chances >= chances.max(axis=1, keepdims=True) / 2), rng)
        moves = np.where(free, usual, episodes.action_count)
        presents = pieces.key(rows, moves)
        answers = pieces.answers(pasts, presents, moves, rng)
        going = np.flatnonzero(pieces.followed[answers])
        if not len(going):
            break
        runs, nodes, moves, pasts, rows = runs[going], nodes[going], moves[going], presents[going], answers[going] + 1
        memory = policy.advance(memory[going], moves, episodes.observations[rows])
    return Runs(*map(np.concatenate, zip(*parts, strict=True)))


def distinct_rows(table: Ints) -> tuple[Ints, Ints]:
    """The distinct rows of a table of codes, and each row's place among them. Ten times as fast as `np.unique`."""
    places: Ints = np.zeros(len(table), int)
    for codes in table.T:
        places = numbered(places, codes)
    examples = np.empty(places.max() + 1, int)
    examples[places] = np.arange(len(table))
    return table[examples], places


class _Pieces:
    """The logged steps, indexed by their last two (observation, move) pairs, their last one, and their move."""

    def __init__(self, episodes: Episodes) -> None:
        self.symbols = distinct_rows(episodes.observations)[1]
        self.width = episodes.action_count + 1
        self.base = (self.symbols.max() + 1) * self.width
        self.followed: Bools = np.isin(np.arange(episodes.rows), episodes.followed)
        presents = self.key(np.arange(episodes.rows), episodes.moves)
        # Where a record merely stops, nothing is known of what came next.
        usable = np.flatnonzero(self.followed | episodes.endings)
        self.indexes = []
        for keys in self._keys(episodes.lagged(presents, START), presents, episodes.moves):
            rows = usable[np.argsort(keys[usable], kind="stable")]
            self.indexes.append((keys[rows], rows))

    def key(self, rows: Ints, moves: Ints) -> Ints:
        return self.symbols[rows] * self.width + moves

    def answers(self, pasts: Ints, presents: Ints, moves: Ints, rng: np.random.Generator) -> Ints:
        """A logged row like each of these; or the last row, which nothing follows, if the move was never made."""
        found, luck = np.full(len(moves), len(self.symbols) - 1), rng.random(len(moves))
        wanted = self._keys(pasts, presents, moves)
        for (known, rows), keys, enough in zip(self.indexes, wanted, (1, 1, _ENOUGH), strict=True):
            firsts = known.searchsorted(keys)
            counts = known.searchsorted(keys, side="right") - firsts
            found[counts >= enough] = rows[(firsts + (luck * counts).astype(int))[counts >= enough]]
        return found

    def _keys(self, pasts: Ints, presents: Ints, moves: Ints) -> tuple[Ints, Ints, Ints]:
        return moves, presents, (pasts + 1) * self.base + presents

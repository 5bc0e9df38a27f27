"""How actions that are amounts, or combinations of levers, share what is learnt: Q is a sum of products of a term of
the situation and a factor of the action."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kinrl.arrays import Floats, Ints, numbered
from kinrl.logs.codebook import Codebook, Lever
from kinrl.models.ridge import Ridge

_BUMPS = 6
_MOST_PRODUCTS = 900


@dataclass(frozen=True, eq=False)
class Factors:
    values: Floats
    """`[moves, factors]`. The first is constant."""
    blocks: Ints
    """Factors of one block share their penalties."""
    fine: np.ndarray
    """`[factors]`: a bump, or a product of two levers' factors. These get fewer of the situation's terms."""


def factors_of(codebook: Codebook, moves: int) -> Factors | None:
    """None where actions are unrelated labels, or so few amounts that each can be learnt alone."""
    if not codebook.is_factored or len(codebook.actions) < 4:
        return None
    levers = codebook.levers or (Lever("", codebook.actions, codebook.action_edges),)
    by_lever = [_of_lever(lever, codebook.settings_of(place)) for place, lever in enumerate(levers)]
    found = [(np.ones((len(codebook.actions), 1)), False), *(block for own in by_lever for block in own)]
    for one, other in combinations(by_lever, 2):
        found.append(((one[0][0][:, :, None] * other[0][0][:, None]).reshape(len(codebook.actions), -1), True))
    values, sizes = np.hstack([block for block, _ in found]), [block.shape[1] for block, _ in found]
    blocks, fine = np.repeat(np.arange(len(found)), sizes), np.repeat([each for _, each in found], sizes)
    if moves > len(values):  # A forced default is like the default, but for a level of its own.
        values = np.column_stack([np.vstack([values, values[codebook.default_action]]), np.arange(moves) == moves - 1])
        blocks, fine = np.append(blocks, len(found)), np.append(fine, True)
    return Factors(values, blocks, fine)


def _of_lever(lever: Lever, settings: Sequence[str]) -> list[tuple[Floats, bool]]:
    if lever.edges is None or len(lever.labels) < 4:
        indicators = np.array(settings)[:, None] == np.array(lever.labels)
        return [((indicators - indicators.mean(axis=0))[:, int(len(lever.labels) == 2) :], False)]
    amounts = np.array(settings, float)
    place = 2 * (amounts - amounts.min()) / (np.ptp(amounts) or 1) - 1
    bumps = np.exp(-(((place[:, None] - np.linspace(-1, 1, _BUMPS)) * (_BUMPS - 1) / 2) ** 2) / 2)
    return [(place[:, None], False), (1.5 * place[:, None] ** 2 - 0.5, False), (bumps - bumps.mean(axis=0), True)]


class FactoredRidge:
    """A `Ridge` on the products, which takes and gives arrays by action as that does."""

    def __init__(self, grams: Sequence[Floats], blocks: Ints, factors: Factors) -> None:
        """Terms come in order of their use, so the first of them serve where not all can."""
        shares = np.where(factors.fine, 1, 4)
        room = (_MOST_PRODUCTS * shares / shares.sum()).astype(int).clip(1, len(blocks))
        self.factor, self.term = np.nonzero(np.arange(len(blocks)) < room[:, None])
        self.values, self.terms = factors.values[:, self.factor], len(blocks)
        pairs = np.ix_(self.term, self.term)
        total = sum(np.outer(own, own) * gram[pairs] for own, gram in zip(self.values, grams, strict=True))
        self.ridge = Ridge([np.asarray(total)], numbered(factors.blocks[self.factor], blocks[self.term]))

    def tune(self, moments: Floats, squares: float, sweeps: int = 5) -> None:
        self.ridge.tune(self._folded(moments), squares, sweeps)

    def solve(self, moments: Floats) -> Floats:
        return (self.values * self.ridge.solve(self._folded(moments))) @ (self.term[:, None] == np.arange(self.terms))

    def _folded(self, moments: Floats) -> Floats:
        return (self.values * moments[:, self.term]).sum(axis=0, keepdims=True)

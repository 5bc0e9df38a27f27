"""How many states a model should have, by held-out likelihood."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from kinrl.kernels.parameters import ChainParameters
from kinrl.kernels.pool import parallel_map
from kinrl.logs.episodes import Episodes, concatenate
from kinrl.logs.splits import in_pieces, stratified_folds
from kinrl.models.chain import EmissionLayout, ModelData
from kinrl.models.dependence import without_noise
from kinrl.models.markov import is_deterministic, is_markov
from kinrl.models.rewards import standardized
from kinrl.models.tabular import table_log_likelihood
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.model import Model

_LADDER = (1, 2, 4, 8, 16, 32, 64)
_ALWAYS_TRIED = 16  # Below this, likelihood can stand still and then leap.
_STRAGGLER = 0.02
_ROWS_A_STATE, SIZING_ROWS = 2500, 15_000
LARGE_SIZE = 32
"""If a sample asks for this many states, all the rows may ask for more."""
_UNFAMILIAR = 0.5
_FEW_SYMBOLS, _FEW_ROWS = 24, 2000
"""A model has states to spare for so few symbols. Counts replace it only where enough rows show nothing hidden."""


@dataclass(frozen=True)
class Sizing:
    states: int
    likelihoods: dict[int, float]
    """Held-out log likelihood a row, for each size tried."""

    @property
    def best(self) -> int:
        return max(self.likelihoods, key=self.likelihoods.__getitem__)


def rows_for(states: int) -> int:
    """More would hardly improve a model of this size."""
    return max(_ROWS_A_STATE * states, 2 * SIZING_ROWS)


def choose_size(
    known: ModelData, unseen: ModelData, rng: np.random.Generator, most: int | None = None, least: int = 1
) -> Sizing:
    """Half again the best size: spare states let EM past bad optima, and averaging models undoes their noise."""
    likelihoods: dict[int, float] = {}
    best = least
    for states in _LADDER[_LADDER.index(least) :]:
        if states > max(8, sqrt(known.episodes.rows)) or states > max(_ALWAYS_TRIED, 2 * best):
            break
        if most and states > max(_ALWAYS_TRIED, most / 1.5):
            break
        likelihoods[states] = float(unseen.log_likelihoods(known.fit(states, rng)).sum() / unseen.episodes.rows)
        best = max(likelihoods, key=likelihoods.__getitem__)
    return Sizing(best + (best + 1) // 2, likelihoods)


def is_tabular(known: ModelData, unseen: ModelData, sizing: Sizing) -> bool:
    """Whether the latest observation alone predicts unseen rows better than any model did."""
    alphabet = Alphabet.seen_in(known.episodes)
    if is_deterministic(both := concatenate([known.episodes, unseen.episodes])):
        return True
    if (alphabet.listed(unseen.episodes.observations) == 0).mean() > _UNFAMILIAR:
        return False
    if len(alphabet) <= _FEW_SYMBOLS and (both.rows < _FEW_ROWS or not is_markov(both)):
        return False
    likelihood = table_log_likelihood(
        known.episodes, known.factors[:, -2:], unseen.episodes, unseen.factors[:, -2:], alphabet
    )
    return bool(likelihood / unseen.episodes.rows > max(sizing.likelihoods.values()))


def sized_model(episodes: Episodes, rng: np.random.Generator) -> tuple[Model, bool] | None:
    """One model of these rows, and whether counts describe them better. None if they cannot be halved."""
    episodes = standardized(without_noise(in_pieces(episodes, 8)))[0]
    if len(episodes) < 2:
        return None
    layout, sides = EmissionLayout.of(episodes), stratified_folds(episodes, 2, rng)
    first, second = (ModelData(episodes.select(np.flatnonzero(sides == side)), layout) for side in (0, 1))
    sizing, data = choose_size(first, second, rng), ModelData(episodes, layout)
    return data.model(data.fit(sizing.states, rng)), is_tabular(first, second, sizing)


def fit_several(data: ModelData, states: int, count: int, rng: np.random.Generator) -> list[ChainParameters]:
    """Independent fits, best first, without any that stuck far below the best."""
    tables = parallel_map(lambda rng: data.fit(states, rng), rng.spawn(count))
    scores = np.array([data.log_likelihoods(table).sum() for table in tables])
    # On little data, fits differ by luck, and all are worth having.
    least = scores.max() - max(_STRAGGLER * data.episodes.rows, 100)
    return [tables[index] for index in np.argsort(-scores, kind="stable") if scores[index] >= least]

"""Fitted Q on the latest observation alone."""

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, means_by, one_hot
from kinrl.logs.episodes import Episodes
from kinrl.models.markov import is_deterministic
from kinrl.models.neglect import Neglect
from kinrl.models.tabular import Tabular
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.deterministic import DeterministicController

_MAX_SWEEPS, _MAX_REPLANS, _NEGLIGIBLE = 300, 20, 0.01


def table_policy(episodes: Episodes, discount: float) -> DeterministicController:
    """The best logged action at each observation, with each one's edge shrunk by how noisy the edges are."""
    model = Tabular.of(episodes, alphabet := Alphabet.seen_in(episodes))
    tried = model.counts[:, :-1] > 0
    tried[~tried.any(axis=1)] = tried.any(axis=0)
    # Without noise, one row shows all that a move can do.
    if noisy := not is_deterministic(episodes):
        tried &= ~Neglect.of(episodes).dead_ends[:, :-1]
    caution = _caution(episodes, model, _planned(model, tried, discount, 1.0)[1], discount)
    actions = _planned(model, tried, discount, caution)[0]
    for _ in range(_MAX_REPLANS if noisy else 0):
        if not (overused := _overused(model, actions, episodes, discount)).any():
            break
        tried[overused, actions[overused]] = False
        actions = _planned(model, tried, discount, caution)[0]
    used, nodes = np.unique(actions, return_inverse=True)
    successor = np.tile(nodes.astype(np.int16)[None, :, None], (episodes.action_count + 1, 1, len(used)))
    return DeterministicController(alphabet, nodes.astype(np.int16), one_hot(used, episodes.action_count), successor)


def _overused(model: Tabular, actions: Ints, episodes: Episodes, discount: float) -> Bools:
    """`[symbols]`: one episode would make this move oftener than the whole log did, though a commoner one is open.

    By Laplace's rule it would then probably meet an outcome that those few rows missed, as where a worn part that was
    left alone happened to get no worse.
    """
    counts, symbols = model.counts[:, :-1], np.arange(len(actions))
    steps = discount ** np.arange(min(episodes.longest, _MAX_SWEEPS)) > _NEGLIGIBLE
    visits = model.visits(actions, episodes.observations[episodes.firsts], int(steps.sum()))
    own = counts[symbols, actions]
    return (visits > own) & (own < counts.max(axis=1))


def _planned(model: Tabular, tried: Bools, discount: float, caution: float) -> tuple[Ints, Floats]:
    values: Floats = np.zeros(len(tried))
    for _ in range(_MAX_SWEEPS):
        by_move, earlier = model.backed_up(values, discount, caution), values
        actions = np.where(tried, by_move[:, :-1], -np.inf).argmax(axis=1)
        values = model.mixed(by_move, one_hot(actions, tried.shape[1]))
        change = values - earlier
        if np.ptp(np.append(change, 0) if model.ends else change) <= 1e-4 * np.ptp(by_move):
            break
    return actions, values


def _caution(episodes: Episodes, model: Tabular, values: Floats, discount: float) -> float:
    """The variance of one row's return over the variance of true edges between actions, by the method of moments."""
    symbols = model.alphabet.symbols(episodes.observations)
    ahead = np.where(episodes.endings, 0, values[symbols])
    ahead[episodes.followed] = values[symbols[episodes.followed + 1]]
    free = episodes.available
    targets, symbols = (episodes.rewards + discount * ahead)[free], symbols[free]
    cells = symbols * episodes.action_count + episodes.actions[free]
    (within_cells, cell_count), (within_symbols, symbol_count) = (_scatter(targets, cells), _scatter(targets, symbols))
    noise = within_cells / max(len(targets) - cell_count, 1)
    signal = (within_symbols - within_cells - noise * (cell_count - symbol_count)) / max(len(targets), 1)
    return float(np.clip(noise / signal, 0.1, 100)) if signal > 0 else 100.0


def _scatter(values: Floats, labels: Ints) -> tuple[float, int]:
    """The sum of squares about each label's mean, and how many labels occur."""
    return float(((values - means_by(labels, values)[labels]) ** 2).sum()), len(np.unique(labels))

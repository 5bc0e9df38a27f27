"""Fitted Q on the latest observation alone."""

import numpy as np

from kinrl.arrays import Floats, Ints, means_by, one_hot
from kinrl.evaluation.tabular import Tabular
from kinrl.logs.episodes import Episodes
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.graph import Graph

_MAX_SWEEPS = 300


def table_policy(episodes: Episodes, alphabet: Alphabet, discount: float) -> Graph:
    """The best logged action at each observation, with each one's edge shrunk by how noisy the edges are."""
    model = Tabular.of(episodes, alphabet)
    rough = _planned(model, discount, 1.0)[1]
    actions = _planned(model, discount, _caution(episodes, model, rough, discount))[0]
    used, nodes = np.unique(actions, return_inverse=True)
    successor = np.tile(nodes.astype(np.int16)[None, :, None], (episodes.action_count + 1, 1, len(used)))
    return Graph(alphabet, nodes.astype(np.int16), one_hot(used, episodes.action_count), successor)


def _planned(model: Tabular, discount: float, caution: float) -> tuple[Ints, Floats]:
    tried = model.counts[:, :-1] > 0
    tried[~tried.any(axis=1)] = tried.any(axis=0)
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


def table_log_likelihood(
    known: Episodes, outcomes: Ints, unseen: Episodes, unseen_outcomes: Ints, alphabet: Alphabet
) -> float:
    """How well counts by observation and move predict unseen rows, to set beside a hidden-state model's likelihood.

    Outcomes are `[rows, 2]`: the codes of the logger's choice and of the reward and ending.
    """
    sides = []
    for episodes, codes in ((known, outcomes), (unseen, unseen_outcomes)):
        symbols = alphabet.symbols(episodes.observations)
        before, move = episodes.lagged(symbols, len(alphabet)), episodes.lagged(episodes.moves, 0)
        sides.append([(symbols, [before, move]), (codes[:, 0], [symbols]), (codes[:, 1], [episodes.moves, symbols])])
    return sum(float(np.log(_smoothed(*old, *new)).sum()) for old, new in zip(*sides, strict=True))


def _smoothed(outcomes: Ints, contexts: list[Ints], new_outcomes: Ints, new_contexts: list[Ints]) -> Floats:
    """Witten and Bell's interpolation: each longer context leans on the shorter by how varied its outcomes were."""
    both = np.concatenate([outcomes, new_outcomes]).astype(np.int64)
    old, size = len(outcomes), both.max() + 1
    chances, context = np.full(len(new_outcomes), 1 / size), np.zeros(len(both), np.int64)
    for more in (context, *map(np.concatenate, zip(contexts, new_contexts, strict=True))):
        context = np.unique(context * (int(more.max()) + 1) + more, return_inverse=True)[1]
        keys, cells = np.unique(context * size + both, return_inverse=True)
        counts = np.bincount(cells[:old], minlength=len(keys))
        totals, kinds = (np.bincount(keys // size, weights)[context[old:]] for weights in (counts, counts > 0))
        chances = (counts[cells[old:]] + np.maximum(kinds, 1) * chances) / (totals + np.maximum(kinds, 1))
    return chances

"""The strongest measured confounder, as a yardstick for a hidden one (Cinelli and Hazlett, 2020)."""

from typing import NamedTuple

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.logs.log import Log

_ROWS, _MOST_COLUMNS, _MOST_LABELS = 5000, 40, 8


class Yardstick(NamedTuple):
    """Partial R² of a column with each, in linear regressions on all the others."""

    column: str
    action: float
    reward: float


def strongest_confounder(log: Log) -> Yardstick | None:
    episodes = log.episodes
    rows = np.flatnonzero(episodes.available & np.isfinite(episodes.rewards))
    rows = rows[:: len(rows) // _ROWS + 1]
    columns = {
        name: _number(episodes.numbers[place][rows])
        if place in episodes.numbers
        else _labels(episodes.observations[rows, place])
        for name, place in log.codebook.places.items()
    } | {name: (_labels if each.labels else _number)(each.values[rows]) for name, each in log.controls.items()}
    columns = dict([*columns.items()][:_MOST_COLUMNS])
    actions, rewards = _labels(episodes.actions[rows]), _number(episodes.rewards[rows])
    if not columns or len(rows) < 5 * sum(each.shape[1] for each in columns.values()):
        return None
    design = np.hstack([np.ones((len(rows), 1)), *columns.values(), actions, rewards])
    widths = [1, *(each.shape[1] for each in columns.values()), actions.shape[1], 1]
    products, blocks, action = design.T @ design, np.repeat(np.arange(len(widths)), widths), len(columns) + 1

    def explained(target: int, block: int) -> float:
        """Given the other blocks before the target."""
        without, left = (_left(products, (blocks < target) & (blocks != out), blocks == target) for out in (block, -1))
        return max(1 - left / without, 0) if without > 1e-9 * len(rows) else 0.0

    found = [
        Yardstick(name, explained(action, block), explained(action + 1, block)) for block, name in enumerate(columns, 1)
    ]
    return max(found, key=lambda each: each.action * each.reward)


def _left(products: Floats, given: np.ndarray, target: np.ndarray) -> float:
    """The residual sum of squares."""
    cross = products[np.ix_(given, target)]
    fitted = np.linalg.lstsq(products[np.ix_(given, given)], cross, rcond=1e-10)[0]
    return float(np.trace(products[np.ix_(target, target)]) - (cross * fitted).sum())


def _number(values: Floats) -> Floats:
    known = np.isfinite(values)
    centred = np.where(known, values - (values[known].mean() if known.any() else 0), 0)
    return (centred / (centred.std() or 1) if len(values) else centred)[:, None]


def _labels(codes: Ints) -> Floats:
    kinds, counts = np.unique(codes, return_counts=True)
    return (codes[:, None] == kinds[np.argsort(-counts, kind="stable")[:_MOST_LABELS]]).astype(float)

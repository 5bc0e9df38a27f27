"""What a log shows of each cell, which is a move and a combination of the labels that actions steer.

A network smooths a rare cell into its neighbours, and its members may all do so alike. A policy that counts on that can
be stuck for ever. Counts are not misled, so they overrule the network where they can, and say where it only guesses
(Kidambi and others, 2020).
"""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, means_by, numbered, successive
from kinrl.caching import lazy
from kinrl.logs.episodes import Episodes
from kinrl.policies.alphabet import Alphabet

_PIECES, _CERTAIN = 100, 0.98


@dataclass(frozen=True, eq=False)
class Support:
    columns: tuple[int, ...]
    cells: Alphabet
    """Cell 0 is any that was never logged."""
    usual: float
    """The share of the logger's own next rows that would be new too (Good, 1953)."""
    bounds: Floats
    """`[2, cells]`: the least and greatest reward there, each widened by twice the spread within cells.
    Cell 0 earns at most the log's mean."""
    sequels: Ints
    """`[cells, columns + 1]`: the next codes and whether the episode ends; -1 unless the cell settles that."""

    @classmethod
    def of(cls, episodes: Episodes, columns: list[int]) -> "Support | None":
        """None where rows seldom recur, since counts then tell nothing."""
        rows = _rows(episodes.observations[:, columns], episodes.moves)
        alphabet, pieces = Alphabet.of_rows(rows, len(rows)), episodes.chopped(len(rows) // _PIECES + 1)
        cells = alphabet.listed(rows)
        firsts = np.unique(numbered(cells, pieces.per_row(np.arange(len(pieces)))), return_index=True)[1]
        usual = float((np.bincount(cells[firsts])[cells] == 1).mean())
        if usual >= 0.5:
            return None
        return cls(
            tuple(columns), alphabet, usual, _bounds(cells, episodes.rewards), _sequels(episodes, columns, cells)
        )

    @lazy
    def is_certain(self) -> bool:
        """Whether cells settle every label. No noise then frees a policy that one wrong guess has left stuck."""
        return bool(self.sequels[:, :-1].max(axis=0).min() >= 0)

    def cells_of(self, readings: np.ndarray, moves: Ints) -> Ints:
        return self.cells.listed(_rows(readings[:, self.columns], moves))

    def surprise(self, cells: Ints) -> Floats:
        """Whether each was never logged, less the chance of that for the logger."""
        return (cells == 0) - self.usual

    def settled(self, cells: Ints, before: Floats, after: Floats, ended: Bools) -> tuple[Floats, Bools]:
        """The next readings and the endings, with the log's in place of those drawn. Where it is certain, a move that
        was never logged is taken to achieve nothing."""
        drawn, idle = (
            np.column_stack([own[:, self.columns], end]) for own, end in ((after, ended), (before, 0 * ended))
        )
        logged, after = self.sequels[cells], after.copy()
        found = np.where(logged >= 0, logged, np.where((cells == 0)[:, None] & self.is_certain, idle, drawn))
        after[:, self.columns] = found[:, :-1]
        return after, found[:, -1] == 1


def _rows(labels: np.ndarray, moves: Ints) -> Ints:
    return np.column_stack([labels, moves + 1]).astype(np.int16)


def _bounds(cells: Ints, rewards: Floats) -> Floats:
    residuals = rewards - means_by(cells, rewards)[cells]
    margin = 2 * np.sqrt(residuals @ residuals / (len(cells) - cells.max()))
    lows, highs = np.full(cells.max() + 1, rewards.max()), np.full(cells.max() + 1, rewards.min())
    np.minimum.at(lows, cells, rewards - margin)
    np.maximum.at(highs, cells, rewards + margin)
    lows[0], highs[0] = rewards.min(), rewards.mean()
    return np.array([lows, highs])


def _sequels(episodes: Episodes, columns: list[int], cells: Ints) -> Ints:
    """Of the columns that all but always go the same way from the same cell, and likewise of the ending."""
    after = np.column_stack([np.roll(episodes.observations[:, columns], -1, axis=0), episodes.endings])
    known = [*[episodes.followed] * len(columns), np.union1d(episodes.followed, np.flatnonzero(episodes.endings))]
    found = np.full((cells.max() + 1, after.shape[1]), -1, np.int16)
    for place, rows in enumerate(known):
        values, (earlier, later) = after[rows, place], successive(cells[rows])
        # Against the rows in which anything happens, or a rare event would pass for one that never does.
        events = values != (episodes.observations[rows, columns[place]] if place < len(columns) else 0)
        if (values[earlier] != values[later]).sum() <= (1 - _CERTAIN) * events[later].sum():
            found[cells[rows], place] = values
    return found

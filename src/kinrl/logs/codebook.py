"""The link between the user's labels and the codes in `Episodes`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Column:
    """One observation column. Code `k` is `labels[k - 1]`; the label None is "nothing seen"."""

    name: str
    labels: tuple[str | None, ...]
    edges: tuple[float, ...] | None = None
    """For a binned column, the cuts between its bins, which are the first `len(edges) + 1` labels."""
    source: Literal["table", "reward", "time"] = "table"
    """Where the value comes from: the user, the previous reward, or the count of steps so far."""


@dataclass(frozen=True)
class Codebook:
    actions: tuple[str, ...]
    columns: tuple[Column, ...]
    default_action: int = 0

    @property
    def code_counts(self) -> tuple[int, ...]:
        return tuple(len(column.labels) + 1 for column in self.columns)

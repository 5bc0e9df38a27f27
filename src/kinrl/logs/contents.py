"""What a log holds. `Log` adds the methods, whose modules need only this."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.logs.codebook import Codebook
from kinrl.logs.covariates import Covariates, taken
from kinrl.logs.episodes import AMOUNT, Episodes
from kinrl.logs.roles import PLACE_IN_TASK, Roles

if TYPE_CHECKING:  # It needs Polars, for which a deployed agent should not wait.
    from kinrl.logs.columns.origin import Origin

BY_EPISODE = ("dates", "episode_names", "numberings")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Contents:
    episodes: Episodes
    """Sorted by task, then episode, then step."""
    codebook: Codebook
    task_names: tuple[str, ...]
    times: Floats
    """`[rows]`: time in the study. Dates are days since the task's first row."""
    time_name: str = PLACE_IN_TASK
    times_are_days: bool = False
    dates: Floats | None = None
    """`[episodes]`: when each began, in days since 1970, if the step or episode column holds dates."""
    episode_names: np.ndarray | None = None
    """`[episodes]` of UTF-8 bytes, empty for an episode without a name. A very long name is cut to a digest."""
    numberings: Ints | None = None
    """`[episodes]`: how often the names had started afresh, in files added later, when each was named."""
    roles: Roles = field(default_factory=Roles)
    source: str = "the log"
    """A name for messages."""
    origin: "Origin | None" = None
    """The table that was read. It is neither saved nor pickled."""
    notes: tuple[str, ...] = ()
    """What was dropped or assumed. They do not depend on how the file was saved."""
    warnings: tuple[str, ...] = ()
    """What in the log's shape or propensities may spoil a fit."""
    dropped: Mapping[str, int] = field(default_factory=dict)
    """How many rows were left out, by reason."""
    has_default_action: bool = False
    """Whether `codebook.default_action` is known to mean no treatment."""
    moderators: Covariates = field(default_factory=dict)
    """`[rows]` each."""
    controls: Covariates = field(default_factory=dict)
    """`[rows]` each."""
    task_features: Covariates = field(default_factory=dict)
    """`[tasks]` each."""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"origin": None}

    @property
    def numbers(self) -> dict[str, Floats]:
        """`[rows]` for each of the table's numeric observation columns, NaN where nothing was seen."""
        columns = self.codebook.columns
        found = self.episodes.numbers.items()
        return {columns[place].name: values for place, values in found if columns[place].source == "table"}

    @property
    def amounts(self) -> Floats | None:
        """`[rows]`: the actions as logged, where each level holds several amounts."""
        return self.episodes.record.get(AMOUNT)

    def select(self, chosen: Ints) -> Self:
        """The chosen episodes, in the order chosen. Tasks keep their numbers."""
        chosen = np.asarray(chosen, np.int64)
        return self.with_rows(self.episodes.select(chosen), self.episodes.rows_of(chosen))

    def with_rows(self, episodes: Episodes, rows: Ints) -> Self:
        """The log of other episodes that were made of these rows of this one.

        Each has the date and the name of the episode that its first row was in.
        """
        sources = self.episodes.offsets.searchsorted(rows[episodes.firsts], side="right") - 1
        return replace(
            self,
            episodes=episodes,
            times=self.times[rows],
            origin=None if self.origin is None else self.origin.take(rows),
            moderators=taken(self.moderators, rows),
            controls=taken(self.controls, rows),
            **{name: values[sources] for name in BY_EPISODE if (values := getattr(self, name)) is not None},
        )


def places_in_task(episodes: Episodes) -> Floats:
    order = np.argsort(episodes.tasks, kind="stable")
    tasks, lengths = episodes.tasks[order], episodes.lengths[order]
    before = lengths.cumsum() - lengths
    starts = np.empty(len(episodes))
    starts[order] = before - before[tasks.searchsorted(tasks)]
    return episodes.per_row(starts) + episodes.steps

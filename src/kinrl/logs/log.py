"""A log that has been read: its episodes, and all that links them to the user's table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from kinrl.arrays import Floats
from kinrl.files import PathLike
from kinrl.logs import archive, recoding, union
from kinrl.logs.codebook import Codebook, Column
from kinrl.logs.contents import Contents, places_in_task
from kinrl.logs.episodes import Episodes
from kinrl.logs.labels import counted

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Log(Contents):
    """Logged decisions, as `read_log` returns them."""

    @classmethod
    def from_episodes(cls, episodes: Episodes, codebook: Codebook, task_names: Sequence[str]) -> "Log":
        return cls(
            episodes=episodes,
            codebook=codebook,
            task_names=tuple(task_names),
            times=places_in_task(episodes),
            has_default_action=not episodes.available.all(),
        )

    def __repr__(self) -> str:
        sizes = {"row": self.episodes.rows, "episode": len(self.episodes), "task": len(self.task_names)}
        return f"<Log of {self.source}: {', '.join(counted(size, noun) for noun, size in sizes.items())}>"

    def recoded(self, codebook: Codebook) -> "Log":
        """The same rows under another codebook. Logged actions that it lacks are appended to it."""
        return recoding.recoded(self, codebook)

    def with_elapsed_observed(self) -> "Log":
        """With the days since the episode's last decision as one more observation column."""
        return self._observing(recoding.elapsed_column(self))

    def with_reward_observed(self) -> "Log":
        """With the previous reward as one more observation column."""
        return self._observing(recoding.reward_column(self))

    def with_time_observed(self) -> "Log":
        """With a few bins of the step's number in its episode as one more observation column."""
        return self._observing(recoding.time_column(self))

    def extended(self, other: "Log") -> "Log":
        """With another log's episodes, each after those of the task of the same name.

        Codes and task numbers stay as they are; new labels, actions and tasks are appended.
        """
        both = union.stacked(*union.in_common_codes(self, other))
        return both.select(np.argsort(both.episodes.tasks, kind="stable"))

    def to_frame(self) -> "pl.DataFrame":
        """A Polars frame with the default column names."""
        from kinrl.logs.writer import to_frame

        return to_frame(self)

    def write(self, path: PathLike) -> None:
        """Save `to_frame()` as CSV, TSV, JSON Lines, Parquet or `.xlsx`, by the path's suffix."""
        from kinrl.logs.writer import write_table

        write_table(self.to_frame(), path)

    def to_arrays(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A header that can be stored as JSON, and plain arrays whose names are identifiers."""
        return archive.packed(self)

    @classmethod
    def from_arrays(cls, header: Any, arrays: Mapping[str, np.ndarray]) -> "Log":
        return recoding.with_derived_numbers(cls(**archive.unpacked(header, arrays)))

    def _observing(self, column: Column) -> "Log":
        columns = self.codebook.columns
        if any(existing.source == column.source for existing in columns):
            return self
        return self.recoded(replace(self.codebook, columns=(*columns, column)))


def with_rewards(log: Log, rewards: Floats) -> Log:
    return replace(log, episodes=replace(log.episodes, rewards=rewards))

"""The one loop that every expectation-maximisation here runs."""

from collections.abc import Callable
from dataclasses import dataclass

from kinrl.kernels.tables import Table


@dataclass(frozen=True, eq=False)
class Climb:
    table: Table
    objectives: tuple[float, ...]
    """One for each iteration; the last belongs to `table`."""
    converged: bool
    """The objective stopped rising. Running out of iterations, or being stopped, is not converging."""


Step = Callable[[Table], tuple[float, Table | None]]
"""Parameters to their objective and the next parameters, or None to stop short."""


def climb(table: Table, step: Step, iterations: int, tolerance: float) -> Climb:
    objectives: list[float] = []
    while True:
        objective, following = step(table)
        converged = bool(objectives) and abs(objective - objectives[-1]) <= tolerance
        objectives.append(objective)
        if converged or following is None or len(objectives) > iterations:
            return Climb(table, tuple(objectives), converged)
        table = following

"""The mazes of Li, Liao and Carin, sections 6.2.1 and 6.2.2."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from kinrl.arrays import Floats
from kinrl.errors import InputError
from kinrl.worlds.dynamics import row_of_entries
from kinrl.worlds.model import Pomdp

MAX_CELLS = 100_000

# These layouts are kinrl's own. The rules are the paper's.
MAZE_LAYOUTS = (".... .#.# ...G", "G... .##. ....", "G... .#.# ....")
MAZE_FAMILIES = (0, 0, 0, 1, 1, 1, 2, 2, 2, 2)
"""The layout of each of the ten tasks."""
HALLWAY2_GOALS = (17, 16, 22, 5, 6, 0)
"""Hallway2's own goal cell and two near it, then the same three in the opposite corner."""

_MOVES = {"north": (-1, 0), "east": (0, 1), "south": (1, 0), "west": (0, -1)}
_SIDES = tuple("".join(side for bit, side in enumerate("NESW") if code >> bit & 1) for code in range(16))
_READINGS = tuple(f"open-{sides}" if sides else "closed" for sides in _SIDES)


def maze(layout: str, *, slip: float = 0.3, noise: float = 0.2, discount: float = 0.95) -> Pomdp:
    """A grid from rows of `.` (free), `#` (wall) and `G` (goal), top first, with white space between.

    The agent starts on any free cell. With probability `slip` a move goes one of the other three ways; a
    wall stops it. It sees which sides are open, or with probability `noise` any other of the 16 readings.
    Reaching a goal pays 1 and ends the episode.
    """
    if not (0 <= slip <= 1 and 0 <= noise <= 1 and 0 <= discount <= 1):
        raise InputError("slip, noise and discount must each be from 0 to 1.")
    grid = np.pad(_grid(layout), 1, constant_values="#")
    rows, columns = np.nonzero(grid != "#")
    cells, goal = np.arange(len(rows)), grid[rows, columns] == "G"
    numbers = np.full(grid.shape, -1)
    numbers[rows, columns] = cells
    neighbours = np.array([numbers[rows + down, columns + right] for down, right in _MOVES.values()])

    # `[action, outcome]`, where the outcomes are the four moves and staying.
    odds = np.eye(5)
    odds[:4, :4] = np.where(np.eye(4), 1 - slip, slip / 3)
    arrivals = np.vstack([np.where((neighbours < 0) | goal, cells, neighbours), cells])
    actions, outcomes = np.nonzero(odds)
    places = (actions[:, None] * len(cells) + cells).ravel(), arrivals[outcomes].ravel()
    transition = csr_array((odds[actions, outcomes].repeat(len(cells)), places), (5 * len(cells), len(cells)))

    sights = np.zeros((len(cells), 17))
    sights[:, :16] = noise / 15
    sights[cells, (1 << np.arange(4)) @ (neighbours >= 0)] = 1 - noise
    sights[goal] = np.eye(17)[16]
    return Pomdp(
        states=tuple(f"r{row}c{column}" for row, column in zip(rows, columns, strict=True)),
        actions=(*_MOVES, "stay"),
        observations=(*_READINGS, "goal"),
        discount=discount,
        start=~goal / (~goal).sum(),
        transition=transition,
        observation=csr_array(np.tile(sights, (5, 1))),
        reward=(goal[transition.indices] & ~goal[row_of_entries(transition) % len(cells)]).astype(float),
        observed_reward=csr_array((transition.nnz, 17)),
        stops_at_reward=True,
    )


def paper_mazes() -> dict[str, Pomdp]:
    """The ten tasks of section 6.2.1, named "1" to "10". Tasks of one family share one object."""
    worlds = [maze(layout) for layout in MAZE_LAYOUTS]
    return {str(task): worlds[family] for task, family in enumerate(MAZE_FAMILIES, 1)}


def move_hallway2_goal(hallway2: Pomdp, cell: int) -> Pomdp:
    """Hallway2 (Littman, Cassandra and Kaelbling, 1995) with its goal in another of its 23 cells.

    Cells are numbered in reading order, and state `4 * cell + heading` is in `cell`.
    """
    if not 0 <= cell < 23:
        raise InputError(f"Hallway2 has cells 0 to 22, not {cell}.")
    transition, observation = _hallway2_without_goal(hallway2)
    goal = np.arange(92) // 4 == cell
    start = ~goal / (~goal).sum()
    transition[:, goal] = start
    observation[:, goal] = np.eye(17)[16]
    moved = Pomdp.from_arrays(
        start, transition, observation, np.broadcast_to(goal, transition.shape), hallway2.discount,
        states=hallway2.states, actions=hallway2.actions, observations=hallway2.observations,
    )  # fmt: skip
    return replace(moved, stops_at_reward=hallway2.stops_at_reward)


def _hallway2_without_goal(world: Pomdp) -> tuple[Floats, Floats]:
    """The file omits how its goal cell would behave. A half turn maps that onto a cell which it gives."""
    not_it = InputError("This is not the Hallway2 model, which has 92 states, 5 actions and 17 observations.")
    if (len(world.states), len(world.actions), len(world.observations)) != (92, 5, 17):
        raise not_it
    transition = world.transition.toarray().reshape(5, 92, 92)
    observation = world.observation.toarray().reshape(5, 92, 17)
    cells, headings = np.divmod(np.arange(92), 4)
    turned = 4 * (22 - cells) + (headings + 2) % 4
    goal = observation[0, :, 16] > 0
    if goal.sum() != 4 or (goal & goal[turned]).any():
        raise not_it
    transition[:, goal] = transition[:, turned[goal]][:, :, turned]
    observation[:, goal] = observation[:, turned[goal]]
    if not np.allclose(transition, transition[:, turned][:, :, turned], atol=1e-5):
        raise not_it
    return transition, observation


def _grid(layout: str) -> np.ndarray:
    rows = layout.split()
    if sum(map(len, rows)) > MAX_CELLS:
        raise InputError(f"A maze may have at most {MAX_CELLS:,} cells.")
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]) or set(row) - set(".#G"):
            raise InputError(f"Row {number} of the maze must be {len(rows[0])} of '.', '#' and 'G', not {row!r}.")
    if "G" not in layout or "." not in layout:
        raise InputError("A maze needs a goal (G) and a free cell (.).")
    return np.array([list(row) for row in rows])

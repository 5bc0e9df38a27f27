"""Random worlds, for judging a method on problems that it was not tuned to."""

import numpy as np
from scipy.ndimage import label

from kinrl.errors import InputError
from kinrl.worlds.mazes import maze
from kinrl.worlds.model import Pomdp

_MAX_SIDE = 100
_MAX_STATES = 500
_MAX_LABELS = 50


def random_maze(seed: int | np.random.Generator, *, rows: int = 3, columns: int = 4, walls: int = 2) -> Pomdp:
    """A `maze` with one goal, which every free cell can reach."""
    if not (1 <= rows <= _MAX_SIDE and 1 <= columns <= _MAX_SIDE and 0 <= walls <= rows * columns - 2):
        raise InputError(f"A random maze has up to {_MAX_SIDE} rows and columns, and two cells without walls.")
    rng = np.random.default_rng(seed)
    free = np.ones((rows, columns), bool)
    while (~free).sum() < walls:
        for cell in rng.permutation(np.flatnonzero(free)):
            free.flat[cell] = False
            free.flat[cell] = label(free)[1] != 1
            if (~free).sum() == walls:
                break
    grid = np.where(free, ".", "#")
    grid.flat[rng.choice(np.flatnonzero(free))] = "G"
    return maze(" ".join(map("".join, grid)))


def random_pomdp(
    seed: int | np.random.Generator,
    *,
    states: int | None = None,
    actions: int | None = None,
    observations: int | None = None,
    discount: float = 0.95,
) -> Pomdp:
    """A world in which memory pays. Sizes left out are drawn: 6 to 16 states and 2 to 4 actions.

    An action nearly always leads to one next state, and every state can be reached. Several states share each
    noisy observation, yet differ in where their actions lead and in which action is rewarded.
    """
    rng = np.random.default_rng(seed)
    states = int(rng.integers(6, 17)) if states is None else states
    actions = int(rng.integers(2, 5)) if actions is None else actions
    if observations is None:
        observations = min(int(rng.integers(2, max(3, states // 3 + 1))), _MAX_LABELS)
    if not (2 <= states <= _MAX_STATES and 1 <= actions <= _MAX_LABELS and 1 <= observations <= _MAX_LABELS):
        raise InputError(
            f"A random model has 2 to {_MAX_STATES} states, and 1 to {_MAX_LABELS} actions and observations."
        )
    usual, other = rng.integers(states, size=(2, actions, states))
    tour = rng.permutation(states)
    usual[rng.integers(actions, size=states), tour] = np.roll(tour, -1)
    slip = rng.uniform(0.02, 0.2, (actions, states, 1))
    transition = (1 - slip) * np.eye(states)[usual] + slip * np.eye(states)[other]

    noise = rng.uniform(0.02, 0.2)
    sights = (1 - noise) * np.eye(observations)[rng.permutation(states) % observations] + noise / observations

    reward = np.zeros((actions, states))
    prizes = rng.choice(states, max(1, states // 4), replace=False)
    reward[:, prizes] = -0.5
    reward[rng.integers(actions, size=len(prizes)), prizes] = 1
    return Pomdp.from_arrays(
        np.full(states, 1 / states), transition, np.tile(sights, (actions, 1, 1)), reward, discount,
        states=[f"s{k}" for k in range(states)],
        actions=[f"a{k}" for k in range(actions)],
        observations=[f"o{k}" for k in range(observations)],
    )  # fmt: skip

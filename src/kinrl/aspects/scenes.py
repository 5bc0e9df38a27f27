"""Target-against-clutter tasks for comparing methods: training sweeps and trials on arcs that do not overlap."""

from dataclasses import dataclass

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from kinrl.arrays import Floats, Ints
from kinrl.aspects.echoes import CLUTTER, scattering
from kinrl.aspects.views import TURN, Views
from kinrl.errors import InputError
from kinrl.files import PathLike

STEP = 5.0
SWEEP = 10
"""The views in a training episode."""
_VIEWS = round(TURN / STEP)
_HELD_OUT, _PERIOD = 12, _VIEWS // 2
"""Two opposite arcs of 60 degrees are kept for the trials."""


@dataclass(frozen=True, eq=False)
class Scene:
    """Clean views every 5 degrees, and the sensor that will measure them."""

    names: tuple[str, ...]
    """Of the targets: one task each."""
    targets: Floats
    """`[tasks, 72, features]`."""
    clutter: Floats
    """`[72, features]`."""
    noise: float
    """The deviation of the Gaussian noise drawn afresh for each feature of each look."""


def generated_scene(noise: float = 1.5) -> Scene:
    views = scattering(step=STEP)
    names = tuple(name for name in dict.fromkeys(views.labels.tolist()) if name != CLUTTER)
    targets = np.array([views.features[views.labels == name] for name in names])
    return Scene(names, targets, views.features[views.labels == CLUTTER], noise)


def coil_scene(path: PathLike, targets: tuple[int, ...] = (3, 6, 5, 9), clutter: int = 1, noise: float = 1.0) -> Scene:
    """COIL-20 (Nene, Nayar and Murase, 1996), averaged down to 8 by 8 pixels: two cars and two boxes against a duck.

    The MATLAB file holds `X`, 1,440 images of 32 by 32 in order of angle, and `Y`, each one's object from 1 to 20.
    """
    try:
        stored = loadmat(path, appendmat=False, variable_names=["X", "Y"])
        pixels = stored["X"].reshape(-1, 8, 4, 8, 4).mean(axis=(2, 4)).reshape(-1, 64)
        chosen = np.array([pixels[stored["Y"].ravel() == each].reshape(_VIEWS, 64) for each in (*targets, clutter)])
    except (OSError, MatReadError, LookupError, ValueError, TypeError, NotImplementedError) as error:
        raise InputError(f"Cannot read COIL-20 from {path} ({error}). Name COIL20.mat, with X and Y in it.") from error
    return Scene(tuple(f"object {each}" for each in targets), chosen[:-1], chosen[-1], noise)


@dataclass(frozen=True, eq=False)
class Sweeps:
    """One task's training episodes, each of which keeps to one direction."""

    features: Floats
    """`[episodes, looks, features]`."""
    angles: Floats
    """`[episodes, looks]`."""
    moves: Ints
    """`[episodes]`: +1 or -1."""
    classes: Ints
    """`[episodes]`: 0 for clutter, 1 for the target."""

    @property
    def views(self) -> Views:
        classes = np.repeat(self.classes, SWEEP)
        return Views(np.vstack(list(self.features)), classes, self.angles.ravel(), classes)


@dataclass(frozen=True, eq=False)
class Trials:
    """Objects to be classified. Every method meets the same ones, from the same angles, with the same noise."""

    arcs: Floats
    """`[classes, arcs, views, features]`, clean."""
    classes: Ints
    """`[trials]`."""
    sides: Ints
    """`[trials]`: the arc."""
    starts: Ints
    """`[trials]`: the place in the arc."""
    directions: Ints
    """`[trials]`: +1 or -1, for the methods that cannot choose."""
    noise: Floats
    """`[looks, trials, features]`."""

    def __len__(self) -> int:
        return len(self.classes)

    def seen(self, look: int, positions: Ints) -> Floats:
        """`[trials, features]`, at so many steps from each start. At the end of its arc a sensor bounces back."""
        last = _HELD_OUT - 1
        places = last - np.abs((self.starts + positions) % (2 * last) - last)
        return self.arcs[self.classes, self.sides, places] + self.noise[look]

    def swept(self, looks: int) -> Floats:
        """`[trials, looks, features]`, always making the same move."""
        return np.stack([self.seen(look, look * self.directions) for look in range(looks)], axis=1)


def draw_tasks(
    scene: Scene, episodes: int, trials: int, looks: int, rng: np.random.Generator
) -> list[tuple[Sweeps, Trials]]:
    """The held-out arcs and the trials do not depend on the number of episodes."""
    turn, tasks = rng.integers(_VIEWS), []
    for target in scene.targets:
        objects, (teaching, testing) = np.roll([scene.clutter, target], turn, axis=1), rng.spawn(2)
        tasks.append(
            (_sweeps(objects, scene.noise, episodes, teaching), _trials(objects, scene.noise, trials, looks, testing))
        )
    return tasks


def _sweeps(objects: Floats, noise: float, episodes: int, rng: np.random.Generator) -> Sweeps:
    classes, moves = np.arange(episodes) % 2, 1 - 2 * (np.arange(episodes) // 2 % 2)
    lowest = _PERIOD * rng.integers(2, size=episodes) + rng.integers(_HELD_OUT, _PERIOD - SWEEP + 1, episodes)
    places = lowest[:, None] + np.where(moves[:, None] > 0, np.arange(SWEEP), np.arange(SWEEP)[::-1])
    return Sweeps(rng.normal(objects[classes[:, None], places], noise), places * STEP, moves, classes)


def _trials(objects: Floats, noise: float, trials: int, looks: int, rng: np.random.Generator) -> Trials:
    return Trials(
        objects.reshape(2, 2, _PERIOD, -1)[:, :, :_HELD_OUT],
        np.arange(trials) % 2,
        rng.integers(2, size=trials),
        rng.integers(_HELD_OUT, size=trials),
        rng.choice([-1, 1], trials),
        rng.normal(0, noise, (looks, trials, objects.shape[2])),
    )

"""Looking round one object, one view at a time."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinrl.arrays import Floats
from kinrl.aspects.angles import sector_of
from kinrl.aspects.calibration import fit_trust
from kinrl.aspects.pursuit import Pursuit
from kinrl.aspects.stopping import level_of
from kinrl.aspects.tracker import Tracker, TrainingViews
from kinrl.aspects.views import TURN, checked_angles, checked_features
from kinrl.errors import InputError

MOVES = (1, -1)
MAX_STATES = 150_000
_WIDEST_SECTOR, _NARROWEST_SECTOR = 5.0, 1.0
_ENOUGH_EVIDENCE = 3.0


@dataclass(frozen=True, eq=False)
class Inspector:
    """Everything that a fit leaves behind."""

    labels: np.ndarray
    """`[classes]`."""
    pursuit: Pursuit | None
    tracker: Tracker
    gains: Floats
    """From `fit_gains`."""
    step: float
    cost: float
    max_looks: int
    columns: tuple[str, ...] | None

    def described(self, views: Any) -> Floats:
        """`[views, features]`, checked, from vectors or raw signals."""
        if self.pursuit is None:
            return checked_features(views, len(self.tracker.projection.centre))
        return self.pursuit(checked_features(views, self.pursuit.length))

    def places(self, views: Any) -> Floats:
        """`[views, directions]`."""
        return self.tracker.projection(self.described(views))


def fit_tracker(training: TrainingViews, step: float, rng: np.random.Generator) -> Tracker:
    sectors = round(TURN / max(step / ceil(step / _WIDEST_SECTOR), _NARROWEST_SECTOR))
    if (objects := int(training.objects.max()) + 1) * sectors > MAX_STATES:
        raise InputError(
            f"{objects:,} objects are past the limit of {MAX_STATES // sectors:,} at a step of {step:g} degrees. "
            "Give objects that look alike one name."
        )
    return replace(Tracker.fit(training, sectors), trust=fit_trust(training, sectors, step, rng))


class Inspection:
    """Made by `Classifier.start`. Pass it each view in turn, and move the sensor as it says."""

    def __init__(self, inspector: Inspector) -> None:
        self._inspector = inspector
        self._evidence = np.zeros(inspector.tracker.appearance.means.shape[:2])
        self._belief = inspector.tracker.belief(self._evidence)
        self._turned: dict[int, float] = {}  # Degrees from the first look, for each position met, in steps from it.
        self._position, self._heading, self._first_angle = 0, 0, 0.0
        self._open = set(MOVES)
        self.looks = 0
        """How many views it has been given."""
        self.label: Any = None
        """The class, once it has decided."""

    @property
    def probabilities(self) -> dict[Any, float]:
        """The chance of each class, given the looks so far."""
        chances = self._inspector.tracker.chances(self._belief)
        return dict(zip(self._inspector.labels.tolist(), chances.tolist(), strict=True))

    def look(self, vector: ArrayLike, *, angle: float | None = None, moves: Collection[int] = MOVES) -> int | None:
        """Take in a view. Returns +1 or -1, the step of angle to make next, or None once it has decided.

        `angle` is the sensor's bearing in degrees, from any zero, if its steps are uneven: give it at every look or
        at none. `moves` are those that the sensor can make from here.
        """
        if self.label is not None:
            raise InputError("This inspection has decided. Call start() on the classifier for the next object.")
        if not set(moves) <= set(MOVES):
            raise InputError(f"A move is +1 or -1, so moves cannot be {moves!r}.")
        place = self._inspector.places([vector])
        bearing = self._position * self._inspector.step if angle is None else checked_angles(angle, 1)[0]
        self._take_in(place, float(bearing))
        self._open -= {move for move in MOVES if move not in moves and self._position == self._edge(move)}
        self._heading = self._next_move(moves) or 0
        if not self._heading:
            self.decide()
        self._position += self._heading
        return self._heading or None

    def decide(self) -> Any:
        """Stop now, and give the likeliest class."""
        if not self.looks:
            raise InputError("This object has no views yet. Call look() first.")
        chances = self.probabilities
        self.label = max(chances, key=chances.__getitem__)
        return self.label

    def _take_in(self, place: Floats, bearing: float) -> None:
        if not self.looks:
            self._first_angle = bearing
        self.looks += 1
        # A second look from one place repeats the first's errors, so it is not counted again.
        if self._position not in self._turned:
            self._turned[self._position] = turned = bearing - self._first_angle
            self._evidence += self._inspector.tracker.evidence(place, np.array([turned]))[0]
            self._belief = self._inspector.tracker.belief(self._evidence)

    def _edge(self, move: int) -> int:
        return move * max(move * position for position in self._turned)

    def _next_move(self, moves: Collection[int]) -> int | None:
        inspector = self._inspector
        gain = inspector.gains[level_of(np.asarray(inspector.tracker.chances(self._belief).max()))]
        detours = {move: abs(self._edge(move) - self._position) for move in MOVES if move in self._open & set(moves)}
        worthwhile = [
            move
            for move, detour in detours.items()
            if gain > inspector.cost * detour and self.looks + detour < inspector.max_looks
        ]
        if len(worthwhile) < 2:
            return next(iter(worthwhile), None)
        contrast = inspector.tracker.contrast(self._belief)
        return min(worthwhile, key=lambda move: detours[move] + self._looks_to_settle(move, contrast))

    def _looks_to_settle(self, move: int, contrast: Floats) -> float:
        """A smooth count of the looks on new ground that the evidence would take to add up."""
        ahead = move * self._inspector.step * np.arange(1, self._inspector.max_looks - self.looks + 1)
        gathered = contrast[sector_of(self._turned[self._edge(move)] + ahead, len(contrast))].cumsum()
        return float(np.exp(-gathered / _ENOUGH_EVIDENCE).sum())

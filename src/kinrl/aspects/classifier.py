"""The classifier, with scikit-learn's conventions."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinrl import formats
from kinrl.arrays import Floats, Ints, numbered
from kinrl.aspects.angles import repeats, sweeps_in
from kinrl.aspects.appearance import Appearance
from kinrl.aspects.inspection import MOVES, Inspection, Inspector, fit_tracker
from kinrl.aspects.objects import objects_in
from kinrl.aspects.projection import Projection
from kinrl.aspects.pursuit import MAX_ATOMS, Pursuit
from kinrl.aspects.recordings import NOWHERE, Recording
from kinrl.aspects.stopping import fit_gains
from kinrl.aspects.tracker import Tracker, TrainingViews
from kinrl.aspects.views import Views, checked_angles, checked_features, checked_names
from kinrl.errors import InputError
from kinrl.files import PathLike, replacing
from kinrl.logs.labels import Matcher, listing, quoted
from kinrl.storage.archive import Record, read_archive, write_archive

MAX_LOOKS = 1000
_STORED = (
    Record("Inspector", Inspector, "labels pursuit tracker gains step cost max_looks columns"),
    Record("Tracker", Tracker, "projection appearance classes trust"),
    Record("Projection", Projection, "centre axes"),
    Record("Appearance", Appearance, "means variances"),
    Record("Pursuit", Pursuit, "dictionary atoms"),
)


class NotFittedError(InputError, AttributeError):
    """An `AttributeError` too, since scikit-learn asks `hasattr(classifier, "classes_")`."""


@dataclass(frozen=True, eq=False)
class Decisions:
    """One inspection for each view, begun at that view."""

    labels: np.ndarray
    looks: Ints


@dataclass(frozen=True)
class Performance:
    accuracy: float
    looks: float
    """The mean number taken."""
    by_looks: tuple[float, ...]
    """The accuracy of always taking 1, 2, ... looks in one direction, or as many as the arc has."""


@dataclass(eq=False)
class Classifier:
    """Looks round an object until another look is not worth its cost, and then names its class."""

    step: float = 5
    """Degrees that the sensor moves between looks."""
    _: KW_ONLY
    cost: float = 0.03
    """The price of a look, where a wrong answer costs 1."""
    max_looks: int = 72
    atoms: int | None = None
    """Treat the rows as raw signals, and describe each by this many atoms of matching pursuit."""
    random_state: int | None = 0

    _estimator_type = "classifier"  # How scikit-learn asked before 1.6.

    def fit(
        self,
        features: ArrayLike,
        labels: ArrayLike,
        angles: ArrayLike | None = None,
        objects: ArrayLike | None = None,
        *,
        columns: Sequence[str] | None = None,
    ) -> "Classifier":
        """One row a view; angles in degrees. `objects` tells several objects of one class apart.

        `columns` names the features, so that the commands can find them in another table.
        """
        self._check_settings()
        if angles is None:
            raise InputError(
                'fit needs the angle of each view. Pass params={"angles": angles} to cross_val_score, angles= to '
                "GridSearchCV.fit, or classifier__angles= to Pipeline.fit."
            )
        views, rng = Views.of(features, labels, angles, objects), np.random.default_rng(self.random_state)
        names, classes = np.unique(views.labels, return_inverse=True)
        if len(names) < 2:
            raise InputError(f"Every view has the label {quoted(names[0])}. Give views of two classes or more.")
        pursuit = None if self.atoms is None else Pursuit.fit(views.features, self.atoms)
        vectors = views.features if pursuit is None else pursuit(views.features)
        tracker = fit_tracker(TrainingViews(vectors, views.angles, classes, objects_in(views)), self.step, rng)
        gains = fit_gains(tracker, self.step, self.cost, self.max_looks, rng)
        named = None if columns is None else tuple(columns)
        self._fitted = Inspector(names, pursuit, tracker, gains, self.step, self.cost, self.max_looks, named)
        return self

    @property
    def classes_(self) -> np.ndarray:
        return self._inspector.labels

    @property
    def columns_(self) -> tuple[str, ...] | None:
        return self._inspector.columns

    def start(self) -> Inspection:
        """Begin on a new object, from an unknown angle."""
        return Inspection(self._inspector)

    def inspect(self, features: ArrayLike, angles: ArrayLike, objects: ArrayLike | None = None) -> Decisions:
        """Inspect recorded views, beginning at each in turn. Without `objects`, each sweep is one object."""
        vectors = checked_features(features)
        degrees = checked_angles(angles, len(vectors))
        owners = _sweeps(degrees) if objects is None else numbered(checked_names(objects, "objects", len(vectors)))
        return self._decisions(vectors, degrees, Recording.of(degrees, owners, self._inspector.step))

    def follow(self, features: ArrayLike, angles: ArrayLike) -> np.ndarray:
        """`[views]`: the likeliest class after each view of one object, along a path that was chosen elsewhere."""
        places = self._inspector.places(features)
        degrees = checked_angles(angles, len(places))
        return self.classes_[self._inspector.tracker.leaders(places, degrees - degrees[0])]

    def predict(self, features: ArrayLike, angles: ArrayLike | None = None, objects: ArrayLike | None = None) -> Any:
        """`[views]`: the labels of `inspect`. Without angles, each view is judged alone."""
        if angles is not None:
            return self.inspect(features, angles, objects).labels
        places = self._inspector.places(features)
        return self.classes_[[self._inspector.tracker.leaders(place[None], np.zeros(1))[0] for place in places]]

    def score(
        self, features: ArrayLike, labels: ArrayLike, angles: ArrayLike | None = None, objects: ArrayLike | None = None
    ) -> float:
        """The share of inspections that end with the right label."""
        if angles is not None:
            return self.performance(features, labels, angles, objects, looks=0).accuracy
        found = self.predict(features)
        return float((found == self.classes_[self._classes_of(checked_names(labels, "labels", len(found)))]).mean())

    def performance(
        self,
        features: ArrayLike,
        labels: ArrayLike,
        angles: ArrayLike,
        objects: ArrayLike | None = None,
        *,
        looks: int = 10,
    ) -> Performance:
        """The accuracy and looks of inspections, beside the accuracy of fixed sweeps of up to `looks` views."""
        views = Views.of(features, labels, angles, objects)
        truths = self._classes_of(views.labels)
        recording = Recording.of(views.angles, objects_in(views), self._inspector.step)
        decisions = self._decisions(views.features, views.angles, recording)
        swept = np.array(list(self._swept(views, recording, looks))).T if looks else ()
        by_looks = [np.mean(truths == each) for each in swept]
        accuracy = (decisions.labels == self.classes_[truths]).mean()
        return Performance(float(accuracy), float(decisions.looks.mean()), tuple(map(float, by_looks)))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: Any) -> "Classifier":
        """They take effect at the next `fit`."""
        vars(self).update(replace(self, **settings).get_params())
        return self

    def get_metadata_routing(self) -> Any:
        """With scikit-learn's metadata routing on, angles and objects reach scoring as well as fitting."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        for method in (request.fit, request.predict, request.score):
            method.add_request(param="angles", alias=True).add_request(param="objects", alias=True)
        # `Pipeline.score` always offers weights, if only as None, and fails unless some step answers.
        request.score.add_request(param="sample_weight", alias=None)
        return request

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def save(self, path: PathLike) -> None:
        contents = {"classifier": formats.CLASSIFIER, "settings": self.get_params(), "inspector": self._inspector}
        with replacing(path) as scratch:
            write_archive(scratch, contents, _STORED)

    @property
    def _inspector(self) -> Inspector:
        if not hasattr(self, "_fitted"):
            raise NotFittedError("This classifier has not been fitted. Call fit() first.")
        return self._fitted

    def _check_settings(self) -> None:
        def within(value: Any, kind: type, low: float, high: float) -> bool:
            return isinstance(value, kind) and low <= value <= high  # type: ignore[operator]

        rules = {
            "step": (within(self.step, Real, 1e-3, 180), "a number of degrees, from 0.001 to 180"),
            "cost": (within(self.cost, Real, 0, 1), "from 0 to 1, where a wrong answer costs 1"),
            "max_looks": (within(self.max_looks, Integral, 1, MAX_LOOKS), f"a whole number from 1 to {MAX_LOOKS}"),
            "atoms": (self.atoms is None or within(self.atoms, Integral, 1, MAX_ATOMS), f"from 1 to {MAX_ATOMS}"),
            "random_state": (
                self.random_state is None or within(self.random_state, Integral, 0, np.inf),
                "a whole number from 0, or None",
            ),
        }
        for name, (holds, rule) in rules.items():
            if not holds:
                raise InputError(f"{name} must be {rule}, not {getattr(self, name)!r}.")

    def _classes_of(self, labels: np.ndarray) -> Ints:
        matcher = Matcher([str(label) for label in self.classes_.tolist()])
        names, rows = np.unique(labels, return_inverse=True)
        classes = [matcher.find(str(name)) for name in names.tolist()]
        if None in classes:
            unknown = names[classes.index(None)]
            raise InputError(f"The class {quoted(unknown)} had no views in training, only {listing(self.classes_)}.")
        return np.array(classes)[rows]

    def _decisions(self, features: Floats, angles: Floats, recording: Recording) -> Decisions:
        # Described once here, since inspections share views and matching pursuit is slow.
        vectors, plain = self._inspector.described(features), replace(self._inspector, pursuit=None)
        done = [_replayed(Inspection(plain), vectors, angles, recording, start) for start in range(len(vectors))]
        return Decisions(np.array([each.label for each in done]), np.array([each.looks for each in done]))

    def _swept(self, views: Views, recording: Recording, looks: int) -> Iterator[Ints]:
        """For each view, `[looks]`: the leading class along the longer sweep from it."""
        places = self._inspector.places(views.features)
        for start in range(len(views)):
            rows = max((recording.sweep(start, move, looks) for move in MOVES), key=len)
            leaders = self._inspector.tracker.leaders(places[rows], views.angles[rows] - views.angles[start])
            yield np.pad(leaders, (0, looks - len(rows)), mode="edge")


def load(path: PathLike) -> Classifier:
    """Open a file that `Classifier.save` wrote."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Name one that `kinrl aspects fit` or Classifier.save wrote.")
    match read_archive(Path(path), _STORED):
        case {"classifier": int(number)} if number > formats.CLASSIFIER:
            raise InputError(
                f"{path} has format {number}, and this kinrl reads up to {formats.CLASSIFIER}. Upgrade kinrl."
            )
        case {"settings": dict(settings), "inspector": Inspector() as inspector}:
            classifier = Classifier(**settings)
            classifier._fitted = inspector
            return classifier
    raise InputError(f"{path} is not a classifier. Name a file that `kinrl aspects fit` or Classifier.save wrote.")


def _sweeps(angles: Floats) -> Ints:
    if (sweeps := sweeps_in(angles)) is not None:
        return sweeps
    if repeats(angles).any():
        raise InputError("Angles repeat in no clear order, so the views cannot be told apart by object. Pass objects.")
    return np.zeros(len(angles), int)


def _replayed(inspection: Inspection, vectors: Floats, angles: Floats, recording: Recording, start: int) -> Inspection:
    rows, position = {0: start}, 0
    while True:
        row = rows[position]
        onward = {move: int(recording.onward[move][row]) for move in MOVES}
        moves = [move for move in MOVES if position + move in rows or onward[move] not in (NOWHERE, *rows.values())]
        if (move := inspection.look(vectors[row], angle=angles[row], moves=moves)) is None:
            return inspection
        position += move
        rows.setdefault(position, onward[move])

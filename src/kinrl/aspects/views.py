"""Measurements of objects from known angles, and the checks that they must pass."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinrl.arrays import Floats, Ints, numbered
from kinrl.errors import InputError
from kinrl.logs.labels import counted, quoted, text_of

TURN = 360.0
MAX_FEATURES = 100_000
_LARGEST = 1e100  # Its square still fits a float.


@dataclass(frozen=True, eq=False)
class Views:
    """One row for each view. `Views.of` checks and builds one."""

    features: Floats
    """`[views, features]`."""
    labels: np.ndarray
    """`[views]`: the class."""
    angles: Floats
    """`[views]`: degrees, from 0 up to 360."""
    objects: np.ndarray | None = None
    """`[views]`: which object of its class each shows, where that is known."""
    columns: tuple[str, ...] | None = None
    """The features' names, if they came from a table."""

    @classmethod
    def of(cls, features: ArrayLike, labels: ArrayLike, angles: ArrayLike, objects: ArrayLike | None = None) -> "Views":
        vectors = checked_features(features)
        return cls(
            vectors,
            checked_names(labels, "labels", len(vectors)),
            checked_angles(angles, len(vectors)),
            None if objects is None else checked_names(objects, "objects", len(vectors)),
        )

    @classmethod
    def by_object(cls, objects: Mapping[str, tuple[Any, ArrayLike, ArrayLike]]) -> "Views":
        """From `{name: (label, features, angles)}`."""
        vectors: list[Floats] = []
        rows = []
        for name, (label, features, angles) in objects.items():
            try:
                own = checked_features(features)
                rows += [(label, angle, name) for angle in checked_angles(angles, len(own))]
            except InputError as error:
                raise InputError(f"Object {quoted(name)}: {error}") from None
            vectors.extend(own)
        return cls.of(vectors, *([row[column] for row in rows] for column in range(3)))

    def __len__(self) -> int:
        return len(self.features)

    def select(self, rows: np.ndarray) -> "Views":
        """The rows with these indices, or those marked true."""
        objects = None if self.objects is None else self.objects[rows]
        return Views(self.features[rows], self.labels[rows], self.angles[rows], objects, self.columns)

    def named_objects(self) -> Ints | None:
        """`[views]`: the objects numbered from 0. One name may serve in several classes."""
        return None if self.objects is None else numbered(numbered(self.objects), numbered(self.labels))


def checked_features(features: Any, width: int | None = None) -> Floats:
    """`[views, features]`. A view may be one number, or an image."""
    try:
        vectors = np.asarray(features)
        if vectors.dtype.kind == "c":
            raise InputError("The features are complex. Pass their magnitudes, or their real and imaginary parts.")
        vectors = np.asarray(vectors.tolist() if vectors.dtype == object else vectors, float)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise _misshapen(features, error) from None
    if not vectors.ndim or not vectors.size:
        raise InputError("There are no views. Give one row of numbers for each view.")
    vectors = vectors.reshape(len(vectors), -1)
    if vectors.shape[1] > MAX_FEATURES:
        raise InputError(f"A view has {vectors.shape[1]:,} numbers, past the limit of {MAX_FEATURES:,}. Shrink it.")
    if width is not None and vectors.shape[1] != width:
        raise InputError(
            f"A view has {counted(vectors.shape[1], 'number')}, but the classifier was fitted on vectors of "
            f"length {width}. Measure the same features."
        )
    if not (usable := np.abs(vectors) < _LARGEST).all():
        row, column = np.argwhere(~usable)[0]
        raise InputError(f"features[{row}, {column}] is {_shown(vectors[row, column])}. Mend it, or drop the view.")
    return vectors


def checked_angles(angles: Any, count: int) -> Floats:
    try:
        degrees = _one_each(np.asarray(angles, float), "angles", count)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"The angles must be numbers, in degrees ({error}).") from None
    if len(bad := np.flatnonzero(~np.isfinite(degrees))):
        raise InputError(f"angles[{bad[0]}] is {_shown(degrees[bad[0]])}. Give every view its angle in degrees.")
    return degrees % TURN


def checked_names(names: Any, what: str, count: int) -> np.ndarray:
    values = _one_each(np.asarray(names, object), what, count).tolist()
    for row, value in enumerate(values):
        if value == "" if isinstance(value, str) else text_of(value) is None:
            raise InputError(f"{what}[{row}] is missing. Give one for every view.")
    plain = np.array(values)
    return plain.astype(str) if plain.dtype == object else plain


def _one_each(values: np.ndarray, what: str, count: int) -> np.ndarray:
    if values.size != count:
        raise InputError(f"There are {counted(count, 'view')} but {values.size:,} {what}. Give one for each view.")
    return values.ravel()


def _misshapen(features: Any, error: Exception) -> InputError:
    lengths = [np.asarray(row, object).size for row in features] if np.iterable(features) else []
    for row, length in enumerate(lengths):
        if length != lengths[0]:
            return InputError(
                f"The vectors have unequal lengths: view 0 has {counted(lengths[0], 'number')}, and view {row} "
                f"has {length}. Give every view the same features."
            )
    return InputError(f"The features must be numbers ({error}).")


def _shown(number: float) -> str:
    return "NaN" if np.isnan(number) else f"{number:g}, which is too large"

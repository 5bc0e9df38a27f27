"""Vector quantisation: a view as one of a few codes."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster import vq

from kinrl.arrays import Floats, Ints
from kinrl.aspects.objects import objects_in
from kinrl.aspects.projection import Projection, fit_projection
from kinrl.aspects.views import Views


@dataclass(frozen=True, eq=False)
class Quantiser:
    projection: Projection
    """Among the features themselves, the codes would be spent on noise."""
    centres: Floats
    """`[codes, directions]`."""

    @classmethod
    def fit(cls, views: Views, codes: int, rng: np.random.Generator) -> "Quantiser":
        projection, places = fit_projection(views.features, views.angles, objects_in(views))
        return cls(projection, vq.kmeans(places, min(codes, len(places)), iter=1, thresh=1e-3, rng=rng)[0])

    def __len__(self) -> int:
        return len(self.centres)

    def __call__(self, features: Floats) -> Ints:
        """`[..., features]` to `[...]`."""
        places = self.projection(features)
        return vq.vq(places.reshape(-1, places.shape[-1]), self.centres)[0].reshape(places.shape[:-1])

"""Running the policy in a hidden-state model of the held-out episodes, or in their counts by observation."""

import numpy as np

from kinrl.evaluation.estimators.marginalized import part_scores
from kinrl.evaluation.estimators.protocol import Basis, by_parts
from kinrl.evaluation.inference import Scores
from kinrl.evaluation.replay import PartReplay, Replay


class ModelBased:
    name = "model"
    basis: Basis | None = "model"

    def scores(self, replay: Replay) -> Scores | None:
        return by_parts(replay, self.name, _scores)


def _scores(replay: PartReplay) -> Scores | None:
    """To first order, every efficient estimator has the same sampling error. An exact one has only its starts'."""
    if not (run := replay.modelled):
        return None
    if replay.part.is_exact:
        return Scores(run.returns * replay.part.sizes, replay.part.sizes, np.ones(len(run.returns)))
    return part_scores(replay).moved_to(float(run.returns.mean()))

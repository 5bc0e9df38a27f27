"""The sum of what each decision adds to the next rewards while the logger makes all others.

This is the value to first order in the policy's departure from the logger (Kakade and Langford, 2002). It is exact for
effects that add up, however late they come, as when an offer only brings next week's sale forward. The models' features
have forgotten the offer by then.
"""

from collections.abc import Mapping

import numpy as np

from kinrl.arrays import sums_by
from kinrl.evaluation.estimators.model import ModelBased
from kinrl.evaluation.estimators.protocol import Basis, by_parts
from kinrl.evaluation.inference import Inference, Scores
from kinrl.evaluation.replay import PartReplay, Replay
from kinrl.models.returns import weighted_ahead

NAME = "first_order"


class FirstOrder:
    name = NAME
    basis: Basis | None = "model"

    def scores(self, replay: Replay) -> Scores | None:
        return by_parts(replay, self.name, _scores) if replay.parts[0].part.owner.delay else None


def still_in_doubt(gains: Mapping[str, Scores], inference: Inference) -> dict[str, Scores]:
    """Without this estimator, once it has confirmed a hidden-state model's sign. Steered effects do not add up, so
    its size says little there."""
    own, modelled = gains.get(NAME), gains.get(ModelBased.name)
    confirmed = own and modelled and own.estimate * np.sign(modelled.estimate) > 2 * inference.error([own])
    return {name: each for name, each in gains.items() if not (confirmed and name == NAME)}


def _scores(replay: PartReplay) -> Scores:
    part, estimand = replay.part, replay.part.estimand
    episodes, recorded = part.held_episodes, estimand.recorded
    ended = np.bincount(episodes.lengths[episodes.ended], minlength=len(recorded))[: len(recorded)]
    alive = 1 - ended.cumsum() / len(episodes)
    # An effect counts wherever it lands before the horizon.
    weights = np.array(
        [alive[: len(recorded) - lag] @ recorded[lag:] for lag in range(len(recorded))[: part.owner.delay + 1]]
    )
    ahead = weighted_ahead(episodes, weights)
    unit = np.abs(ahead).max() or 1
    terms = (replay.ratios[part.held] - 1) * (ahead - unit * part.smoothed(ahead / unit)) / len(ahead)
    earned = estimand.returns[estimand.owners[part.sampled]] * part.sizes
    return Scores(earned + part.sizes.sum() * sums_by(part.places, terms), part.sizes, np.ones(len(earned)))

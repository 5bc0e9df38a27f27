"""The sum of what each decision adds to the next rewards while the logger makes all others.

This is the value to first order in the policy's departure from the logger (Kakade and Langford, 2002). It is exact for
effects that add up, however late they come, as when an offer only brings next week's sale forward. The models' features
have forgotten the offer by then.

Effects that pass through a steered state do not add up. Where a model follows that state, it values those, and this
adds only the effect on what the model did not expect of the rewards.
"""

from dataclasses import replace

import numpy as np

from kinrl.arrays import Floats, sums_by
from kinrl.evaluation.estimators.marginalized import part_scores
from kinrl.evaluation.estimators.protocol import Basis, by_parts, cached
from kinrl.evaluation.folds import Part
from kinrl.evaluation.inference import Scores
from kinrl.evaluation.replay import PartReplay, Replay
from kinrl.models.returns import weighted_ahead

NAME = "first_order"


class FirstOrder:
    name = NAME
    basis: Basis | None = "model"

    def scores(self, replay: Replay) -> Scores | None:
        return by_parts(replay, self.name, _scores) if replay.parts[0].part.owner.delay else None


def _scores(replay: PartReplay) -> Scores:
    part, estimand = replay.part, replay.part.estimand
    if part.owner.follows_states:
        known, rewards = part_scores(replay), part.surprises.rewards
        if replay.simulated:
            known = known.moved_to(float(replay.simulated.returns.mean()))
        elif replay.modelled:
            known = known.moved_to(float(replay.modelled.returns.mean()))
    else:
        earned = estimand.returns[estimand.owners[part.sampled]] * part.sizes
        known, rewards = Scores(earned, part.sizes, np.ones(len(earned))), part.held_episodes.rewards
    if part.held_episodes.length_is_earned and part.owner.delay < len(estimand.recorded):
        # An ending within the delay also forgoes all that would have come after it.
        rewards = rewards - part.worth_of_going_on * _unforeseen_endings(part)
        rewards -= rewards.mean()
    return replace(known, totals=known.totals + effects(replay, rewards, part.owner.delay))


def _unforeseen_endings(part: Part) -> Floats:
    """`[held-out rows]`: those that no model of a state accounts for, with a mean of 0."""
    endings = part.surprises.endings if part.owner.follows_states else part.held_episodes.endings
    return endings - endings.mean()


def reward_effects(replay: PartReplay, delay: int) -> Floats:
    return _kept_effects(replay, "rewards", replay.part.held_episodes.rewards, delay)


def ending_effects(replay: PartReplay, delay: int) -> Floats:
    return _kept_effects(replay, "endings", _unforeseen_endings(replay.part), delay)


def stop_effects(replay: PartReplay, delay: int) -> Floats:
    part = replay.part
    return _kept_effects(replay, "stops", np.isin(part.rows[part.held], part.estimand.unexplained_stops) * 1.0, delay)


def _kept_effects(replay: PartReplay, name: str, values: Floats, delay: int) -> Floats:
    """They are kept, since every choice and comparison asks for them again."""
    part = replay.part

    def scores(replay: PartReplay) -> Scores:
        return Scores(effects(replay, values, delay), part.sizes, np.ones(len(part.sizes)))

    found = cached(replay, f"effects on {name} within {delay} steps", scores)
    assert found is not None
    return found.totals


def effects(replay: PartReplay, rewards: Floats, delay: int) -> Floats:
    """Totals of `Scores`, for what the policy's decisions add to these held-out rewards within so many steps."""
    part, recorded = replay.part, replay.part.estimand.recorded
    episodes = replace(part.held_episodes, rewards=rewards)
    ended = np.bincount(episodes.lengths[episodes.ended], minlength=len(recorded))[: len(recorded)]
    alive = 1 - ended.cumsum() / len(episodes)
    # An effect counts wherever it lands before the horizon.
    weights = np.array([alive[: len(recorded) - lag] @ recorded[lag:] for lag in range(len(recorded))[: delay + 1]])
    ahead = weighted_ahead(episodes, weights)
    return part.sizes.sum() * sums_by(part.places, row_effects(replay, ahead) / len(ahead))


def row_effects(replay: PartReplay, values: Floats) -> Floats:
    """`[held-out rows]`: what the policy's decision adds to each value, beyond what the row's state foretells."""
    part, unit = replay.part, np.abs(values).max() or 1
    return (replay.ratios[part.held] - 1) * (values - unit * part.smoothed(values / unit))

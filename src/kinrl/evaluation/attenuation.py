"""What a modelled gain may leave out of a policy's lasting effects, good or bad.

Every model draws a run back towards the log. A debt or a reserve that would keep growing stops at about the largest
that was logged, so the more a policy leaves familiar situations, the more its later effects are understated.
"""

import numpy as np
from scipy.special import ndtri

from kinrl.arrays import Floats
from kinrl.evaluation.estimators.first_order import ending_effects, reward_effects, row_effects, stop_effects
from kinrl.evaluation.inference import TAIL
from kinrl.evaluation.replay import PartReplay, Replay
from kinrl.models.behaviour import STRETCH, well_shown
from kinrl.models.dependence import LEAST_STOPS, lenient_level

_MOST_RISE = 2.0
"""Of the log of a hazard. Few causes are stronger, and a handful of endings would otherwise allow any."""
_RARE, _MOST_MULTIPLIED = 6.0, 3.0
"""In spreads of the reward, and of the log of their rate."""
_MANY_STOPS = 10_000
"""With so many, the test of them is at the level of an interval."""
_RECENT = 12
"""How many decisions lead up to a loss, a stop or a faded effect."""


def unpaid(replay: Replay, gain: float) -> float:
    """What the policy's decisions may cost later, beyond what the models charge."""
    understated = max(_debt(replay, gain), _shrunk_cost(replay, gain), _faded(replay, gain))
    return understated + driven_away(replay) + _compounded_hazard(replay) + _multiplied_losses(replay)


def _debt(replay: Replay, gain: float) -> float:
    """Where the logger's dice show that the policy earns now and pays later, a gain is trusted only up to its first
    order. A simulator vouches for its familiar decisions, unless all turns on a settlement. Past anything logged, a
    cost may also grow faster than it did, so there it counts twice, or without that simulator cancels the gain.

    Where only an ending pays, what it forgoes is no debt.
    """
    episodes, steps = replay.estimand.log.episodes, len(replay.estimand.modelled)
    if steps == 1 or gain <= 0 or (episodes.length_is_earned and not episodes.pays_on_the_way):
        return 0.0
    now, ever = _effects(replay, 0), _effects(replay, steps)
    if (now - ever).sum() <= 2 * np.linalg.norm(now - ever):
        return 0.0
    vouched = replay.parts[0].simulated and not episodes.timing.settles
    beyond = _unfamiliar(replay) if replay.parts[0].simulated else np.mean([each.overdosed for each in replay.parts])
    overclaimed, later = max(gain - ever.sum(), 0), (now - ever).sum()
    return float(beyond * (overclaimed + later) if vouched else overclaimed + beyond * max(later, gain))


def _shrunk_cost(replay: Replay, gain: float) -> float:
    """A gain may be a sure saving now less a modelled cost later, as when upkeep is dropped. A regression shrinks that
    cost at each step that it chains on, so what lies past the stretches that the log shows counts twice.

    A simulator's estimate allows for this itself. Where episodes end, what a prize forgoes is no such cost.
    """
    episodes, steps = replay.estimand.log.episodes, replay.estimand.modelled
    if len(steps) <= STRETCH or gain <= 0 or replay.parts[0].simulated or episodes.length_is_earned:
        return 0.0
    now, ratios = _effects(replay, 0), np.concatenate([each.ratios for each in replay.parts])
    unshown = np.average(~well_shown(ratios, episodes.rows, len(steps)), weights=steps)
    return float(unshown * max(now.sum() - np.linalg.norm(now) - gain, 0))


def _faded(replay: Replay, gain: float) -> float:
    """What the policy's decisions lose by following others like them, less the later cost that the models charged.

    This is the second-order term of the importance weights' product. It may be large where the first is zero, as when
    each channel goes stale with use. Where a model follows a state, it values such effects itself.
    """
    parts, steps, owner = replay.parts, replay.estimand.recorded, replay.parts[0].part.owner
    if len(steps) <= STRETCH or gain <= 0 or owner.simulator or owner.steers_numbers or parts[0].part.group.model:
        return 0.0

    def terms(each: PartReplay) -> Floats:
        gains, excess = row_effects(each, each.part.held_episodes.rewards), each.ratios[each.part.held] - 1.0
        return (gains.mean() - gains) * (_likeness(each) - excess)

    losses = np.concatenate([*map(terms, parts)])
    lost = _if_shown(losses * steps.sum() / len(losses), lenient_level(replay.estimand.log.episodes.rows))
    return max(lost - max(float(_effects(replay, 0).sum()) - gain, 0), 0)


def driven_away(replay: Replay) -> float:
    """What is forgone if the policy's decisions bring records to a stop. A few dozen stops can hide a doubled hazard
    from any strict test, so the level rises as they get fewer, by Good's (1982) square-root rule."""
    parts, stops = replay.parts, len(replay.estimand.unexplained_stops)
    if stops < LEAST_STOPS or len(replay.estimand.recorded) <= STRETCH:
        return 0.0
    forgone = [max(each.part.worth_of_going_on, 0) * stop_effects(each, _RECENT) for each in parts]
    level = min(TAIL * (_MANY_STOPS / stops) ** 0.5, 0.5)
    return _if_shown(np.concatenate(forgone) / sum(each.part.sizes.sum() for each in parts), level)


def _if_shown(costs: Floats, level: float) -> float:
    """One standard error above their sum, if a one-sided test at this level finds that above zero."""
    total, error = float(costs.sum()), float(np.linalg.norm(costs))
    return total + error if total > -ndtri(level) * error else 0.0


def _compounded_hazard(replay: Replay) -> float:
    """Effects on a hazard multiply (Cox, 1972) where the first order adds them: one check missed costs little while the
    next is kept. This is the difference, one standard error above what the policy adds to late endings."""
    parts = [each for each in replay.parts if each.part.held_episodes.length_is_earned]
    if not parts or not (delay := parts[0].part.owner.delay):
        return 0.0
    episodes = sum(each.part.sizes.sum() for each in replay.parts)
    added = np.concatenate([ending_effects(each, delay) for each in parts]) / episodes
    logged, worth = replay.estimand.log.episodes, float(np.mean([each.part.worth_of_going_on for each in parts]))
    usual = float(np.mean(logged.ended * replay.estimand.discount ** (logged.lengths - 1.0))) + 1e-300
    rise = np.clip((added.sum() + np.linalg.norm(added)) / usual, 0, min(-np.log(usual), _MOST_RISE))
    return float(max(worth, 0) * usual * (np.expm1(rise) - rise))


def _multiplied_losses(replay: Replay) -> float:
    """The same for rare losses that no model foresaw, such as breakdowns. A few of them teach a model nothing, so it
    lets a policy drop the upkeep that made them few. To first order, the rise in the log of their rate is how much more
    than usual the decisions before them were like the policy's."""
    parts, steps = replay.parts, replay.estimand.recorded
    if len(steps) <= STRETCH:
        return 0.0
    rewards = np.concatenate([each.part.held_episodes.rewards for each in parts])
    rare = _RARE * rewards.std()
    if not (low := rewards < rewards.mean() - rare).any():
        return 0.0
    surprises = np.concatenate([each.part.surprises.rewards for each in parts])
    if not (losses := -surprises * (low & (surprises < -rare))).any():
        return 0.0
    likeness = np.concatenate([_likeness(each) for each in parts])
    error = likeness.std() * np.linalg.norm(losses)
    rise = np.clip(((likeness - likeness.mean()) @ losses + 2 * error) / losses.sum(), 0, _MOST_MULTIPLIED)
    # No episode ends twice.
    final = np.concatenate([each.part.held_episodes.endings for each in parts]) & (losses > 0)
    episodes = sum(len(each.part.held_episodes) for each in parts)
    rises = np.where(final, min(rise, np.log(episodes / max(final.sum(), 1))), rise)
    return float((losses * (np.expm1(rises) - rises)).mean() * steps.sum())


def _likeness(replay: PartReplay) -> Floats:
    """`[held-out rows]`: the sum of the last few importance ratios, each less its mean of 1."""
    totals = replay.episodes.running(replay.ratios - 1.0)
    return (totals - replay.episodes.lagged(totals, 0, _RECENT))[replay.part.held]


def uncredited(replay: Replay, gain: float) -> float:
    """The part of a simulated gain that comes after each action's own step, times the share of unfamiliar decisions."""
    if not (share := _unfamiliar(replay)):
        return 0.0
    return share * max(gain - float(_effects(replay, 0).sum()), 0)


def _effects(replay: Replay, delay: int) -> Floats:
    """`[units]`: what each adds to the first-order gain within so many steps."""
    totals = [reward_effects(each, delay) for each in replay.parts]
    return np.concatenate(totals) / sum(each.part.sizes.sum() for each in replay.parts)


def _unfamiliar(replay: Replay) -> float:
    return float(np.mean([each.simulated.unfamiliar if each.simulated else 0 for each in replay.parts]))

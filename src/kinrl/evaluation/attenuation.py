"""What a modelled gain may leave out of a policy's lasting effects, good or bad.

Every model draws a run back towards the log. A debt or a reserve that would keep growing stops at about the largest
that was logged, so the more a policy leaves familiar situations, the more its later effects are understated.
"""

import numpy as np

from kinrl.arrays import Floats
from kinrl.evaluation.estimators.first_order import reward_effects
from kinrl.evaluation.replay import Replay


def unpaid(replay: Replay, gain: float) -> float:
    """Where the logger's dice show that the policy earns now and pays later, a gain is trusted only up to its first
    order. A simulator vouches for its familiar decisions, unless all turns on a settlement."""
    if (steps := len(replay.estimand.modelled)) == 1 or gain <= 0:
        return 0.0
    now, ever = _effects(replay, 0), _effects(replay, steps)
    if (now - ever).sum() <= 2 * np.linalg.norm(now - ever):
        return 0.0
    vouched = replay.parts[0].simulated and not replay.estimand.log.episodes.timing.settles
    return (_unfamiliar(replay) if vouched else 1) * max(gain - float(ever.sum()), 0)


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

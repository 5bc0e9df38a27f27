"""The rule that selects among candidates.

Each is scored by its held-out gain less one standard error, since an estimate is least sure for the policies that
stray furthest from the log, and less what rests on situations or actions that are unlike anything logged. The
one-standard-error rule (Breiman and others, 1984) then takes the candidate of lowest
rank whose score is within a paired standard error of the best. For all but the simulator's policy, that margin is at
most the best's own error, and for a plan that leans to the logger it is just that. One that clearly loses to the logger
is passed over while any other gains over its error.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from math import inf

import numpy as np
from scipy.spatial.distance import squareform

from kinrl.arrays import Floats
from kinrl.intervals import Interval
from kinrl.learners.ranks import ANCHORED_PLAN, KEPT_GAIN, LEANING_PLAN, STEERING

_DRAWS = 200


@dataclass(frozen=True)
class HeldOutGain:
    gain: float
    error: float
    rank: float
    personal: bool = False
    """The policy has each task's own effects. They are already shrunk, so what a tree loses of them is no noise."""
    extrapolated: float = 0.0
    """How much of the gain rests on situations unlike any logged, where every estimator guesses."""

    @property
    def score(self) -> float:
        return self.gain - self.error - self.extrapolated


def one_standard_error(standings: Mapping[str, HeldOutGain], paired_error: Callable[[str, str], float]) -> str:
    hopeful = any(each.gain > each.error for each in standings.values())
    scores = {name: each.score for name, each in standings.items() if not (hopeful and each.gain + 2 * each.error < 0)}
    best = max(scores, key=scores.__getitem__)

    def ties(name: str) -> bool:
        rank, shortfall = standings[name].rank, scores[best] - scores[name]
        if rank in (ANCHORED_PLAN, LEANING_PLAN):
            # A freer plan exploits errors that its judges share, and no paired error shows those.
            return shortfall <= standings[best].error
        # A rival's own noise must not let it in, unless it was trained to keep to what the log shows.
        return shortfall <= min(paired_error(name, best), inf if rank == STEERING else standings[best].error)

    ranked = sorted(scores, key=lambda name: (standings[name].rank, -scores[name]))
    return next(name for name in ranked if name == best or ties(name))


def winners_curse(
    standings: Mapping[str, HeldOutGain], paired_error: Callable[[str, str], float], rng: np.random.Generator
) -> float:
    """What having won adds to the winner's gain, by a parametric bootstrap: its mean error where it wins again."""
    names, winner = [*standings], one_standard_error(standings, paired_error)
    errors = np.array([each.error for each in standings.values()])
    if not 0 < (unit := errors.max()) < inf:
        return 0.0
    apart = squareform([paired_error(*pair) for pair in combinations(names, 2)])
    variances, axes = np.linalg.eigh(((errors / unit) ** 2 + (errors[:, None] / unit) ** 2 - (apart / unit) ** 2) / 2)
    # Errors that allow for disagreement need not fit one covariance matrix exactly.
    root = axes * np.sqrt(variances.clip(min=0))
    root *= (errors / np.linalg.norm(root, axis=1).clip(min=1e-300))[:, None]
    draws = rng.standard_normal((_DRAWS, len(names))) @ root.T

    def wins(luck: Floats) -> bool:
        drawn = zip(standings.items(), luck, strict=True)
        moved = {name: replace(each, gain=each.gain + own) for (name, each), own in drawn}
        return one_standard_error(moved, paired_error) == winner

    # Each draw comes with its opposite, so a winner that always wins owes exactly nothing.
    won = [luck[names.index(winner)] for luck in (*draws, *-draws) if wins(luck)]
    return max(float(np.mean(won or [0])), 0)


def allowance(full: HeldOutGain) -> float:
    """What a tree may give up, by its teacher's own Q."""
    share = (1 - KEPT_GAIN) * full.gain
    return share / 2 if full.personal else max(share, full.error / 6)


def keeps_value(full: HeldOutGain, claimed_loss: float, loss: float, error: float) -> bool:
    """`claimed_loss` is by the teacher's Q, and `loss` and its `error` are from held-out episodes."""
    noise = 0 if full.personal else 2 * error
    return claimed_loss <= allowance(full) and loss <= max((1 - KEPT_GAIN) * full.gain, noise)


@dataclass(frozen=True)
class Contender:
    name: str
    gain: float
    """Over the logger, on held-out episodes. The winner's is flattered by having won."""
    error: float


@dataclass(frozen=True)
class Selection:
    winner: str
    contenders: tuple[Contender, ...]
    tree_loss: Interval | None = None
    """What a small tree gives up against the winner, on held-out episodes."""

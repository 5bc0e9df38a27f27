"""The one place that selects among candidates.

Each is scored by its held-out gain less one standard error, since an estimate is least sure for the policies that
stray furthest from the log, and less what rests on situations that a simulator finds unlike anything logged. The
one-standard-error rule (Breiman and others, 1984) then takes the candidate of lowest
rank whose score is within a paired standard error of the best.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

# Ranks. The logger's own choices come early, which is the prior that it knows something. Where actions steer, a
# simulator's policy comes before them, since it is trained to stay near the log and has each task's own numbers.
STEERING, LOGGER, PERSONAL, CONSTANT, DECONFOUNDED, CONTROLLER, MYOPIC, SIMULATED, FITTED_Q, OTHER = range(1, 11)

KEPT_GAIN = 0.98
"""A tree keeps the value if it keeps this share of the gain over the logger, or noise could explain the rest."""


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
    scores = {name: each.score for name, each in standings.items()}
    best = max(scores, key=scores.__getitem__)
    # A rival's own noise must not be what lets it tie.
    near = (
        name
        for name in sorted(scores, key=lambda name: (standings[name].rank, -scores[name]))
        if name == best or scores[name] >= scores[best] - min(paired_error(name, best), standings[best].error)
    )
    return next(near)


def allowance(full: HeldOutGain) -> float:
    """What a tree may give up, by its teacher's own Q."""
    share = (1 - KEPT_GAIN) * full.gain
    return share / 2 if full.personal else max(share, full.error / 6)


def keeps_value(full: HeldOutGain, claimed_loss: float, loss: float, error: float) -> bool:
    """`claimed_loss` is by the teacher's Q, and `loss` and its `error` are from held-out episodes."""
    noise = 0 if full.personal else 2 * error
    return loss < -error or (claimed_loss <= allowance(full) and loss <= max((1 - KEPT_GAIN) * full.gain, noise))

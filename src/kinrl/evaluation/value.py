"""A policy's value beside its logger's."""

from dataclasses import dataclass
from math import ceil
from typing import Any, Literal

from kinrl.intervals import Interval, Verdict

# To be found 4 times in 5, a gain must be this many times the half-width of its 95% interval.
_POWER = (1.96 + 0.84) / 1.96


@dataclass(frozen=True)
class Value:
    """Expected discounted reward over the first `horizon` steps, in the log's units."""

    policy: Interval
    logger: Interval
    gain: Interval
    horizon: int
    episodes: int
    effective_episodes: float
    basis: Literal["weights", "model"]
    per_decision: Interval
    """The mean gain from letting the policy make one decision while the logger makes all others."""
    lags: int
    importance: Interval
    self_normalized: Interval
    doubly_robust: Interval
    warnings: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
        return self.gain.verdict

    @property
    def more_episodes(self) -> int | None:
        """Roughly how many more would settle an unclear verdict, if the gain is as large as it now looks."""
        gain = self.gain
        if self.verdict != "unclear" or not gain.margin or not gain.estimate:
            return None
        return ceil(self.episodes * min((_POWER * gain.margin / gain.estimate) ** 2 - 1, 1e6))

    def to_json(self, *, estimators: bool = False) -> dict[str, Any]:
        result = {
            **{name: getattr(self, name).to_json() for name in ("policy", "logger", "gain")},
            "horizon": self.horizon,
            "effective_episodes": self.effective_episodes,
            "basis": self.basis,
            "verdict": self.verdict,
            "more_episodes": self.more_episodes,
            "per_decision": {
                "gain": self.per_decision.to_json(),
                "verdict": self.per_decision.verdict,
                "lags": self.lags,
            },
            "warnings": list(self.warnings),
        }
        if estimators:
            result["estimators"] = {
                name: getattr(self, name).to_json() for name in ("importance", "self_normalized", "doubly_robust")
            }
        return result

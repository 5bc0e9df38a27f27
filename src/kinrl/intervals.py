"""95% intervals."""

from dataclasses import asdict, astuple, dataclass, replace
from math import hypot, sqrt
from typing import Literal

from scipy.special import stdtrit

from kinrl.arrays import Floats

Verdict = Literal["better", "worse", "unclear"]
LEAST_CLUSTERS = 10
"""Fewer independent units give no interval."""


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% limits, which are None where the data cannot give them."""

    estimate: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def around(cls, estimate: float, error: float, freedom: float) -> "Interval":
        """Student's interval from a standard error with the given degrees of freedom."""
        margin = float(stdtrit(freedom, 0.975) * error)
        return cls(float(estimate), float(estimate - margin), float(estimate + margin))

    @classmethod
    def of_mean(cls, samples: Floats) -> "Interval":
        """The mean of independent samples."""
        count = len(samples)
        if count < 2:
            return cls(float(samples.mean()))
        return cls.around(float(samples.mean()), float(samples.std(ddof=1)) / sqrt(count), count - 1)

    @property
    def margin(self) -> float:
        """Half the width, or 0 where there are no limits."""
        return 0.0 if self.low is None or self.high is None else (self.high - self.low) / 2

    def moved_to(self, estimate: float, widened_by: float = 0.0) -> "Interval":
        """The same shape about another estimate, with an independent margin added in quadrature."""
        if self.low is None or self.high is None:
            return Interval(float(estimate))
        below, above = (hypot(limit - self.estimate, widened_by) for limit in (self.low, self.high))
        return Interval(float(estimate), float(estimate - below), float(estimate + above))

    def stretched(self, factor: float) -> "Interval":
        if self.low is None or self.high is None:
            return self
        return Interval(
            self.estimate, *(self.estimate + factor * (limit - self.estimate) for limit in (self.low, self.high))
        )

    def widened(self, margin: float) -> "Interval":
        """By an independent error that has this margin."""
        if self.low is None or self.high is None:
            return self
        below, above = (hypot(each - self.estimate, margin) for each in (self.low, self.high))
        return Interval(self.estimate, self.estimate - below, self.estimate + above)

    def extended(self, below: float, above: float) -> "Interval":
        """With room for a bias of up to so much either way."""
        if self.low is None or self.high is None:
            return self
        return Interval(self.estimate, float(self.low - below), float(self.high + above))

    def lowered(self, bias: float) -> "Interval":
        """Less a bias that is itself in doubt, so the upper limit stays."""
        return replace(self.extended(bias, 0), estimate=self.estimate - bias)

    def including(self, value: float) -> "Interval":
        if self.low is None or self.high is None:
            return self
        return Interval(self.estimate, min(self.low, value), max(self.high, value))

    def __add__(self, shift: float) -> "Interval":
        return Interval(*(None if each is None else float(each + shift) for each in astuple(self)))  # type: ignore[arg-type]

    def __mul__(self, factor: float) -> "Interval":
        own = -self if factor < 0 else self
        return Interval(*(None if each is None else float(each * abs(factor)) for each in astuple(own)))  # type: ignore[arg-type]

    def __neg__(self) -> "Interval":
        limits = () if self.low is None or self.high is None else (-self.high, -self.low)
        return Interval(-self.estimate, *limits)

    @property
    def verdict(self) -> Verdict:
        """Read as a gain: which side of zero the whole interval lies on."""
        if self.low is not None and self.low > 0:
            return "better"
        if self.high is not None and self.high < 0:
            return "worse"
        return "unclear"

    def to_json(self) -> dict[str, float | None]:
        return asdict(self)

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return f"{self.estimate:.4g} (no interval)"
        return f"{self.estimate:.4g} [{self.low:.4g}, {self.high:.4g}]"

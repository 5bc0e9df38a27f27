"""What the user asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isfinite
from numbers import Integral, Real
from typing import Any, Literal, get_args

from kinrl.errors import InputError

Method = Literal["auto", "mv", "vb", "tempered", "model", "fitted-q", "simulator"]
Sharing = Literal["auto", "gibbs", "gibbs-printed", "pool", "none"]
Summary = Literal["mean", "mode", "ensemble"]

MAX_NODES = MAX_LEAVES = 200
MAX_LAGS = 1000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `kinrl.fit`, which documents them."""

    discount: float = 0.95
    method: Method = "auto"
    sharing: Sharing = "auto"
    nodes: int | None = None
    leaves: int | None = None
    seed: int = 0
    horizon: int | None = None
    folds: int | None = None
    holdout: float | None = None
    lags: int = 0
    explore: float = 0.0
    observe_reward: bool = False
    observe_time: bool | None = None
    cost: Mapping[str, float] = field(default_factory=dict)
    max_rate: Mapping[str, float] = field(default_factory=dict)
    capacity: Mapping[str, int] = field(default_factory=dict)
    discount_per: str | None = None
    imitate: bool = True
    greedy: bool = True
    inner_iterations: int = 1
    vb_scale: float = 1.0
    concentration: float | None = None
    posterior: Summary = "mean"
    # These are code, so they are never saved.
    reward_model: Any = field(default=None, compare=False)
    logger_model: Any = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for name, choices in (("method", Method), ("sharing", Sharing), ("posterior", Summary)):
            if getattr(self, name) not in get_args(choices):
                raise InputError(
                    f"--{name} must be one of {', '.join(get_args(choices))}, not {getattr(self, name)!r}."
                )
        whole = {
            "nodes": (1, MAX_NODES), "leaves": (1, MAX_LEAVES), "seed": (0, 2**63), "horizon": (1, 10**9),
            "folds": (0, 20), "lags": (0, MAX_LAGS), "inner_iterations": (1, 1000),
        }  # fmt: skip
        real = {
            "discount": (0, 1), "holdout": (0.01, 0.9), "explore": (0, 1), "vb_scale": (1e-6, 1e9),
            "concentration": (1e-6, 1e9),
        }  # fmt: skip
        for ranges, kind in ((whole, Integral), (real, Real)):
            for name, (low, high) in ranges.items():
                value = getattr(self, name)
                if value is None and getattr(Settings, name) is None:
                    continue
                if not isinstance(value, kind) or not low <= value <= high:  # type: ignore[operator]
                    noun = "whole number" if kind is Integral else "number"
                    raise InputError(
                        f"--{name.replace('_', '-')} must be a {noun} from {low:g} to {high:g}, not {value!r}."
                    )
                object.__setattr__(self, name, int(value) if kind is Integral else float(value))  # type: ignore[call-overload]
        for name, method, noun in (("reward", "predict", "regressor"), ("logger", "predict_proba", "classifier")):
            model = getattr(self, f"{name}_model")
            if model is not None and (isinstance(model, type) or not hasattr(model, method)):
                raise InputError(f"{name}_model must be an instance of a scikit-learn {noun}, with a method {method}.")
        scoring = self.method in ("fitted-q", "simulator")
        if self.nodes and (self.leaves or scoring):
            other = "--leaves" if self.leaves else self.method
            raise InputError(f"--nodes asks for a controller, and {other} for another kind. Give one.")
        if self.uses_gibbs and scoring:
            raise InputError(
                f"--sharing gibbs groups tasks by their controllers, so it cannot serve --method {self.method}."
            )
        if self.method == "simulator" and self.sharing == "none":
            raise InputError("All tasks share the simulator, so --method simulator takes --sharing auto or pool.")
        if self.folds == 1:
            raise InputError("--folds must be 2 or more, or 0 for no value.")
        if not all(isinstance(price, Real) and isfinite(price) for price in self.cost.values()):
            raise InputError("Each --cost must be a finite number.")
        if not all(isinstance(rate, Real) and 0 <= float(rate) <= 1 for rate in self.max_rate.values()):
            raise InputError("Each --max-rate must be from 0 to 1.")
        object.__setattr__(self, "capacity", checked_capacity(self.capacity))
        for name in ("cost", "max_rate"):
            object.__setattr__(self, name, {str(label): float(value) for label, value in getattr(self, name).items()})

    @property
    def planning_discount(self) -> float:
        """Planning without an end needs a discount below 1."""
        return min(self.discount, 0.99)

    def fold_count(self, *, simulated: bool) -> int:
        """With two folds, the simulator that teaches one's policy can judge the other's."""
        return self.folds or (2 if simulated else 3)

    @property
    def is_capped(self) -> bool:
        return bool(self.max_rate or self.capacity)

    @property
    def uses_gibbs(self) -> bool:
        return self.sharing in ("gibbs", "gibbs-printed")

    @property
    def learns_from_every_row(self) -> bool:
        """The other methods take a sample of a very large log."""
        return self.method in ("mv", "vb")


@dataclass(frozen=True, kw_only=True)
class LearningSettings(Settings):
    """As learners get them: `discount` is for one row, and planning honours it where episodes end by themselves."""

    most_discount: float = 0.99

    @property
    def planning_discount(self) -> float:
        return min(self.discount, self.most_discount)


def checked_capacity(capacity: Mapping[str, float]) -> dict[str, int]:
    if not isinstance(capacity, Mapping) or not all(
        isinstance(count, Real) and 0 <= float(count) < 2**53 and not count % 1 for count in capacity.values()
    ):
        raise InputError("Each --capacity must be a whole number of 0 or more, as in call=70.")
    return {str(label): int(count) for label, count in capacity.items()}

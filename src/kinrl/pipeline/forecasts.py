"""The value where importance weights have died: running the policy in models fitted to held-out episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kinrl.arrays import Floats, Ints, normalized, numbered
from kinrl.caching import lazy
from kinrl.evaluation.critic import Critic, move_chances
from kinrl.evaluation.estimators import MANY_TASKS
from kinrl.evaluation.rollout import returns
from kinrl.evaluation.tabular import Tabular
from kinrl.intervals import Interval
from kinrl.learners.model import ModelData, Scheme
from kinrl.learners.rewards import standardized
from kinrl.learners.sizing import fit_several
from kinrl.logs.episodes import Episodes
from kinrl.pipeline.results import Choice
from kinrl.pipeline.splits import LONGEST_PIECE
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.model import Model
from kinrl.policies.protocol import Policy

_RESAMPLES = 4
_DISTRUST = 0.5
_RUN_STEPS, _MAX_STEPS = 10_000, 200


@dataclass(frozen=True, eq=False)
class Forecast:
    values: Floats
    """`[resamples]`: the policy's value in the model of each resample of the episodes."""
    logged: Floats
    """`[resamples]`: what the logger earned in each."""
    check: float
    """The policy's value by fitted Q evaluation, which does not share the models' biases."""

    def over_logger(self) -> "Forecast":
        return Forecast(self.values - self.logged, self.logged, self.check - self.logged.mean())

    def over(self, other: "Forecast") -> "Forecast":
        return Forecast(self.values - other.values, other.values, self.check - other.check)


class Forecaster:
    """One group's held-out episodes in one fold. Its models are fitted when first needed."""

    def __init__(
        self, episodes: Episodes, choice: Choice, discounts: Floats, returns: Floats | None, seed: int
    ) -> None:
        """`returns` are what the logger earned in each episode, or None if these are only blocks of time."""
        self.logged, self.choice, self.returns, self.seed = episodes, choice, returns, seed
        self.episodes, self.unit = standardized(episodes)
        # Past so many steps, a model has settled, and the later half of them stands for all the rest.
        self.discounts = discounts[:_MAX_STEPS].copy()
        self.discounts[_MAX_STEPS // 2 :] += discounts[_MAX_STEPS:].sum() / (_MAX_STEPS // 2)

    def forecast(self, policy: Policy) -> Forecast:
        episodes, discounts = self.episodes, self.discounts
        probabilities, firsts = policy.replay(episodes), episodes.observations[episodes.firsts]
        values = []
        for index, (resample, model) in enumerate(self._models):
            rng = np.random.default_rng([self.seed, index])
            if isinstance(model, Tabular):
                values.append(model.value(model.habits(episodes, probabilities), firsts, discounts))
            else:
                starts = rng.choice(
                    firsts, _RUN_STEPS // min(len(discounts), 50), p=normalized(resample.episode_weights)
                )
                values.append(returns(model, policy, starts, discounts, rng).mean())
        check = float(np.mean(values))
        if self.choice.model and not self.choice.tabular:
            chances = move_chances(episodes, probabilities)
            check = (
                Critic.fit(self.choice.model, episodes, chances, discounts)
                .guesses(episodes, chances)[1][episodes.firsts]
                .mean()
            )
        logged, removed = np.array([self._earned(resample) for resample, _ in self._models]).T
        return Forecast(self.unit * np.array(values) + removed, logged, float(self.unit * check + removed.mean()))

    def _earned(self, resample: Episodes) -> tuple[float, float]:
        """What the logger earned, and the part of it that standardising took out of any policy's rewards."""
        logged, weights, mass = self.logged, resample.row_weights, self.discounts.sum()
        removed = mass * np.average(logged.rewards - self.unit * resample.rewards, weights=weights)
        if self.returns is None:
            return mass * np.average(logged.rewards, weights=weights), removed
        return float(np.average(self.returns, weights=resample.weights)), removed

    @lazy
    def _models(self) -> list[tuple[Episodes, Model | Tabular]]:
        """Rubin's Bayesian bootstrap, of tasks where they are many."""
        rng, episodes = np.random.default_rng(self.seed), self.episodes
        units = numbered(episodes.tasks)
        units = units if units.max() + 1 >= MANY_TASKS else np.arange(len(episodes))
        scheme = Scheme.of(episodes)
        found: list[tuple[Episodes, Model | Tabular]] = []
        for _ in range(_RESAMPLES):
            weights = rng.exponential(size=units.max() + 1)[units]
            resample = replace(episodes, weights=weights / weights.mean())
            if self.choice.tabular:
                found.append((resample, Tabular.of(resample, Alphabet.seen_in(episodes))))
            else:
                data = ModelData(resample.chopped(LONGEST_PIECE), scheme)
                found.append((resample, data.model(fit_several(data, self.choice.states, 1, rng)[0])))
        return found


def pooled(forecasts: Sequence[Forecast], shares: Floats, folds: Ints) -> Interval:
    """The weighted mean of `values`, widened by how far resamples, folds and the two kinds of estimate disagree."""
    shares = shares / shares.sum()
    values = np.array([forecast.values for forecast in forecasts])
    means, checks = values.mean(axis=1), np.array([forecast.check for forecast in forecasts])
    resampling = shares**2 @ values.var(axis=1, ddof=1) * (1 + 1 / _RESAMPLES)
    folds = numbered(folds)
    by_fold = np.bincount(folds, shares * means) / np.bincount(folds, shares)
    between = by_fold.var(ddof=1) / len(by_fold) if len(by_fold) > 1 else 0.0
    error = np.sqrt(max(resampling, between) + (_DISTRUST * shares @ (means - checks)) ** 2)
    return Interval.around(shares @ means, error, len(by_fold) * (_RESAMPLES - 1))

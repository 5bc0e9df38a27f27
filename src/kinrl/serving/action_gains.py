"""The expected gain of each action over no treatment, or else over the logger."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kinrl.arrays import Floats, normalized
from kinrl.learners.fitted_q.learner import plain_q
from kinrl.learners.protocol import Training
from kinrl.learners.shape import LogShape
from kinrl.logs.episodes import Episodes
from kinrl.logs.log import Log
from kinrl.logs.splits import manageable_pieces, piecewise
from kinrl.pipeline.results import Result
from kinrl.policies.scoring import ScoringPolicy
from kinrl.policies.tasks import Choice
from kinrl.preprocessing.estimands import estimand_of
from kinrl.serving.outlook import Outlook


class ActionGains:
    """From the policy's own Q. A controller has none, so one is then fitted to its group's saved episodes, once."""

    def __init__(self, result: Result, saved: Callable[[], Log]) -> None:
        self._result, self._saved = result, saved
        self._stand_ins: dict[Choice, Result] = {}
        self._training: tuple[Log, LogShape] | None = None

    def of(self, log: Log, outlook: Outlook) -> Floats:
        """`[rows, actions]`, in the log's units and net of costs; NaN for an action that the fit never saw."""
        trained, episodes = self._result.trained, log.episodes
        groups = self._result.groups_of(log.task_names)[episodes.tasks]
        gains = np.zeros((episodes.rows, episodes.action_count))
        gains[:, len(self._result.codebook.actions) :] = np.nan
        users: dict[Choice, list[int]] = {}
        for group in np.unique(groups).tolist():
            if group >= 0 or outlook.groups is None:
                users.setdefault(self._source(group), []).append(group)
        for choice, own in users.items():
            self._add(gains, choice, log, np.flatnonzero(np.isin(groups, own)), outlook, None)
        if outlook.groups is not None and (groups < 0).any():
            for group in range(len(trained.choices)):
                self._add(gains, self._source(group), log, np.flatnonzero(groups < 0), outlook, group)
        gains[~episodes.available] = 0
        return gains

    def _source(self, group: int) -> Choice:
        trained = self._result.trained
        return trained.pool if trained.choice(group).pooled or len(trained.choices) == 1 else trained.choice(group)

    def _add(
        self, gains: Floats, choice: Choice, log: Log, chosen: np.ndarray, outlook: Outlook, group: int | None
    ) -> None:
        """For the chosen episodes; weighted by the probability of the `group`, if their own is not known."""
        own = choice.q is not None and bool(choice.q.unit)
        result = self._result if own else self._stand_in(choice)
        q, by_task = choice.q if own else result.trained.pool.q, result.traits_for(log)
        assert q is not None
        everything = len(chosen) == len(log.episodes)
        episodes, rows = log.episodes if everything else log.episodes.select(chosen), log.episodes.rows_of(chosen)
        for part, span in episodes.stretches():
            traits = None if by_task is None else part.per_row(by_task[part.tasks])
            traits = outlook.traits[rows[span]] if own and outlook.traits is not None else traits
            found = _gains(q, part, traits, log.has_default_action)
            if group is not None and outlook.groups is not None:
                found *= outlook.groups[rows[span], group, None]
            gains[rows[span], : q.action_count] += found

    def _stand_in(self, choice: Choice) -> Result:
        if choice not in self._stand_ins:
            result, rng = self._result, np.random.default_rng(self._result.settings.seed)
            settings = replace(result.settings, method="fitted-q", sharing="pool", nodes=None, leaves=None, max_rate={})
            if self._training is None:
                log = estimand_of(self._saved(), settings, np.random.default_rng(settings.seed)).log
                self._training = log, LogShape.of(log)
            log, shape = self._training
            chosen = np.arange(len(log.episodes))
            if choice is not result.trained.pool:
                groups = [group for group, each in enumerate(result.trained.choices) if each is choice]
                chosen = chosen[np.isin(result.trained.groups_of(log.episodes.tasks), groups)]
            log = piecewise(log, *manageable_pieces(log.episodes, chosen, rng))
            # Boosted trees shrink a small group's effects nearly to nothing, so one step is left to the ridge.
            policies = plain_q(Training(log, settings, shape, rng), trees=shape.steps > 1)
            self._stand_ins[choice] = replace(result, trained=policies)
        return self._stand_ins[choice]


def _gains(q: ScoringPolicy, episodes: Episodes, traits: Floats | None, has_default: bool) -> Floats:
    features = q.features_of(episodes, traits)
    values = q.unit * q.scores(features)
    if has_default and episodes.default_action < q.action_count:
        return values - values[:, [episodes.default_action]]
    # A trace of every open action serves a row in which all that the logger favoured are closed.
    behaviour_policy = (q.behaviour_policy.scores(features) if q.behaviour_policy else 0) + 1e-9
    behaviour_policy = normalized(behaviour_policy * episodes.open_actions[:, : q.action_count])
    return values - (behaviour_policy * values).sum(axis=1, keepdims=True)

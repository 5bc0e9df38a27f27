"""A log as rows of features, for the learners that regress on them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kinrl.arrays import Bools, Floats, Ints
from kinrl.caching import lazy
from kinrl.features.catalogue import history_of, is_staged
from kinrl.features.history import NUMBER, History, HistoryFeature, inputs_of
from kinrl.features.task_means import means_tell_fate
from kinrl.learners.shape import LogShape
from kinrl.learners.traits import TraitTable
from kinrl.logs.episodes import Episodes
from kinrl.logs.log import Log
from kinrl.models.behaviour_policy import behaviour_policy_of
from kinrl.models.boosting import relevance
from kinrl.models.returns import returns_ahead
from kinrl.models.safeguards import safeguards_of
from kinrl.policies.forests import Forest
from kinrl.policies.scoring import Scorer, ScoringPolicy
from kinrl.settings import Settings

MAX_ROWS = 100_000
"""A regression takes a sample of more. Each task's own numbers still come from all its rows."""
_SCREENING_ROWS = 20_000
_COLUMNS_WITH_MEMORY, _COLUMNS_WITHOUT = 12, 80


class FeatureRows:
    def __init__(self, log: Log, settings: Settings, shape: LogShape, rng: np.random.Generator) -> None:
        self.settings, self.shape, self.rng, self.whole = settings, shape, rng, log
        everything = log.episodes
        self.tasks = np.unique(everything.tasks)
        self.chosen = everything.some_of(np.arange(len(everything)), MAX_ROWS, rng)
        self.log = log if len(self.chosen) == len(everything) else log.select(self.chosen)
        episodes = self.episodes = self.log.episodes
        self.actions, self.rewards, self.propensities = episodes.actions, episodes.rewards, episodes.known_propensities

        columns = self._screened()
        personal = settings.sharing == "auto" and not means_tell_fate(everything)
        practices = shape.local_actions if settings.sharing != "pool" else ()
        self.table = TraitTable(log, columns if personal and shape.steered else None, practices)
        self.traits = self.table.traits
        others = [HistoryFeature(trait.name, place) for place, trait in enumerate(self.traits.traits)]
        self.history = history_of(episodes, log.codebook, others, columns=columns)
        if shape.follows_luck:
            # How long the logger has kept to an action tells of its luck, as a policy's own habit would not.
            past = [each.input == self.history.columns and each.summary != "latest" for each in self.history.features]
            self.history = self.history.keeping(np.flatnonzero(np.logical_not(past)))
        self.features = self.features_of(self.chosen)

    @property
    def names(self) -> list[str]:
        return self.history.names

    @property
    def following(self) -> Ints:
        """`[rows]`: the next row of the episode, or -1."""
        following = np.arange(1, self.episodes.rows + 1)
        following[self.episodes.lasts] = -1
        return following

    def features_of(self, chosen: Ints) -> Floats:
        """For some episodes of the whole log, each with its task's means from other rows."""
        episodes = self.whole.episodes.select(chosen)
        traits = self.table.by_row(self.whole.episodes.rows_of(chosen), episodes.per_row(episodes.tasks))
        return self.history.values(episodes.offsets, inputs_of(episodes, traits))

    def is_final(self, episodes: Episodes) -> Bools:
        """`[rows]`: nothing that counts comes after it."""
        at_horizon = (episodes.steps == self.shape.steps - 1) & is_staged(self.shape.steps)
        return episodes.endings | episodes.settlements | at_horizon

    @lazy
    def behaviour_policy(self) -> Forest:
        free, episodes = self.episodes.available, self.episodes
        if not free.any():
            return Forest.constant(np.eye(episodes.action_count)[episodes.default_action])
        tree = behaviour_policy_of(
            self.features[free], self.actions[free], episodes.action_count, blind=self.shape.blind, rng=self.rng
        )
        for each in safeguards_of(self.whole.episodes, self.history, self.shape.corrected):
            tree = each.put_before(tree, np.eye(episodes.action_count)[each.action])
        return tree

    def policy(self, scorers: Sequence[Scorer], unit: float) -> ScoringPolicy:
        episodes = self.episodes
        return ScoringPolicy(
            self.history,
            tuple(scorers),
            self.traits.values,
            episodes.action_count,
            episodes.default_action,
            unit,
            self.behaviour_policy,
        )

    def _screened(self) -> list[int]:
        """Of many columns, those that rough trees find the most use for. A column that may be pure noise comes last,
        since the trees see no use for one that matters only some steps later."""
        codebook, most = self.log.codebook, _COLUMNS_WITH_MEMORY if self.shape.steps > 1 else _COLUMNS_WITHOUT
        places = [*codebook.places.values()]
        if len(places) > most:
            episodes = self.episodes.sample(_SCREENING_ROWS, self.rng)
            history = history_of(episodes, codebook, columns=places, memory=False)
            if self.shape.steps > 1:
                history = _with_trends(history)
            features = history.values(episodes.offsets, inputs_of(episodes))
            shares = relevance_of(features, episodes, self.settings.planning_discount, self.rng)
            by_column = np.bincount([each.input for each in history.features], shares, len(codebook.columns))
            places = sorted(places, key=lambda place: (place not in self.shape.informative, -by_column[place]))[:most]
        return [*places, *(place for place, column in enumerate(codebook.columns) if column.source != "table")]


def relevance_of(features: Floats, episodes: Episodes, discount: float, rng: np.random.Generator) -> Floats:
    """`[features]`: their shares of the gain in rough trees for the reward, and for the next few rewards."""
    targets = [
        episodes.rewards,
        *([returns_ahead(episodes, discount)] if episodes.longest > 1 and discount else []),
    ]
    return relevance(features, episodes.moves, targets, rng)


def _with_trends(history: History) -> History:
    """A column may matter only through its change, as a position does."""
    changes = (replace(each, summary="change", fill=0.0) for each in history.features if each.code == NUMBER)
    return History((*history.features, *changes), history.columns)

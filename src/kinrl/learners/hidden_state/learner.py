"""The learners that plan in a hidden-state model. They see each number as one of a few bins."""

from collections.abc import Iterator

import numpy as np

from kinrl.learners import selection
from kinrl.learners.hidden_state.candidates import Candidates, Recipe
from kinrl.learners.hidden_state.training import train
from kinrl.learners.protocol import Candidate, Training
from kinrl.learners.shape import LogShape
from kinrl.logs.splits import in_pieces
from kinrl.models.chain import EmissionLayout, ModelData
from kinrl.models.rewards import standardized
from kinrl.models.steering import without_noise
from kinrl.policies.tasks import GroupPolicy, TaskPolicies
from kinrl.settings import Settings

_MOST_LABEL_COLUMNS, _MOST_BINNED_COLUMNS = 12, 4
_BINNED_STATES, _BINNED_ROWS = 16, 30_000


class HiddenState:
    follows_precedent = True

    def suits(self, shape: LogShape, settings: Settings) -> bool:
        if settings.uses_gibbs:
            return False
        if settings.method != "auto" or settings.nodes:
            return settings.method in ("auto", "model", "tempered")
        if (shape.crowded and shape.steps > 1) or shape.scored or settings.capacity:
            return False
        if not shape.columns:
            return True
        return not shape.numbers and (shape.columns == 1 if shape.steps == 1 else shape.labels <= _MOST_LABEL_COLUMNS)

    def candidates(self, training: Training) -> Iterator[Candidate]:
        shape = training.shape
        # Where actions steer nothing it plans by a table of whole combinations, which only one column keeps small.
        at_home = (shape.steered is not False or shape.columns <= 1) and not (shape.amounts or shape.confounded)
        precedent = training.precedent.get("hidden-state")
        policies = train(training, precedent=precedent.policies if precedent else None)
        yield Candidate("hidden-state", policies, selection.CONTROLLER if at_home else selection.OTHER)


class BinnedHiddenState:
    """One model for all tasks, of one size, in case a few bins of a few numbers tell of a state that features miss."""

    def suits(self, shape: LogShape, settings: Settings) -> bool:
        plain = (
            settings.method == "auto"
            and settings.sharing in ("auto", "pool")
            and not (settings.nodes or settings.is_capped or shape.crowded or shape.scored)
        )
        return plain and bool(shape.steered and shape.numbers) and shape.numbers + shape.labels <= _MOST_BINNED_COLUMNS

    def candidates(self, training: Training) -> Iterator[Candidate]:
        rng, logged = training.rng, training.log.episodes
        episodes = standardized(without_noise(in_pieces(logged, 8).sample(_BINNED_ROWS, rng)))[0]
        data = ModelData(episodes, EmissionLayout.of(episodes, with_logger=False))
        made = Candidates(data, [data.fit(_BINNED_STATES, rng)], training.settings.planning_discount, 1, rng)
        choice = GroupPolicy(made[Recipe("model")], "model")
        yield Candidate("hidden-state", TaskPolicies.shared(np.unique(logged.tasks), choice), selection.OTHER + 1)

"""The learner that plans in a hidden-state model. It sees each number as one of a few bins."""

from collections.abc import Iterator
from dataclasses import replace

from kinrl.learners import ranks
from kinrl.learners.hidden_state.offers import offers
from kinrl.learners.hidden_state.training import Trainer
from kinrl.learners.protocol import Candidate, Training
from kinrl.learners.shape import LogShape
from kinrl.settings import Settings

_MOST_LABEL_COLUMNS, _LEAST_HORIZON = 12, 20


class HiddenState:
    def suits(self, shape: LogShape, settings: Settings) -> bool:
        if settings.uses_gibbs:
            return False
        if settings.method != "auto" or settings.nodes:
            return settings.method in ("auto", "model", "tempered")
        # A controller keeps no safeguards, and takes an amount past the logged ones for no news.
        unmodelled = shape.scored or shape.follows_luck or shape.timing.wearing or shape.regulated
        if (shape.crowded and shape.steps > 1) or unmodelled or settings.capacity:
            return False
        if not shape.columns:
            return True
        return not shape.numbers and (shape.columns == 1 if shape.steps == 1 else shape.labels <= _MOST_LABEL_COLUMNS)

    def candidates(self, training: Training) -> Iterator[Candidate]:
        shape, settings = training.shape, training.settings
        if settings.discount == 1 and not training.log.episodes.ended.any():
            # A model that never ends would be planned in for hundreds of steps more than any episode has.
            discount = min(settings.planning_discount, 1 - 1 / max(2 * shape.steps, _LEAST_HORIZON))
            training = replace(training, settings=replace(settings, discount=discount))
        # Where actions steer nothing it plans by a table of whole combinations, which only one column keeps small.
        at_home = (shape.steered is not False or shape.columns <= 1) and not (
            shape.amounts or shape.confounded or shape.timing.settles
        )
        trainer = Trainer(training)
        for each in offers(trainer, trainer.partition()):
            yield each if at_home else replace(each, rank=ranks.OTHER + each.rank)

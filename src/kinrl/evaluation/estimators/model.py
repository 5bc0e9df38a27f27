"""Running the policy in a hidden-state model of the held-out episodes, or in their counts by observation."""

from weakref import WeakKeyDictionary

import numpy as np

from kinrl.arrays import Floats
from kinrl.evaluation.estimators.marginalized import part_scores
from kinrl.evaluation.estimators.protocol import Basis, by_parts
from kinrl.evaluation.folds import Part
from kinrl.evaluation.inference import Scores
from kinrl.evaluation.replay import PartReplay, Replay
from kinrl.logs.splits import LONGEST_PIECE
from kinrl.models.chain import EmissionLayout, ModelData
from kinrl.models.rewards import standardized
from kinrl.models.rollout import returns, runs_for
from kinrl.models.tabular import Tabular
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.model import Model
from kinrl.policies.protocol import Policy

_RUN_STEPS = 20_000


class ModelBased:
    name = "model"
    basis: Basis | None = "model"

    def __init__(self) -> None:
        self._worlds: WeakKeyDictionary[Part, _World] = WeakKeyDictionary()

    def scores(self, replay: Replay) -> Scores | None:
        if any(
            each.part.group.model is None or not each.target.stepwise(each.part.group.tasks) for each in replay.parts
        ):
            return None
        return by_parts(replay, self.name, self._scores)

    def _scores(self, replay: PartReplay) -> Scores:
        part, policy = replay.part, replay.target.stepwise(replay.part.group.tasks)
        assert policy is not None
        if part not in self._worlds:
            self._worlds[part] = _World(part)
        # To first order, every efficient estimator has the same sampling error.
        return part_scores(replay).moved_to(self._worlds[part].value(policy, part.question.modelled))


class _World:
    """A model of the kind and size that the group's own was, which answers in the log's units."""

    def __init__(self, part: Part) -> None:
        self.logged, self.seed = part.held_episodes, part.seed
        self.model: Model | Tabular
        episodes, self.unit = standardized(self.logged)
        self.level = float(np.mean(self.logged.rewards - self.unit * episodes.rewards))
        if part.group.model and part.by_beliefs:
            data = ModelData(episodes.chopped(LONGEST_PIECE), EmissionLayout.of(episodes))
            self.model = data.model(data.fit(part.group.model.states, np.random.default_rng(part.seed)))
        else:
            self.model = Tabular.of(episodes, Alphabet.seen_in(episodes))

    def value(self, policy: Policy, discounts: Floats) -> float:
        logged, model, rng = self.logged, self.model, np.random.default_rng(self.seed)
        firsts = logged.observations[logged.firsts]
        if isinstance(model, Tabular):
            value = model.value(model.habits(logged, policy.replay(logged)), firsts, discounts)
        else:
            runs = runs_for(logged.rows, min(len(discounts), 50), _RUN_STEPS)
            value = returns(model, policy, rng.choice(firsts, runs), discounts, rng).mean()
        return float(self.unit * value + self.level * discounts.sum())

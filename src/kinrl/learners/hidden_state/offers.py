"""The candidates that planning offers. The selector chooses among them, as among any learner's."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kinrl.learners import ranks
from kinrl.learners.hidden_state.candidates import Recipe
from kinrl.learners.hidden_state.training import Trainer
from kinrl.learners.protocol import Candidate
from kinrl.policies.partition import Partition
from kinrl.policies.tasks import TaskPolicies

PLAN, POOLED = "hidden-state", "hidden-state-pooled"
_POWERS = (0.3, 0.0, 0.6)


def offers(trainer: Trainer, partition: Partition) -> Iterator[Candidate]:
    recipes = _recipes(trainer)
    found = dict(zip(recipes, trainer.planned(partition, [each for each, _ in recipes.values()]), strict=True))
    # A table takes no bonus. Were only the folds' groups tables, they would vouch for a blend that none of them made.
    blends = not _mostly_tables(next(iter(found.values())))
    for name, (_, rank) in recipes.items():
        if name == PLAN or blends:
            yield trainer.candidate(name, found[name], rank)
    if trainer.settings.sharing == "auto" and not trainer.pools:
        name = min(recipes, key=lambda each: recipes[each][1])
        pool = replace(found[name].pool, pooled=True)
        policies = trainer.gathered(partition, (pool,) * partition.count, pool) if partition.count > 1 else found[name]
        yield trainer.candidate(POOLED, policies, ranks.OTHER)


def _mostly_tables(policies: TaskPolicies) -> bool:
    tabular = np.array([bool(each.planning and each.planning.tabular) for each in policies.choices])
    return bool(tabular[policies.partition.labels].mean() > 0.5)


def _recipes(trainer: Trainer) -> dict[str, tuple[Recipe, float]]:
    """By name, each with its rank. Where the logger seems skilled, a tie goes to the plan that keeps nearest it."""
    method, informed = trainer.settings.method, trainer.shared.layout.with_logger
    if method == "tempered":
        return {
            f"tempered-{power:g}": (Recipe("tempered", power), ranks.CONTROLLER + place)
            for place, power in enumerate(_POWERS)
        }
    recipes: dict[str, tuple[Recipe, float]] = {PLAN: (Recipe("model"), ranks.CONTROLLER)}
    behind = 0 if trainer.shared.skilled else ranks.OTHER
    if informed:
        recipes["hidden-state-leaning"] = Recipe("model", 0.3), behind + ranks.LEANING_PLAN
        recipes["hidden-state-anchored"] = Recipe("model", 1.0), behind + ranks.ANCHORED_PLAN
    if informed and method == "auto":
        recipes["hidden-state-cloned"] = Recipe("cloned"), behind + ranks.CLONED_CONTROLLER
    if method == "auto" and not trainer.training.shape.steered:
        recipes["hidden-state-constant"] = Recipe("constant"), ranks.CONSTANT
    return recipes

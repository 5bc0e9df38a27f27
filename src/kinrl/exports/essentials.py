"""The part of a fit that decides its actions, which is all that an export holds."""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.errors import InputError
from kinrl.features.history import History
from kinrl.pipeline.results import Result
from kinrl.policies.belief import BeliefPolicy
from kinrl.policies.finite_state import FiniteStateController
from kinrl.policies.forests import Forest
from kinrl.policies.mixtures import Ensemble, core_of, with_core
from kinrl.policies.protocol import FittedPolicy
from kinrl.policies.scoring import AtStep, Scorer, ScoringPolicy
from kinrl.policies.smooth import Smooth
from kinrl.policies.traits import Trait


@dataclass(frozen=True, eq=False)
class Essentials:
    result: Result
    policies: tuple[FittedPolicy, ...]
    """As delivered, for each group and last for all tasks together. They read only the `kept` traits."""
    kept: Ints
    """The traits that something reads."""
    teacher: ScoringPolicy | None
    """The model of Q, where a new task is placed by its residuals."""

    @classmethod
    def of(cls, result: Result) -> "Essentials":
        delivered = [*map(result.policy_of, [*range(len(result.groups)), -1])]
        teacher = _teacher(result)
        policies = [_pruned(policy, whole=teacher is not None) for policy in delivered]
        teacher = teacher and teacher.trimmed()
        kept = np.array(sorted({trait for each in (*policies, teacher) if each for trait in each.traits_read}), int)
        policies = [
            with_core(each, _reading(core, kept)) if isinstance(core := core_of(each), ScoringPolicy) else each
            for each in policies
        ]
        return cls(result, tuple(policies), kept, teacher and _reading(teacher, kept))

    @property
    def traits(self) -> tuple[Trait, ...]:
        """Empty also where each policy holds its own."""
        known = self.result.trained.traits
        return tuple(known.traits[place] for place in self.kept) if known else ()

    @property
    def trait_values(self) -> Floats:
        """`[tasks + 1, traits]`."""
        known = self.result.trained.traits
        return known.values[:, self.kept] if known else np.zeros((len(self.result.task_names) + 1, 0))

    @property
    def traits_read(self) -> list[int]:
        """Of the kept traits, those that a known task's policy reads."""
        return sorted({trait for each in self.policies for trait in each.traits_read})

    def pseudonym(self, task: str) -> str:
        """Anyone who can guess a name can check the guess, but no name can be read off."""
        return sha256((self.salt + task).encode(errors="replace")).hexdigest()[:24]

    @cached_property
    def salt(self) -> str:
        return sha256(f"salt {self.result.identity} {self.result.facts.fingerprint}".encode()).hexdigest()[:24]

    @property
    def columns(self) -> list[int]:
        """The observation columns that an agent has to read."""
        if self.result.trained.profiles:
            return [*range(len(self.result.codebook.columns))]
        readers = [*self.policies, *([self.teacher] if self.teacher else [])]
        signals = {trait.signal.input for trait in self.traits if trait.signal}
        signals |= {
            self.result.codebook.places[each.name]
            for limit in self.result.codebook.limits
            for each in limit
            if each.lever is None
        }
        return sorted(signals.union(*(each.columns_read(len(self.result.codebook.columns)) for each in readers)))


def _teacher(result: Result) -> ScoringPolicy | None:
    """Residuals matter only if they can tell groups of effects apart, and the policy reads an effect."""
    traits, pool = result.trained.traits, result.trained.pool
    policy = core_of(pool.policy)
    if result.trained.profiles or not (traits and traits.effects and isinstance(policy, ScoringPolicy)):
        return None
    q, reads_effects = pool.q or policy, any(traits.traits[place].kind == "effect" for place in policy.traits_read)
    return q if q.random_effects and reads_effects and len(traits.effects.population.means) > 1 else None


def _pruned(policy: FittedPolicy, *, whole: bool) -> FittedPolicy:
    """Unless the scores must stay `whole`, what adds the same to every action goes."""
    core = core_of(policy)
    if isinstance(core, FiniteStateController | Ensemble | BeliefPolicy):
        return policy
    if not isinstance(core, ScoringPolicy) or not all(map(_is_data, core.scorers)):
        raise InputError("This policy runs your own code, which cannot be exported. Fit with one of kinrl's methods.")
    if not whole:
        behaviour_policy = (
            None if core.behaviour_policy is None or core.behaviour_policy.values.all() else core.behaviour_policy
        )
        core = replace(core, scorers=tuple(map(_without_baseline, core.scorers)), behaviour_policy=behaviour_policy)
    return with_core(policy, core.trimmed())


def _is_data(scorer: Scorer) -> bool:
    return all(map(_is_data, scorer.stages)) if isinstance(scorer, AtStep) else isinstance(scorer, Forest | Smooth)


def _without_baseline(scorer: Scorer) -> Scorer:
    if isinstance(scorer, AtStep):
        return replace(scorer, stages=tuple(map(_without_baseline, scorer.stages)))
    if not isinstance(scorer, Forest):
        return scorer
    trees = [tree for tree in trees_of(scorer) if np.ptp(tree.values, axis=1).any()]
    return Forest.joined(trees) if trees else Forest.constant(np.zeros(scorer.values.shape[1]))


def trees_of(forest: Forest) -> list[Forest]:
    """Each tree by itself."""
    trees, children = [], forest.children.tolist()
    for root in forest.roots.tolist():
        reached, waiting = set(), [root]
        while waiting:
            if (node := waiting.pop()) not in reached:
                reached.add(node)
                waiting += children[node] if node >= 0 else []
        nodes = np.array(sorted(reached))
        splits, leaves = nodes[nodes >= 0], ~nodes[nodes < 0][::-1]
        links = nodes.searchsorted(np.append(root, forest.children[splits])) - len(leaves)
        trees.append(
            Forest(
                links[:1],
                forest.splits[splits],
                forest.thresholds[splits],
                links[1:].reshape(-1, 2),
                forest.values[leaves],
            )
        )
    return trees


def _reading(policy: ScoringPolicy, kept: Ints) -> ScoringPolicy:
    """The same policy, where only these traits are given."""
    first = policy.history.columns + 2
    features = tuple(
        each if each.input < first else replace(each, input=first + int(kept.searchsorted(each.input - first)))
        for each in policy.history.features
    )
    traits = policy.traits[-1:, kept[kept < policy.traits.shape[1]]]
    return replace(policy, history=History(features, policy.history.columns), traits=traits)

"""From any policy to a small decision tree over named features, and which columns sway it."""

from dataclasses import dataclass, replace

import numpy as np

from kinrl.arrays import Floats, Ints, means_by
from kinrl.features.catalogue import history_of
from kinrl.features.history import inputs_of
from kinrl.learners.dagger import tree_in
from kinrl.learners.distiller import Distiller
from kinrl.learners.ranks import KEPT_GAIN
from kinrl.learners.shape import LogShape
from kinrl.logs.episodes import Episodes
from kinrl.logs.log import Log
from kinrl.models.behaviour import visit_weights
from kinrl.models.safeguards import safeguards_of
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.mixtures import core_of
from kinrl.policies.scoring import ScoringPolicy
from kinrl.policies.tasks import Choice, Explanation, TaskPolicies
from kinrl.simulator.world import Simulator

SIZES = [1, 2, 3, 4, 6, 8, 12]
_ROWS, _SHUFFLED_ROWS, _LONGEST = 8000, 1500, 2000
_SHORTEST = 100
"""Long records are cut into pieces of at least this many rows, so that a sample meets many tasks."""
_WINDOW, _AS_LOGGED = 3, 0.3
"""Rows are weighted by how often the policy would meet them, mixed with this share of the log as it is."""
_NOTICEABLE = 0.01


@dataclass(frozen=True, eq=False)
class Distilled:
    policies: TaskPolicies
    """The trees, or the very policies given if they are not of a kind to distil."""
    shown: TaskPolicies
    """The policies given, with the trees beside them."""
    loss: float
    """At each decision, by the teacher's own Q or simulator, in the log's units. Infinite if that cannot be told."""
    leaves: int = 1
    """Of the largest tree."""

    @property
    def is_tree(self) -> bool:
        return self.policies is not self.shown


def distilled(
    policies: TaskPolicies,
    log: Log,
    shape: LogShape,
    leaves: int | None,
    slack: float,
    rng: np.random.Generator,
    simulated: tuple[Simulator, Floats] | None = None,
    least: int = 1,
) -> Distilled:
    """Without `leaves`, a tree is the smallest from `least` up that loses at most `slack` a decision, or the largest.

    A policy that was trained in a simulator is distilled there, given the weight of each step. Logged rows cannot show
    where a tree's mistakes lead (Ross and Bagnell, 2010), so in a world that drifts any other must be a near copy.
    """
    if not leaves and not all(each.q for each in (policies.pool, *policies.choices)):
        return Distilled(policies, policies, 0.0)
    longest = _LONGEST if len(policies.tasks) == 1 or log.episodes.timing.counts_steps else _SHORTEST
    pieces, losses, trees = log.episodes.chopped(longest), [], {}
    sizes = [leaves] if leaves else [size for size in SIZES if size >= least]

    def distil(choice: Choice, tasks: Ints) -> Choice:
        if simulated:
            tree, loss = tree_in(*simulated, policies, log, sizes, slack, rng)
        else:
            tree, loss = _tree(choice, _evenly(pieces, tasks, rng), log, shape, sizes, slack)
        losses.append(loss)
        trees[choice] = tree
        if tree.leaves == 1 and not leaves:
            values = tree.tree.values[0]
            always = DeterministicController.always(int(values.argmax()), len(values), len(log.codebook.columns))
            return replace(
                choice, policy=replace(always, ranking=values[None]), method="constant", setting=int(values.argmax())
            )
        return replace(choice, policy=tree)

    small = policies.changed(distil)
    reads_traits = any(
        each.input > tree.history.columns + 1 for tree in trees.values() for each in tree.history.features
    )
    if len(trees) == 1 and not reads_traits:
        small = TaskPolicies.shared(small.tasks, small.pool, small.traits)
    shown = policies.changed(lambda choice, _: replace(choice, explanation=Explanation(trees[choice])))
    return Distilled(small, shown, float(np.mean(losses)), max(tree.leaves or 1 for tree in trees.values()))


def with_relevance(policies: TaskPolicies, log: Log, rng: np.random.Generator) -> TaskPolicies:
    """Permutation importance, for a policy that all tasks share."""
    choice = policies.pool
    policy = core_of(choice.policy)
    if not isinstance(policy, ScoringPolicy) or any(each is not choice for each in policies.choices):
        return policies
    episodes = log.episodes.chopped(_LONGEST).sample(_SHUFFLED_ROWS, rng)
    features = policy.memories(episodes)[:, : len(policy.history)]

    def chosen(features: Floats) -> Ints:
        return policy.preferences(policy.with_states(features, episodes.offsets)).argmax(axis=1)

    names = [*(column.name for column in log.codebook.columns), "past actions", "the step"]
    names += [trait.column or trait.name for trait in policies.traits.traits] if policies.traits else []
    sources = [[names[place] for place in each.inputs] for each in policy.history.features]
    usual, shuffled, changed = chosen(features), rng.permutation(features), {}
    for name in dict.fromkeys(name for own in sources for name in own):
        changed[name] = float((chosen(np.where([name in own for own in sources], shuffled, features)) != usual).mean())
    relevance = tuple(
        sorted(((name, share) for name, share in changed.items() if share >= _NOTICEABLE), key=lambda each: -each[1])
    )
    return policies.changed(lambda own, _: replace(own, explanation=Explanation(own.explanation.tree, relevance)))


def _evenly(pieces: Episodes, tasks: Ints, rng: np.random.Generator) -> Episodes:
    """A sample that takes the same share of every task."""
    order = rng.permutation(np.flatnonzero(np.isin(pieces.tasks, tasks)))
    order = order[np.argsort(pieces.tasks[order], kind="stable")]
    own = pieces.tasks[order]
    turns = (np.arange(len(own)) - own.searchsorted(own) + rng.random(len(own))) / np.bincount(own)[own]
    order = order[np.argsort(turns)]
    return pieces.select(np.sort(order[: np.searchsorted(pieces.lengths[order].cumsum(), _ROWS) + 1]))


def _tree(
    choice: Choice, episodes: Episodes, log: Log, shape: LogShape, sizes: list[int], slack: float
) -> tuple[ScoringPolicy, float]:
    teacher = core_of(choice.policy)
    chances = teacher.replay(episodes)
    if isinstance(teacher, ScoringPolicy):
        features = teacher.memories(episodes)
        preferences = teacher.preferences(features)
        if episodes.choices is not None:
            # The tree's choice of a closed action is replaced by its next best, which is taken to be right.
            best = np.where(episodes.choices, preferences, -np.inf).max(axis=1, keepdims=True)
            preferences = np.where(episodes.choices, preferences, np.minimum(preferences, best))
        scores, regrets = teacher.scores(features), _regrets(preferences)
        # An untried action counts as bad as the worst that was tried.
        regrets = regrets.clip(
            max=2 * np.ptp(scores, axis=1).max() + (0 if teacher.prices is None else np.ptp(teacher.prices)) + 1e-9
        )
    else:
        history = history_of(episodes, log.codebook)
        features, regrets = history.values(episodes.offsets, inputs_of(episodes)), _regrets(chances)
        teacher = ScoringPolicy(history, (), np.zeros((1, 0)), episodes.action_count, episodes.default_action, 0.0)
    weights = (_AS_LOGGED + (1 - _AS_LOGGED) * visit_weights(episodes, chances, _WINDOW)) * (episodes.available + 1e-9)
    weights *= episodes.row_weights
    safeguards, taught = safeguards_of(log.episodes, teacher.history, shape.corrected), regrets.argmin(axis=1)
    for forest, modelled in Distiller(features, regrets, weights).trees(sizes, safeguards):
        copied = regrets[np.arange(len(regrets)), forest.scores(features).argmax(axis=1)] == 0
        # A rare action may be the correction on which all else depends.
        forgets = (means_by(taught, copied - 0.5, weights) < 0).any()
        loss = np.inf if shape.drifts and (forgets or np.average(copied, weights=weights) < KEPT_GAIN) else modelled
        if loss <= (slack / teacher.unit if teacher.unit else _NOTICEABLE):
            break
    tree = replace(
        teacher,
        scorers=(forest,),
        behaviour_policy=None,
        random_effects=None,
        prices=None,
        recurrence=None,
        is_tree=True,
    )
    return tree.trimmed(), loss * (teacher.unit or float(episodes.rewards.std()) or 1)


def _regrets(preferences: Floats) -> Floats:
    return preferences.max(axis=1, keepdims=True) - preferences

"""What each recipe gives one group, and the winner's plans as controllers."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from kinrl.constraints.caps import Cap, planned_at_prices, rates_in, thinned
from kinrl.kernels.processes import shared_out
from kinrl.learners.hidden_state.candidates import Recipe
from kinrl.learners.hidden_state.compiler import compiled
from kinrl.learners.hidden_state.group import MAX_GROUP_ROWS, Group
from kinrl.logs.episodes import Episodes
from kinrl.models.behaviour import agreement, favoured
from kinrl.policies.belief import BeliefPolicy
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.tasks import Choice, Planning, Search, TaskPolicies
from kinrl.settings import Settings

_LARGE_MODEL = 48
_STRAYING = 0.1
_COMPARED_ROWS = 5000


def choices_for(group: Group, recipes: Sequence[Recipe], caps: Sequence[Cap], *, delivered: bool) -> list[Choice]:
    """For each recipe. Where one does not apply to this group, its plan stands in.

    A plan that is not to be `delivered` is only valued, for which half as many models will do.
    """
    settings, episodes, rng = group.shared.settings, group.episodes, group.rng
    members = (8 if group.sizing.states >= _LARGE_MODEL else 4) // (1 if delivered else 2)
    made = group.candidates(
        episodes, 1 if settings.method == "tempered" or (group.tabular and not caps) else members, rng
    )
    rates = rates_in(made.models[0], episodes, rng) if caps else None
    constant = max(made.constants, key=lambda each: made.worth(made[each], tabular=group.tabular))
    rival = thinned(made[constant], caps, 0, episodes.default_action, rates) if rates else made[constant]
    chances = rival.probabilities(np.zeros(1, int))[0] if settings.method == "auto" else None
    planning = Planning(made.models[0], group.tabular, chances)

    def applied(recipe: Recipe) -> Recipe:
        if group.tabular or (recipe.method == "cloned" and not favoured(episodes).any()):
            return group.plan
        return constant if recipe.method == "constant" else recipe

    @cache
    def choice(recipe: Recipe) -> Choice:
        policy = made[recipe]
        planned = recipe == group.plan or recipe.method in ("model", "tempered")
        if planned and rates and any(rates(policy)[[*cap.actions]].sum() > cap.rate for cap in caps):
            recipe = recipe if recipe.method == "model" else Recipe("model")
            own = [cap.before_exploring(settings.explore, episodes.action_count) for cap in caps]
            policy = planned_at_prices(partial(made.priced, recipe), own, episodes.action_count, rates)
        if settings.nodes or caps:
            # That may change its value or its rates, so each fold's must be compiled too.
            policy = compiled(policy, made.models, episodes, settings.planning_discount, settings.nodes, rng)
        learnt, likelihoods = made.curves.get(recipe), tuple(group.sizing.likelihoods.items())
        if learnt and not settings.greedy and settings.method == "tempered":
            policy = learnt.controller
        search = Search(learnt.converged if learnt else None, learnt.objectives if learnt else (), (), likelihoods)
        return _named(Choice(policy, recipe.method, recipe.setting, planning=planning, search=search), settings)

    return [choice(applied(each)) for each in recipes]


def with_controllers(
    policies: TaskPolicies, episodes: Episodes, settings: Settings, seed: int, kept: Collection[Choice]
) -> TaskPolicies:
    """Each plan but those `kept` from an earlier fit is compiled, where a small controller keeps its value."""
    rng, jobs = np.random.default_rng(seed), {}
    for choice, tasks in policies.users.items():
        if isinstance(choice.policy, BeliefPolicy) and choice not in kept:
            chosen = episodes.some_of(np.flatnonzero(np.isin(episodes.tasks, tasks)), MAX_GROUP_ROWS, rng)
            jobs[choice] = partial(_controller, choice.policy, episodes.select(chosen), settings, rng.spawn(1)[0])
    found = dict(zip(jobs, shared_out([*jobs.values()]), strict=True))
    return policies.changed(
        lambda choice, _: _named(replace(choice, policy=own), settings) if (own := found.get(choice)) else choice
    )


def _controller(
    plan: BeliefPolicy, episodes: Episodes, settings: Settings, rng: np.random.Generator
) -> DeterministicController | None:
    """A blend is there because the model is not to be trusted, so it alone cannot vouch for a controller. That must
    also keep to the logger about as well as the plan did."""
    graph = compiled(plan, plan.models, episodes, settings.planning_discount, None, rng)
    if not isinstance(graph, DeterministicController):
        return None
    if not plan.blend:
        return graph
    sample = episodes.sample(_COMPARED_ROWS, rng)
    least = agreement(sample, plan.replay(sample)) - _STRAYING
    return graph if agreement(sample, graph.replay(sample)) >= least else None


def _named(choice: Choice, settings: Settings) -> Choice:
    """A controller of one node is a constant rule, however it was found."""
    policy = choice.policy
    constant = isinstance(policy, DeterministicController) and policy.nodes == 1 and policy.emission.max() == 1
    if not constant or settings.method != "auto":
        return choice
    return replace(choice, method="constant", setting=int(policy.probabilities(np.zeros(1, int)).argmax()))

"""Distilling a tree on the states that the tree itself reaches in a simulator (Ross, Gordon and Bagnell, 2011)."""

from dataclasses import replace

import numpy as np

from kinrl.arrays import Floats
from kinrl.features.catalogue import history_of, with_recall
from kinrl.features.history import HistoryFeature
from kinrl.learners.distiller import Distiller
from kinrl.logs.log import Log
from kinrl.policies.mixtures import core_of
from kinrl.policies.scoring import ScoringPolicy
from kinrl.policies.tasks import Choice, TaskPolicies
from kinrl.simulator.rollouts import played
from kinrl.simulator.world import Simulator, Starts

_ROUNDS, _ROWS, _RUNS, _LONGEST = 5, 3000, 160, 100
_ROUNDS_IF_ASKED = 15
"""A tree of a given size is delivered whatever it loses, so it is worth a longer search."""
_MOST_REGRET = 6.0
"""The teacher's scores are logits, which say little of how bad an action is once it is unlikely."""
_KEPT = 0.7
"""Of a round's weight, at each later one. A small tree has no leaves to spare for where earlier trees went astray."""


def tree_in(
    simulator: Simulator,
    discounts: Floats,
    policies: TaskPolicies,
    log: Log,
    sizes: list[int],
    slack: float,
    rng: np.random.Generator,
) -> tuple[ScoringPolicy, float]:
    """The smallest tree that loses at most `slack` a decision there, or else the best; and what it loses."""
    teacher, episodes = core_of(policies.pool.policy), log.episodes
    assert isinstance(teacher, ScoringPolicy) and policies.traits
    traits = [HistoryFeature(each.name, place) for place, each in enumerate(policies.traits.traits)]
    columns = {place for each in teacher.history.features for place in each.inputs if place < teacher.history.columns}
    sample = episodes.sample(20_000, rng)
    history = with_recall(history_of(sample, log.codebook, traits, columns=columns), sample, log.codebook)
    pupil = replace(teacher, history=history, behaviour_policy=None, prices=None, recurrence=None, is_tree=True)
    starts, seed = Starts.of(episodes, _RUNS, rng), rng.integers(2**32)
    discounts = discounts[: None if episodes.timing.settles else _LONGEST]
    features, regrets = [], []

    def tried(policy: ScoringPolicy) -> float:
        own = TaskPolicies.shared(policies.tasks, Choice(policy, ""))
        found = played(simulator, log.codebook, own, starts, len(discounts), np.random.default_rng(seed), cautious=True)
        met = found.episodes
        chances = discounts[met.steps] * met.available + 1e-12
        rows = rng.choice(met.rows, _ROWS, p=chances / chances.sum())
        scores = teacher.preferences(teacher.memories(met)[rows])
        best = np.where(met.open_choices[rows], scores, -np.inf).max(axis=1, keepdims=True)
        features.append(pupil.memories(met)[rows])
        regrets.append((best - scores).clip(0, _MOST_REGRET))
        # A tree, too, can lead to where the simulator only guesses.
        return float(found.returns(discounts, found.cautious).mean() / discounts.sum())

    def grown(wanted: list[int]) -> list[ScoringPolicy]:
        weights = np.repeat(_KEPT ** np.arange(len(features))[::-1], _ROWS)
        distiller = Distiller(np.vstack(features), np.vstack(regrets), weights)
        return [replace(pupil, scorers=(forest,)).trimmed() for forest, _ in distiller.trees(wanted)]

    full, values = tried(teacher), {}
    for _ in range(_ROUNDS if len(sizes) > 1 else _ROUNDS_IF_ASKED):
        *smaller, tree = grown(sizes)
        values[tree] = tried(tree)
        if full - values[tree] <= slack:
            values = next(({each: own} for each in smaller if full - (own := tried(each)) <= slack), values)
            break
    tree = max(values, key=values.__getitem__)
    return tree, max(full - values[tree], 0)

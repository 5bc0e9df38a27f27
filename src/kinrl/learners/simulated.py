"""The learner that trains a policy in a simulator of the log."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from threading import Lock
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward

from kinrl.arrays import Floats, Ints, numbered
from kinrl.features.catalogue import LONG_RUN, action_amounts, is_staged
from kinrl.features.history import History, HistoryFeature
from kinrl.learners import ranks
from kinrl.learners.protocol import Candidate, Training
from kinrl.learners.shape import LogShape
from kinrl.learners.transitions import FeatureRows
from kinrl.logs.codebook import Codebook
from kinrl.models.factors import factors_of
from kinrl.models.scikit import import_sklearn
from kinrl.policies.partition import Partition
from kinrl.policies.scoring import ScoringPolicy
from kinrl.policies.tasks import Choice, TaskPolicies
from kinrl.policies.traits import Trait
from kinrl.settings import Settings
from kinrl.simulator.columns import Columns, amounts_in
from kinrl.simulator.world import VECTOR, Simulator, Starts

NAME = "simulator"
_MOST_COLUMNS, _STARTS, _USUAL_ROWS = 48, 2000, 20_000
_MOST_GROUPS, _MOST_GROUPED, _CLEAR = 8, 2000, 0.7
"""A mean silhouette over 0.7 is strong structure (Kaufman and Rousseeuw, 1990)."""
_importing = Lock()


class Simulated:
    def suits(self, shape: LogShape, settings: Settings) -> bool:
        if settings.method != "auto":
            return settings.method == NAME
        return shape.simulated and settings.sharing in ("auto", "pool") and not settings.nodes

    def candidates(self, training: Training) -> Iterator[Candidate]:
        rows, rng, control = training.rows, training.rng, _with_jax("control")
        episodes, named = rows.episodes, len(rows.history)
        simulator = simulator_of(rows, personal=training.settings.sharing == "auto")
        aim = control.Aim(
            training.settings.planning_discount, is_staged(training.shape.steps), episodes.length_is_earned
        )
        actor, unit = control.trained_actor(simulator, Starts.of(episodes, _STARTS, rng), aim, rng, _effort(rows))

        # Guards score every named feature, so the policy is first put in terms of those.
        history = History((*rows.history.features, *simulator.history.features[-VECTOR:]), rows.history.columns)
        own = [history.features.index(each) for each in simulator.history.features]
        places = np.array([*own, *range(named + VECTOR, named + VECTOR + len(simulator.recurrence))])
        q = policy = ScoringPolicy(
            history,
            (actor.renumbered(places),),
            simulator.traits,
            episodes.action_count,
            episodes.default_action,
            unit,
            rows.behaviour_policy,
            recurrence=simulator.recurrence.renumbered(places),
        )
        if rows.log.roles.guard:
            policy = training.guards.kept_by(policy, policy.memories(episodes))
        choice = Choice(policy.trimmed(), NAME, q=q.trimmed())
        traits = replace(
            rows.traits,
            traits=(*rows.traits.traits, *(Trait(each.name, "vector") for each in history.features[named:])),
            values=simulator.traits,
            errors=np.pad(rows.traits.errors, ((0, 0), (0, VECTOR))),
        )
        partition = Partition.certain(_groups(simulator.traits[rows.tasks, -VECTOR:]))
        policies = TaskPolicies(rows.tasks, partition, (choice,) * partition.count, choice, None, traits)
        preferred = training.shape.steered and training.shape.simulator_judges
        yield Candidate(NAME, policies, ranks.STEERING if preferred else ranks.SIMULATED, simulator)


def simulator_of(rows: FeatureRows, *, personal: bool = True) -> Simulator:
    """Of the informative columns, the actions and the step. Tasks' means would tell it of the very rows to predict."""
    history, traits, episodes = rows.history, rows.traits, rows.episodes
    given = [history.columns + 2 + place for place, each in enumerate(traits.traits) if each.kind != "mean"]
    sources = {*rows.shape.informative, history.columns, history.columns + 1, *given}
    amounts = amounts_in(episodes, rows.log.codebook, rows.shape.regulated)
    inputs = [
        place
        for place, each in enumerate(history.features)
        if each.input in sources and not (each.input in amounts and each.code >= 0) and _is_read(each, history)
    ]
    kept, first = np.union1d(inputs, rows.behaviour_policy.used).astype(int), history.columns + 2 + len(traits.traits)
    vector = [HistoryFeature(f"the task's trait {place + 1}", first + place) for place in range(VECTOR)]
    screened = {each.input for each in history.features}
    simulator = _with_jax("fitting").fitted_simulator(
        episodes if personal else replace(episodes, tasks=0 * episodes.tasks),
        History((*history.keeping(kept).features, *vector), history.columns),
        np.pad(rows.features[:, kept], ((0, 0), (0, VECTOR))),
        np.append(kept.searchsorted(inputs), len(kept) + np.arange(VECTOR)).astype(int),
        np.pad(traits.values, ((0, 0), (0, VECTOR))),
        rows.behaviour_policy.renumbered(kept.searchsorted(np.arange(len(history)))),
        _factors(rows.log.codebook),
        Columns.of(
            episodes, sorted(rows.shape.informative, key=lambda place: place not in screened)[:_MOST_COLUMNS], amounts
        ),
        rows.rng,
        _effort(rows),
    )
    # A network smooths amounts, which is right for a noisy stock, but would walk through the walls of a grid.
    exact = replace(simulator, steered_labels=rows.shape.steered_labels).supported_by(episodes)
    labels = tuple(place for place in rows.shape.steered_labels if place not in amounts)
    if labels == exact.steered_labels or (exact.support and exact.support.is_certain):
        return exact
    return replace(simulator, steered_labels=labels).supported_by(episodes)


def _is_read(feature: HistoryFeature, history: History) -> bool:
    """A recurrent unit could work out a running mean, but from few rows it learns one that levels off too soon."""
    if feature.summary != "mean":
        return feature.summary in ("latest", "change", "total")
    return feature.code < 0 and (feature.rate == LONG_RUN or feature.input == history.columns)


def _with_jax(module: str) -> Any:
    """JAX takes a second to import, which other fits are spared. Threads must not import it at once."""
    with _importing:
        return import_module(f"kinrl.simulator.{module}")


def _factors(codebook: Codebook) -> Floats:
    """`[moves, factors]`. A forced default is like the default, but for a factor of its own."""
    count = len(codebook.actions)
    related, amounts = factors_of(codebook, count), np.array(action_amounts(codebook), float)
    values = related.values if related else np.eye(count)
    if len(amounts) and not related:
        values = np.column_stack([values, (amounts - amounts.mean()) / np.ptp(amounts) * 2])
    forced = np.arange(count + 1) == count
    return np.column_stack([np.vstack([values, values[codebook.default_action]]), forced]).astype(np.float32)


def _groups(vectors: Floats) -> Ints:
    """Ward's clusters of the tasks' vectors where they are clear, and otherwise one group."""
    alike = np.zeros(len(vectors), int)
    if not 4 <= len(vectors) <= _MOST_GROUPED or not np.ptp(vectors, axis=0).any():
        return alike
    merges, silhouette = ward(vectors), import_sklearn("metrics").silhouette_score
    cuts = [fcluster(merges, count, "maxclust") for count in range(2, min(len(vectors) // 2, _MOST_GROUPS) + 1)]
    scored = [(silhouette(vectors, each), numbered(each)) for each in cuts if np.ptp(each)]
    score, labels = max(scored, key=lambda each: each[0], default=(0, alike))
    return labels if score > _CLEAR else alike


def _effort(rows: FeatureRows) -> float:
    return float(np.clip(rows.episodes.rows / _USUAL_ROWS, 0.2, 2) ** 0.5)

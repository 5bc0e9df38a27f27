"""A fit as plain JSON values, for the runtimes beside this file."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from hashlib import blake2b
from typing import Any

import numpy as np

from kinrl.arrays import Floats
from kinrl.logs.codebook import Codebook, Column
from kinrl.logs.conditions import Comparison
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.belief import BeliefPolicy
from kinrl.policies.controller import Controller
from kinrl.policies.departures import Departures
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.export import short_numbers
from kinrl.policies.forests import Forest
from kinrl.policies.mixtures import Ensemble, Swapped, Thinned
from kinrl.policies.profiles import MAX_LAG, Lookup, Profiles
from kinrl.policies.protocol import FittedPolicy
from kinrl.policies.recurrent import Recurrence
from kinrl.policies.scoring import AtStep, Scorer, ScoringPolicy
from kinrl.policies.smooth import Basis, Smooth
from kinrl.storage.exports.essentials import Essentials, trees_of

Json = dict[str, Any]
Tree = Any
"""A leaf, or `[feature, threshold, tree for at most that, tree for more]`."""


class Distinct:
    """A list in which equal values share a place."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._places: dict[str, int] = {}

    def place(self, value: Any) -> int:
        place = self._places.setdefault(json.dumps(value), len(self.values))
        if place == len(self.values):
            self.values.append(value)
        return place


def describe(fit: Essentials) -> Json:
    result, codebook, read = fit.result, fit.result.codebook, {*fit.columns}
    trained, actions = result.trained, range(len(codebook.actions))
    policies, scorers = Distinct(), Distinct()
    *by_group, pool = (policies.place(policy_json(policy, scorers)) for policy in fit.policies)
    adaptation = None if trained.profiles or not fit.traits else _adaptation(fit, scorers)
    alike = len({*by_group, pool}) == 1 and not (trained.profiles or fit.traits)
    groups = dict(zip(trained.tasks.tolist(), trained.partition.labels.tolist(), strict=True))
    tasks = (
        []
        if alike
        else sorted((fit.pseudonym(name), task) for name, task in result.task_numbers.items() if task in groups)
    )
    traits = np.where(np.isin(np.arange(len(fit.traits)), fit.traits_read), fit.trait_values, 0)
    description = {
        "actions": codebook.actions,
        "action_edges": codebook.action_edges,
        "levers": [[each.name, each.labels, each.edges] for each in codebook.levers],
        "combinations": codebook.combinations,
        "lever_values": [*codebook.lever_values.items()],
        "limits": _limits(codebook),
        "default_action": codebook.default_action,
        "stage_actions": codebook.stage_actions,
        "columns": [
            asdict(column if place in read else Column(column.name, (), source=column.source))
            for place, column in enumerate(codebook.columns)
        ],
        "reward_sign": -1 if result.roles.minimize else 1,
        "costs": [-result.net_reward(action, 0.0) for action in actions],
        "task_features": sorted(_task_features(fit)),
        "salt": fit.salt,
        "tasks": [name for name, _ in tasks],
        "task_policies": [by_group[groups[task]] for _, task in tasks],
        "task_traits": traits[[task for _, task in tasks]].tolist() if fit.traits else None,
        "pool": pool,
        "placement": trained.profiles and _placement(trained.profiles, by_group),
        "adaptation": adaptation,
        "policies": policies.values,
        "scorers": scorers.values,
    }
    return {"digest": blake2b(json.dumps(description).encode(), digest_size=8).hexdigest(), **description}


def policy_json(policy: FittedPolicy, scorers: Distinct) -> Json:
    match policy:
        case Thinned():
            return {
                "kind": "thinned",
                "policy": policy_json(policy.policy, scorers),
                "kept": policy.kept.tolist(),
                "free": policy.free.tolist(),
                "instead": int(policy.instead),
            }
        case Swapped():
            return {"kind": "swapped", "policy": policy_json(policy.policy, scorers), "swaps": policy.swaps.tolist()}
        case DeterministicController():
            return {
                "kind": "graph",
                **_alphabet(policy.alphabet),
                "start": policy.start.tolist(),
                "next": policy.successor.tolist(),
                "emission": policy.emission.tolist(),
                "ranking": policy.preferences(np.arange(policy.nodes)).tolist(),
            }
        case Controller():
            return {
                "kind": "stochastic",
                **_alphabet(policy.alphabet),
                "start": _single(policy.start),
                "into": _single(policy.transition.swapaxes(2, 3)),
                "by_action": _single(policy.emission.T),
                "greedy": bool(policy.greedy),
            }
        case Ensemble():
            members = [policy_json(member, scorers) for member in policy.members]
            return {"kind": "ensemble", "members": members, "greedy": bool(policy.greedy)}
        case BeliefPolicy():
            return _beliefs(policy)
    assert isinstance(policy, ScoringPolicy)
    # One tree of the logger's probabilities, of which only the zeros matter.
    habits = policy.habits
    tried = habits and Forest(
        habits.roots, habits.splits, habits.thresholds, habits.children, (habits.values != 0) * 1.0
    )
    return {
        "kind": "scoring",
        "features": [asdict(feature) for feature in policy.history.features],
        "scorers": [scorers.place(_scorer(scorer)) for scorer in policy.scorers],
        "tried": tried and _scorer(tried),
        "departures": policy.departures and _departures(policy.departures),
        "prices": (np.zeros(policy.action_count) if policy.prices is None else policy.prices).tolist(),
        "traits": policy.traits[-1].tolist(),
        "recurrence": policy.recurrence and _recurrence(policy.recurrence),
    }


def nested(tree: Forest, leaves: Sequence[Any]) -> Tree:
    """One tree, with these at its leaves."""
    # Leaf `k` is node `~k`, and children come after their parents.
    nodes: list[Tree] = [*[None] * len(tree.splits), *leaves[::-1]]
    for split in reversed(range(len(tree.splits))):
        under, over = tree.children[split]
        nodes[split] = [int(tree.splits[split]), float(tree.thresholds[split]), nodes[under], nodes[over]]
    return nodes[tree.roots[0]]


def parts_of(forest: Forest) -> list[tuple[list[int], Tree]]:
    """Trees with one number a leaf, each with the actions that it adds to."""
    parts = []
    for tree in trees_of(forest):
        columns, owners = np.unique(tree.values.astype(float), axis=1, return_inverse=True)
        parts += [
            (np.flatnonzero(owners.ravel() == place).tolist(), nested(tree, leaves.tolist()))
            for place, leaves in enumerate(columns.T)
            if leaves.any()
        ]
    return parts


def _limits(codebook: Codebook) -> list[Json]:
    """Each test is of a column's number or code, and holds too where that is missing."""

    def test(each: Comparison) -> list[Any]:
        column = codebook.table_columns[each.name]
        value = column.encode(each.value) if isinstance(each.value, str) else each.value
        return [codebook.places[each.name], each.operator, value, column.nothing_seen if column.edges is None else None]

    return [
        {
            "actions": codebook.limited_actions(limit).tolist(),
            "tests": [test(each) for each in limit if each.lever is None],
        }
        for limit in codebook.limits
    ]


def _scorer(scorer: Scorer) -> Json:
    if isinstance(scorer, AtStep):
        return {"kind": "staged", "clock": int(scorer.clock), "stages": [*map(_scorer, scorer.stages)]}
    if isinstance(scorer, Forest):
        return {"kind": "forest", "trees": parts_of(scorer)}
    assert isinstance(scorer, Smooth)
    basis = scorer.basis
    return {
        "kind": "smooth",
        "inputs": _inputs(basis),
        "places": [np.flatnonzero(direction).tolist() for direction in basis.directions.T],
        "directions": [_single(direction[direction != 0]) for direction in basis.directions.T],
        "offsets": _single(basis.offsets),
        "weights": _single(scorer.weights.T),
    }


def _inputs(basis: Basis) -> list[tuple[Any, ...]]:
    scaling = basis.features, basis.lows, basis.highs, basis.centres, basis.scales
    return [*zip(*(each.tolist() for each in scaling), strict=True)]


def _recurrence(recurrence: Recurrence) -> Json:
    return {
        "inputs": _inputs(recurrence.inputs),
        "entry": _single(recurrence.entry.T),
        "loop": _single(recurrence.loop.T),
        "linear": _single(np.vstack([recurrence.decay, recurrence.feed]).T),
    }


def _departures(departures: Departures) -> Json:
    terms = departures.terms
    by_term = terms.actions, terms.features, terms.centres, terms.scales
    return {
        "terms": [*zip(*(each.tolist() for each in by_term), strict=True)],
        "shares": terms.shares.tolist(),
        "inputs": departures.inputs.tolist(),
        "usual": departures.usual.tolist(),
        "unit": float(departures.unit),
    }


def _beliefs(policy: BeliefPolicy) -> Json:
    models = [
        {
            "start": _single(model.start),
            "into": _single(model.onward.swapaxes(1, 2)),
            "observation": [*map(_single, np.split(model.observation, model.column_starts[1:]))][
                : len(model.code_counts)
            ],
            "favourite": _single(model.favourite),
            "plans": [_single(np.unique(own, axis=0)) for own in plans.swapaxes(0, 1)],
        }
        for model, plans in zip(policy.models, policy.plans, strict=True)
    ]
    return {"kind": "beliefs", "models": models, "blend": float(policy.blend)}


def _placement(profiles: Profiles, policies: list[int]) -> Json:
    def lookup(each: Lookup) -> Json:
        view = [[int(column), int(lag)] for column, lag in each.view]
        return {"view": view, "keys": each.keys.tolist(), "values": short_numbers(each.values)}

    return {
        "policies": policies,
        "log_shares": profiles.log_shares.tolist(),
        "observations": [*map(lookup, profiles.observations)],
        "rewards": [*map(lookup, profiles.rewards[-1:])],
        "longest_lag": MAX_LAG,
        "baseline_variance": float(profiles.baseline_variance),
        "features": [
            {"column": asdict(each.column), "log_chances": each.log_chances.tolist()} for each in profiles.features
        ],
    }


def _adaptation(fit: Essentials, scorers: Distinct) -> Json:
    traits = [asdict(trait) | {"strength": float(trait.strength)} for trait in fit.traits]
    known, teacher = fit.result.trained.traits, fit.teacher
    described = {"traits": traits, "prior": fit.trait_values[-1].tolist(), "mixture": None}
    if not (known and known.effects and teacher and teacher.departures):
        return described
    population, departures = known.effects.population, teacher.departures
    effects = np.full((len(population.means), len(known.traits)), None)
    effects[:, [trait.kind == "effect" for trait in known.traits]] = (
        departures.usual + departures.unit * population.means[:, : len(departures.usual)]
    )
    mixture = {
        "teacher": policy_json(teacher, scorers),
        "unit": float(teacher.unit),
        "centre": float(known.effects.centre),
        "discount": float(known.effects.discount),
        "effects": effects[:, fit.kept].tolist(),
        "log_shares": population.log_shares.tolist(),
        "means": population.means.tolist(),
        "precision": np.linalg.inv(population.covariance).tolist(),
        "noise": float(population.noise),
    }
    return described | {"mixture": mixture}


def _task_features(fit: Essentials) -> set[str]:
    profiles, traits = fit.result.trained.profiles, fit.result.trained.traits
    return {
        *(fit.result.roles.task_feature or ()),
        *(each.column.name for each in (profiles.features if profiles else ())),
        *(each.column for each in (traits.traits if traits else ()) if each.column),
    }


def _alphabet(alphabet: Alphabet) -> Json:
    return {"symbols": alphabet.codes.tolist(), "nearest": bool(alphabet.nearest and alphabet.codes.shape[1] > 1)}


def _single(numbers: Floats) -> list[Any]:
    """The runtimes round these to float32 again."""
    return short_numbers(numbers.astype(np.float32))

"""Training a policy in a simulator, by proximal policy optimisation (Schulman and others, 2017).

It seeks the cautious rewards. Runs are in NumPy, and only the updates in JAX.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from kinrl.arrays import Floats, draw
from kinrl.policies.smooth import Basis, Smooth
from kinrl.simulator.jit import Layout, compiled, flattened, moments_for, unflattened
from kinrl.simulator.network import Weights
from kinrl.simulator.runs import Runs
from kinrl.simulator.world import Simulator, Starts

RUNS, _STEPS, _ROUNDS, _BATCHES, _PASSES = 256, 16, 60, 4, 3
_WIDTH, _RATE, _TRACE, _CLIP, _ENTROPY = 64, 0.01, 0.95, 0.3, 0.05
_DIRECT, _SHARED = 0.3, 3.0
"""Slow the weights that skip the hidden layer, and speed one that all actions share."""
_CLOSED = -1e4
_GUIDED_RUNS, _GUIDED_SHARE = RUNS // 2, 1 / 3
"""The logger plays these runs for this share of the rounds, since a random policy may never meet a distant goal."""


@dataclass(frozen=True)
class Aim:
    discount: float
    staged: bool
    """Nothing counts after the longest logged episode's last step."""
    ending: bool
    """Episodes end by themselves, so the level of the rewards matters."""


def trained_actor(
    simulator: Simulator, starts: Starts, aim: Aim, rng: np.random.Generator, effort: float = 1.0
) -> tuple[Smooth, float]:
    """Scores of the simulator's features and state, and about how much reward a unit of them is worth."""
    first = rng.integers(len(starts.tasks), size=RUNS)
    runs, reward = (
        Runs(simulator, Starts(starts.readings[first], starts.tasks[first]), rng, cautious=True),
        simulator.columns.numbers[0],
    )
    inputs = runs.memory.shape[1]
    weights, layout = flattened(_initial(inputs, simulator.action_count, rng) | _own_counts(simulator, inputs))
    moments, rounds = moments_for(_OPTIMISER, weights), round(_ROUNDS * effort)
    horizon, level = min(1 / (1 - aim.discount), simulator.steps), 0.0 if aim.ending else reward.level
    unit = max(reward.scale, abs(reward.level) * aim.ending) * horizon**0.75
    longest = min(simulator.steps, round(3 * horizon))
    # The first runs are cut short at different times, so that every batch has early steps and late ones.
    left, worths = rng.integers(1, longest + 1, RUNS), []
    for done in range(rounds):
        own, steps = unflattened(np.asarray(weights), layout), []
        for _ in range(_STEPS):
            memory, closed, free, left = runs.memory, _closed(runs), runs.available, left - 1
            logits = _layers(own, "actor", memory, np) + closed
            logs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
            if done < _GUIDED_SHARE * rounds:
                logs[:_GUIDED_RUNS] = np.log(runs.logger_chances(runs.allowed)[:_GUIDED_RUNS] + 1e-12)
            actions, final = draw(np.exp(logs), rng), aim.staged & (runs.steps == simulator.steps - 1)
            going = ~final * (1 - simulator.closing(runs.steps))
            outcome = runs.step(actions, restart=(left == 0) | (going == 0), pool=starts)
            ended, logged = outcome.ended | (going == 0), logs[np.arange(RUNS), actions]
            ahead = (
                (outcome.cautious - level) / unit,
                aim.discount * outcome.onward * going * ~ended,
                (left > 0) | ended,
            )
            steps.append((memory, closed, actions, logged, logged - (np.exp(logs) * logs).sum(axis=1), free, *ahead))
            left[runs.steps == 0] = longest
        memory, closed, actions, logged, leads, free, *rest = map(np.array, zip(*steps, strict=True))
        values = _layers(own, "critic", np.concatenate([*memory, runs.memory]), np).reshape(_STEPS + 1, RUNS)
        advantages = _advantages(values, *rest)
        worths.append([(advantages * leads * free).sum(), (leads * leads * free).sum()])
        scaled = (advantages - advantages.mean()) * free / (advantages.std() + 1e-12)
        rows = {"memory": memory, "closed": closed, "actions": actions, "logged": logged}
        rows |= {"returns": advantages + values[:-1], "advantages": scaled}
        rows = {name: each.reshape(-1, *each.shape[2:]).astype(np.float32) for name, each in rows.items()}
        batches = np.concatenate([rng.permutation(RUNS * _STEPS).reshape(_BATCHES, -1) for _ in range(_PASSES)])
        rate = np.float32(_RATE * min(1, 2.05 - 2 * done / rounds))
        weights, moments = _updates(weights, moments, rows, batches.astype(np.int32), rate, layout)
    above, below = np.sum(worths[-rounds // 3 :], axis=0)
    actor = _scorer(simulator, unflattened(np.array(weights), layout))
    return actor, float(unit * max(above / (below or 1), 1e-6))


def _advantages(values: Floats, rewards: Floats, onward: Floats, known: np.ndarray) -> Floats:
    """Generalised advantage estimates. A run that was cut short has no `known` sequel."""
    found = np.zeros(values.shape)
    for step in reversed(range(len(rewards))):
        ahead = values[step + 1] + _TRACE * found[step + 1]
        found[step] = (rewards[step] + onward[step] * ahead - values[step]) * known[step]
    return found[:-1]


def _closed(runs: Runs) -> Floats:
    """What the logger never tried is taken only if nothing else is open."""
    behaviour_policy, closed = (
        runs.simulator.behaviour_policy,
        np.zeros((RUNS, runs.simulator.action_count), np.float32),
    )
    if not behaviour_policy.values.all():
        closed += _CLOSED * (behaviour_policy.scores(runs.features) == 0)
    return closed if runs.allowed is None else closed + 2 * _CLOSED * ~runs.allowed


def _initial(inputs: int, actions: int, rng: np.random.Generator) -> Weights:
    weights = {}
    for name, outputs in (("actor", actions), ("critic", 1)):
        weights[f"{name} directions"] = rng.normal(size=(inputs, _WIDTH)) / inputs**0.5
        weights[f"{name} offsets"] = 0.3 * rng.normal(size=_WIDTH)
        weights[name] = np.zeros((1 + inputs + _WIDTH, outputs))
    return {name: each.astype(np.float32) for name, each in weights.items()}


def _own_counts(simulator: Simulator, inputs: int) -> Weights:
    """Where actions wear out, they share one weight on their own counts, which each alone would be slow to learn."""
    if not simulator.counts_repeats:
        return {}
    places = np.zeros((inputs, simulator.action_count), np.float32)
    for place, feature in enumerate(simulator.history.keeping(simulator.recurrence.used).features):
        if feature.summary == "total":
            places[place, feature.code] = _SHARED
    return {"own counts": places, "wear": np.zeros((), np.float32)}


def _direct(weights: Weights, name: str, inputs: int) -> Any:
    direct = _DIRECT * weights[name][1 : 1 + inputs]
    return direct + weights["wear"] * weights["own counts"] if name == "actor" and "wear" in weights else direct


def _layers(weights: Weights, name: str, memory: Any, arrays: Any) -> Any:
    own, inputs = weights[name], memory.shape[1]
    curved = arrays.tanh(memory @ weights[f"{name} directions"] + weights[f"{name} offsets"])
    return own[0] + memory @ _direct(weights, name, inputs) + curved @ own[1 + inputs :]


def _scorer(simulator: Simulator, weights: Weights) -> Smooth:
    inputs, state = simulator.recurrence.inputs, np.zeros(len(simulator.recurrence))
    basis = Basis(
        np.append(inputs.features, len(simulator.history) + np.arange(len(state))),
        np.append(inputs.lows, state - 1e3),
        np.append(inputs.highs, state + 1e3),
        np.append(inputs.centres, state),
        np.append(inputs.scales, state + 1),
        weights["actor directions"],
        weights["actor offsets"],
    )
    scores = weights["actor"].copy()
    scores[1 : 1 + len(basis.features)] = _direct(weights, "actor", len(basis.features))
    return Smooth(basis, scores)


def _loss(vector: Any, batch: dict[str, Any], layout: Layout) -> Any:
    weights = unflattened(vector, layout, jnp)
    weights = {name: jax.lax.stop_gradient(each) if name == "own counts" else each for name, each in weights.items()}
    logs = jax.nn.log_softmax(_layers(weights, "actor", batch["memory"], jnp) + batch["closed"])
    ratios = jnp.exp((logs * (batch["actions"][:, None] == jnp.arange(logs.shape[1]))).sum(1) - batch["logged"])
    gains = jnp.minimum(ratios * batch["advantages"], ratios.clip(1 - _CLIP, 1 + _CLIP) * batch["advantages"])
    errors = jnp.square(_layers(weights, "critic", batch["memory"], jnp)[:, 0] - batch["returns"])
    return (errors - gains + _ENTROPY * (jnp.exp(logs) * logs).sum(1)).mean()


_OPTIMISER = optax.scale_by_adam(b1=0.8, b2=0.99)


@partial(compiled, static_argnames="layout")
def _updates(weights: Any, moments: Any, rows: dict[str, Any], batches: Any, rate: Any, layout: Layout) -> Any:
    def update(both: Any, chosen: Any) -> Any:
        gradients = jax.grad(_loss)(both[0], {name: each[chosen] for name, each in rows.items()}, layout)
        steps, moments = _OPTIMISER.update(gradients, both[1])
        return (both[0] - rate * steps, moments), None

    return jax.lax.scan(update, (weights, moments), batches)[0]

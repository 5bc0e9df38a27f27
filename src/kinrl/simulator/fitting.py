"""Fitting a simulator to logged rows by maximum likelihood, in JAX.

Members share the recurrent unit, and each has its own layers above it, fitted to its own resample of the episodes
(Osband and others, 2016). Rows are read in windows, which start from the state stored when they were last read
(Kapturowski and others, 2019).
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.linalg import expm

from kinrl.arrays import Floats, Ints, means_by
from kinrl.features.history import History
from kinrl.logs.episodes import DECAY, Episodes
from kinrl.policies.forests import Forest
from kinrl.policies.recurrent import Recurrence, gated
from kinrl.policies.smooth import Basis
from kinrl.simulator import network
from kinrl.simulator.columns import Columns
from kinrl.simulator.jit import Layout, compiled, flattened, moments_for, unflattened
from kinrl.simulator.jitter import Jitter
from kinrl.simulator.network import COMPONENTS, MEMBERS, Weights
from kinrl.simulator.offsets import ending_offsets, override_offsets
from kinrl.simulator.trend import Trend
from kinrl.simulator.world import VECTOR, Simulator, described

_UNITS, _WIDTH = 32, 64
_WINDOW, _WINDOWS = 16, 16 * MEMBERS
_UPDATES, _CHECKS, _RATE = 1100, 8, 0.025
_PRIOR, _REWARD_WEIGHT, _CHECKED_BATCHES = 0.3, 3.0, 3
_AVERAGED = 100
"""About how many of the latest updates the weights are averaged over (Polyak and Juditsky, 1992)."""
_UNNAMED = 0.15
"""The share of windows whose task is withheld, so that the memory learns to work out a new task."""
_LINEAR, _ORDER, _SPAN = 40, 8, 24


class _Training(NamedTuple):
    weights: Floats
    average: Floats
    moments: Any


def fitted_simulator(
    episodes: Episodes,
    history: History,
    features: Floats,
    read: Ints,
    traits: Floats,
    behaviour_policy: Forest,
    factors: Floats,
    columns: Columns,
    rng: np.random.Generator,
    effort: float = 1.0,
) -> Simulator:
    """The network is given the features that are `read`. The last of those, and of the traits, are zeros that stand
    for the task's vector."""
    inputs = _standardiser(features, read)
    standard = inputs.standard(features)
    feed, decay = _linear_memory(history.keeping(read), episodes.longest)
    nothing = np.zeros((1 + standard.shape[1], 0), np.float32)
    recurrence = Recurrence(inputs, nothing, nothing[:0], feed, decay)
    linear = recurrence.states(episodes.offsets, standard)
    spreads = linear.std(axis=0) + 1e-6
    recurrence = replace(recurrence, feed=feed / spreads, decay=decay * spreads[:, None] / spreads)

    present, tasks = np.unique(episodes.tasks, return_inverse=True)
    rows = _rows(episodes, columns) | {
        "standard": standard,
        "linear": linear / spreads,
        "moves": described(factors[episodes.moves], episodes.repeats if episodes.timing.wearing else None),
    }
    rows["tasks"] = episodes.per_row(tasks).astype(np.int32)
    trend = Trend.of(*(rows[name] for name in ("standard", "moves", "departures", "known")))
    weights = _trained(
        _initial(rows, min(len(traits), 2 ** len(present).bit_length() * 2), columns, rng),
        rows,
        episodes,
        columns.sizes,
        Jitter.of(columns, history.keeping(read), inputs.scales),
        trend,
        len(present) > 1,
        rng,
        effort,
    )

    _rule_out_unlogged(weights, rows)
    traits = traits.copy()
    vectors = weights.pop("vectors")[: len(present)] * (len(present) > 1)
    # Turned to their principal axes, so that a reader or a tree meets the greatest difference first.
    axes = np.linalg.eigh(np.cov(vectors.T, bias=True).reshape(VECTOR, VECTOR))[1][:, ::-1].astype(np.float32)
    traits[present, -VECTOR:] = vectors @ axes
    for name in {"entry", "first", "open"} & weights.keys():
        own = weights[name][..., len(read) - VECTOR : len(read), :]
        own[:] = axes.T @ own
    recurrence = replace(
        recurrence, entry=np.vstack([weights.pop("entry bias"), weights.pop("entry")]), loop=weights.pop("loop")
    )
    standard[:, -VECTOR:] = episodes.per_row(traits[episodes.tasks, -VECTOR:])
    memories = np.hstack([standard, recurrence.states(episodes.offsets, standard)])
    closings = np.zeros(1) if episodes.timing.closing is None else episodes.timing.closing
    parts = history, recurrence, weights, trend, columns, factors, traits, behaviour_policy, _whitener(memories)
    ending = _limits(rows["means"], episodes), episodes.default_action, episodes.longest, closings
    simulator = Simulator(*parts, 1.0, np.inf, *ending, episodes.timing.wearing)
    if episodes.ended.any():
        offsets = ending_offsets(simulator.outlook(episodes, memories)[0], episodes)
        simulator = replace(simulator, weights=weights | {"ending offsets": offsets})
    if (offsets := override_offsets(simulator, episodes, memories, rows, rng)).any():
        simulator = replace(simulator, weights=simulator.weights | {"override offsets": offsets})
    expected = simulator.outlook(episodes, memories)[1].mean(axis=0)
    return replace(simulator, stake=float(expected.std()), ceiling=_ceiling(expected, rows["means"][:, 0]))


def _rule_out_unlogged(weights: Weights, rows: dict[str, np.ndarray]) -> None:
    """A network only nears certainty. It would now and then end an episode or close an action where the log never did,
    and most often far from the log, where a policy could seek that out."""
    never = np.flatnonzero(~rows["outcomes"].any(axis=0)) - rows["outcomes"].shape[1]
    weights["out bias"].reshape(MEMBERS, COMPONENTS, -1)[..., never] = -1e3
    if "open" in rows:
        weights["opened bias"][..., rows["open"].all(axis=0)] = 1e3


def _limits(means: Floats, episodes: Episodes) -> Floats:
    """A row at which a record merely stops may have been an ending, so it counts only where stops settle."""
    kinds = np.flatnonzero(~episodes.endings) if episodes.timing.settles else episodes.followed, episodes.lasts
    going, ending = (means[rows if len(rows) else slice(None), 0] for rows in kinds)
    return np.array([[own.min(), own.max()] for own in (going, means[:, 1], ending)]).T


def _ceiling(expected: Floats, rewards: Floats) -> float:
    """The greatest expected reward that enough rows share for their mean to be known to a third of the spread of all.
    Anything higher may be a few lucky rows, which a network takes for a trend."""
    enough = 9 * np.var(rewards - expected) / (expected.var() + 1e-12)
    return float(np.sort(expected)[-1 - int(min(enough, len(expected) / 10))])


def _whitener(memories: Floats) -> Floats:
    centred = memories - memories.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    scaled = axes / np.sqrt(variances.clip(min=0) + 1e-3 * variances.mean() + 1e-12)
    scaled /= np.sqrt(np.quantile(np.square(centred @ scaled).sum(axis=1), 0.99) + 1e-12)
    return np.vstack([-memories.mean(axis=0) @ scaled, scaled]).astype(np.float32)


def _standardiser(features: Floats, read: Ints) -> Basis:
    features = features[:, read]
    lows, highs, centres = features.min(axis=0), features.max(axis=0), features.mean(axis=0)
    # A rare label would otherwise be a huge input.
    scales = np.maximum(features.std(axis=0), (highs - lows) / 8) + (highs == lows)
    lows[-VECTOR:], highs[-VECTOR:] = -1e3, 1e3
    return Basis(read, lows, highs, centres, scales, np.zeros((len(lows), 0), np.float32), np.zeros(0))


def _linear_memory(history: History, steps: int) -> tuple[Floats, Floats]:
    """Each action's last few dozen steps, as Legendre coefficients (Voelker, Kajic and Eliasmith, 2019)."""
    signals = [
        place
        for place, each in enumerate(history.features)
        if each.input == history.columns and each.summary == "latest"
    ][1:]
    order = min(_ORDER, _LINEAR // max(len(signals), 1), steps // 4)
    index = np.arange(order)
    signs = np.where(index[:, None] < index, -1, (-1.0) ** (index[:, None] - index + 1))
    system = np.zeros((order + 1, order + 1))
    system[:order] = (2 * index[:, None] + 1) * np.column_stack([signs, (-1.0) ** index]) / min(_SPAN, steps)
    step, feed = expm(system)[:order].T, np.zeros((len(history), len(signals) * order))
    feed[signals] = np.kron(np.eye(len(signals)), step[order])
    return feed.astype(np.float32), np.kron(np.eye(len(signals)), step[:order]).astype(np.float32)


def _rows(episodes: Episodes, columns: Columns) -> dict[str, np.ndarray]:
    departures, outcomes = columns.targets(episodes)
    onward, going = np.zeros(episodes.rows), episodes.followed
    if (decay := episodes.record.get(DECAY)) is not None:
        onward[going] = np.log(decay[going + 1] / decay[going])
    rows = {
        "departures": np.nan_to_num(departures),
        "known": np.isfinite(departures),
        "outcomes": outcomes,
        "means": np.column_stack([departures[:, 0], onward]),
        "goes on": episodes.steps > 0,
    }
    if episodes.choices is not None or not episodes.available.all():
        opened = np.ones((episodes.rows, episodes.action_count)) if episodes.choices is None else episodes.choices
        rows["open"] = np.column_stack([episodes.available, opened])
    return {name: values.astype(np.float32) for name, values in rows.items()}


def _initial(rows: dict[str, np.ndarray], tasks: int, columns: Columns, rng: np.random.Generator) -> Weights:
    inputs, memory = rows["standard"].shape[1], rows["standard"].shape[1] + _UNITS + rows["linear"].shape[1]
    outputs = COMPONENTS * (1 + 2 * len(columns.numbers) + sum(columns.sizes))
    layers = {
        "first": (memory, _WIDTH, 1),
        "second": (_WIDTH, _WIDTH, 1),
        "out": (_WIDTH, outputs, 0.1),
        "means": (_WIDTH, 3, 0.1),
    }
    if "open" in rows:
        layers |= {"open": (memory, _UNITS, 1), "opened": (_UNITS, rows["open"].shape[1], 0.1)}
    weights = {
        "vectors": 0.1 * rng.normal(size=(tasks, VECTOR)),
        "entry": rng.normal(size=(inputs, 3 * _UNITS)) / inputs**0.5,
        # Units start with time scales from one step to thirty (Tallec and Ollivier, 2018).
        "entry bias": np.append(-np.log(np.geomspace(0.5, 30, _UNITS)), np.zeros(2 * _UNITS))[None],
        "loop": rng.normal(size=(_UNITS, 3 * _UNITS)) / _UNITS**0.5,
        "move": 0.3 * rng.normal(size=(MEMBERS, rows["moves"].shape[1], 2 * _WIDTH)),
    }
    for name, (before, after, size) in layers.items():
        weights[name] = size * rng.normal(size=(MEMBERS, before, after)) / before**0.5
        weights[f"{name} bias"] = np.zeros((MEMBERS, 1, after))
    usual = np.log(rows["outcomes"].mean(axis=0) + 0.1 / len(rows["outcomes"]))
    weights["out bias"].reshape(MEMBERS, COMPONENTS, -1)[..., -len(usual) :] = usual
    weights["means bias"][..., ::2] = means_by(rows["outcomes"][:, 1].astype(int), rows["means"][:, 0])
    return {name: values.astype(np.float32) for name, values in weights.items()}


def _trained(
    weights: Weights,
    rows: dict[str, np.ndarray],
    episodes: Episodes,
    sizes: tuple[int, ...],
    jitter: Jitter,
    trend: Trend,
    personal: bool,
    rng: np.random.Generator,
    effort: float,
) -> Weights:
    """The running average of the weights that best predicted a tenth of the episodes."""
    pieces = episodes.chopped(max(episodes.rows // 50, 2 * _WINDOW))
    checking = pieces.per_row(rng.permutation(len(pieces)) % 10 == 1) * episodes.row_weights
    resamples = np.array([pieces.per_row(rng.gamma(6, 1 / 6, len(pieces))) for _ in range(MEMBERS)])
    resamples = (resamples * episodes.row_weights * (checking == 0)).astype(np.float32)
    states, members = np.zeros((episodes.rows, _UNITS), np.float32), np.arange(_WINDOWS) * MEMBERS // _WINDOWS
    prior, (best, layout) = np.float32(_PRIOR / episodes.rows), flattened(weights)

    def run(state: _Training, firsts: Ints, counts: Floats, named: np.ndarray, rate: float) -> tuple[_Training, float]:
        window = (firsts + np.arange(_WINDOW)[:, None]) % episodes.rows
        batch = {name: values[window] for name, values in rows.items()}
        batch |= {"counts": counts[members, window], "named": named.astype(np.float32), "state": states[firsts - 1]}
        batch = jitter.added_to(batch, rng) if rate else batch
        batch["departures"] = (batch["departures"] - trend.expected(batch["standard"], batch["moves"])) / trend.errors
        state, loss, states[window] = _update(state, batch, prior, np.float32(rate), layout, sizes)
        return state, float(loss)

    checked = np.resize(np.flatnonzero(checking)[::_WINDOW], (_CHECKED_BATCHES, _WINDOWS))
    checks = np.tile(checking, (MEMBERS, 1)).astype(np.float32)
    updates = int(_UPDATES * effort) // _CHECKS * _CHECKS
    state = _Training(best, best, moments_for(_OPTIMISER, best))
    least, usable = np.inf, np.flatnonzero(checking == 0)
    for update in range(1, updates + 1):
        rate = _RATE * min(update / 20, 1, 0.02 + 1.5 * (1 - update / updates))
        named = personal & (rng.random(_WINDOWS) > _UNNAMED)
        state = run(state, rng.choice(usable, _WINDOWS), resamples, named, rate)[0]
        if not update % (updates // _CHECKS):
            averaged, named = state._replace(weights=state.average), np.full(_WINDOWS, personal)
            loss = sum(run(averaged, firsts, checks, named, 0)[1] for firsts in checked) if checking.any() else -update
            if loss < least:
                best, least = state.average, loss
    return unflattened(np.array(best), layout)


def _loss(vector: Any, batch: dict[str, Any], prior: Any, layout: Layout, sizes: tuple[int, ...]) -> tuple[Any, Any]:
    weights = unflattened(vector, layout, jnp)
    vectors = weights["vectors"][batch["tasks"]] * batch["named"][:, None]
    standard = jnp.concatenate([batch["standard"][..., :-VECTOR], vectors], axis=-1)

    def advance(units: Any, row: tuple[Any, Any]) -> tuple[Any, Any]:
        units = gated(units * row[1][:, None], row[0], weights["loop"], jnp)
        return units, units

    units = jax.lax.scan(
        advance, batch["state"], (standard @ weights["entry"] + weights["entry bias"], batch["goes on"])
    )[1]
    own = batch | {"memory": jnp.concatenate([standard, units, batch["linear"]], axis=-1)}
    names = {"memory", "moves", "departures", "known", "outcomes", "means", "counts", "open"} & own.keys()
    own = {name: own[name].swapaxes(0, 1).reshape(MEMBERS, -1, *own[name].shape[2:]) for name in names}
    ahead = network.forecast(
        weights, network.hidden(weights, own["memory"], own["moves"], jnp), own["known"].shape[-1], jnp
    )

    errors = jnp.square((own["departures"][:, :, None] - ahead.centres) / ahead.spreads) / 2 + jnp.log(ahead.spreads)
    logs = jnp.concatenate(
        [jax.nn.log_softmax(each) for each in jnp.split(ahead.logits, np.cumsum(sizes)[:-1], -1)], -1
    )
    likelihoods = (logs * own["outcomes"][:, :, None]).sum(-1) - (errors * own["known"][:, :, None]).sum(-1)
    losses = -jax.nn.logsumexp(jax.nn.log_softmax(ahead.shares) + likelihoods, -1)
    # The reward's mean is what a policy is judged by, so it counts for more than any one column.
    means = jnp.stack([network.mean_rewards(ahead, own["outcomes"][..., 1]), ahead.means[..., 1]], axis=-1)
    losses += _REWARD_WEIGHT * jnp.square(means - own["means"]).sum(-1)
    if "open" in own:
        losses += optax.sigmoid_binary_cross_entropy(network.open_logits(weights, own["memory"], jnp), own["open"]).sum(
            -1
        )
    loss = (losses * own["counts"]).mean()
    return loss + prior * jnp.square(weights["vectors"]).sum(), (loss, units)


_OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99), optax.add_decayed_weights(0.15))


@partial(compiled, static_argnames=("layout", "sizes"))
def _update(state: _Training, batch: Any, prior: Any, rate: Any, layout: Layout, sizes: tuple[int, ...]) -> Any:
    gradients, (loss, units) = jax.grad(_loss, has_aux=True)(state.weights, batch, prior, layout, sizes)
    steps, moments = _OPTIMISER.update(gradients, state.moments, state.weights)
    weights = state.weights - rate * steps
    return _Training(weights, optax.incremental_update(weights, state.average, 1 / _AVERAGED), moments), loss, units

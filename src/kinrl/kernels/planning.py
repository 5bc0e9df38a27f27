"""Point-based backups and belief updates over sparse rows.

`transition` has a row for each (action, state), `observation` for each (action, next state) and `likelihood`
for each (action, observation). Alpha vectors are the columns of `[states, vectors]`, so the innermost loops
run along the vectors. Plain loops stand in for `np.zeros`, `sum` and the like, which are slow to compile.
"""

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.kernels.jit import kernel
from kinrl.kernels.simulation import Rows, draw_entry

# A state with less than this share of a belief is left out when choosing a vector, never when valuing one.
_NEGLIGIBLE = 1e-6
# Scores this close, relative to their size, differ only by float32 rounding: the earlier vector wins.
_TIE = 3e-7
# Beliefs at a smaller squared distance count as one.
_SAME = 1e-6


@kernel
def _best(weights: Floats, support: Ints, size: int | np.int64, vectors: Floats, scores: Floats) -> int:
    """The float32 vector with the highest sum of `weights[:size]` over the states `support[:size]`."""
    count = len(scores)
    for k in range(count):
        scores[k] = 0
    # Four states a pass: the loop is otherwise bound by loading and storing `scores`.
    whole = size - size % 4
    for i in range(0, whole, 4):
        s0, s1, s2, s3 = support[i], support[i + 1], support[i + 2], support[i + 3]
        w0, w1, w2, w3 = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for k in range(count):
            scores[k] += w0 * vectors[s0, k] + w1 * vectors[s1, k] + w2 * vectors[s2, k] + w3 * vectors[s3, k]
    for i in range(whole, size):
        s0, w0 = support[i], weights[i]
        for k in range(count):
            scores[k] += w0 * vectors[s0, k]
    best, bar = 0, np.float32(-np.inf)
    for k in range(count):
        if scores[k] > bar:
            best, bar = k, np.float32(scores[k] + _TIE * abs(scores[k]))
    return best


@kernel
def _gather(belief: Floats, weights: Floats, support: Ints) -> int:
    size = 0
    for state in range(len(belief)):
        weights[size], support[size] = belief[state], state
        size += belief[state] > _NEGLIGIBLE
    return size


@kernel
def best_vectors(beliefs: Floats, vectors: Floats) -> Ints:
    """`[beliefs]`: which of the float32 vectors is highest at each."""
    states, count = vectors.shape
    weights, support = np.empty(states, np.float32), np.empty(states, np.uint32)
    scores, chosen = np.empty(count, np.float32), np.empty(len(beliefs), np.int64)
    for i in range(len(beliefs)):
        chosen[i] = _best(weights, support, _gather(beliefs[i], weights, support), vectors, scores)
    return chosen


@kernel
def _predict(belief: Floats, action: int, transition: Rows, predicted: Floats) -> None:
    offsets, targets, chances = transition
    states = len(belief)
    for state in range(states):
        predicted[state] = 0
    for state in range(states):
        weight, row = belief[state], action * states + state
        if weight > 0:
            for entry in range(offsets[row], offsets[row + 1]):
                predicted[targets[entry]] += weight * chances[entry]


@kernel
def update_beliefs(beliefs: Floats, actions: Ints, seen: Ints, transition: Rows, likelihood: Rows) -> Floats:
    """Bayes' rule. An observation that is -1, or impossible, carries no news; nor does an impossible step."""
    offsets, targets, chances = likelihood
    count, states = beliefs.shape
    observations = (len(offsets) - 1) * states // (len(transition[0]) - 1)
    updated, predicted = np.empty((count, states)), np.empty(states)
    for i in range(count):
        _predict(beliefs[i], actions[i], transition, predicted)
        mass = total = 0.0
        for state in range(states):
            mass += predicted[state]
            updated[i, state] = 0
        if seen[i] >= 0:
            row = actions[i] * observations + seen[i]
            for entry in range(offsets[row], offsets[row + 1]):
                updated[i, targets[entry]] = predicted[targets[entry]] * chances[entry]
                total += updated[i, targets[entry]]
        for state in range(states):
            if total > 1e-200:
                updated[i, state] /= total
            else:
                updated[i, state] = predicted[state] / mass if mass > 1e-200 else beliefs[i, state]
    return updated


@kernel
def choose_plans(
    beliefs: Floats, vectors: Floats, coarse: Floats, reward: Floats, discount: float,
    transition: Rows, likelihood: Rows,
) -> tuple[Ints, int]:  # fmt: skip
    """The best action at each belief, then the vector to follow after each observation.

    `coarse` is `vectors` in float32. Returns `[beliefs, 1 + observations]` and the multiply-adds spent.
    """
    offsets, targets, chances = likelihood
    actions, (states, count) = len(reward), vectors.shape
    observations = (len(offsets) - 1) // actions
    weights, support = np.empty(states, np.float32), np.empty(states, np.uint32)
    scores, predicted = np.empty(count, np.float32), np.empty(states)
    plans, follow = np.empty((len(beliefs), 1 + observations), np.int64), np.empty(observations, np.int64)
    # After an observation that a belief rules out, follow what the observation alone suggests.
    fallback, work = np.empty(actions * observations, np.int64), 0
    for row in range(len(fallback)):
        size = np.int64(offsets[row + 1] - offsets[row])
        for k in range(size):
            weights[k], support[k] = chances[offsets[row] + k], targets[offsets[row] + k]
        fallback[row] = _best(weights, support, size, coarse, scores)

    for i in range(len(beliefs)):
        bar = -np.inf
        for action in range(actions):
            _predict(beliefs[i], action, transition, predicted)
            value = 0.0
            for state in range(states):
                value += beliefs[i, state] * reward[action, state]
            for seen in range(observations):
                row = action * observations + seen
                entries, mass, size = range(offsets[row], offsets[row + 1]), 0.0, np.int64(0)
                for entry in entries:
                    mass += predicted[targets[entry]] * chances[entry]
                follow[seen] = fallback[row]
                if mass < 1e-30:
                    continue
                for entry in entries:
                    share = predicted[targets[entry]] * chances[entry] / mass
                    weights[size], support[size] = share, targets[entry]
                    size += share > _NEGLIGIBLE
                best = follow[seen] = _best(weights, support, size, coarse, scores)
                work += (size + 8) * count
                for entry in entries:
                    state = targets[entry]
                    value += discount * predicted[state] * chances[entry] * vectors[state, best]
            if value > bar:
                bar, plans[i, 0] = value + 1e-10 * abs(value), action
                for seen in range(observations):
                    plans[i, 1 + seen] = follow[seen]
    return plans, work


@kernel
def back_up(
    vectors: Floats, bounds: Ints, follow: Ints, reward: Floats, discount: float,
    transition: Rows, observation: Rows, sweeps: int,
) -> Floats:  # fmt: skip
    """The vectors of plans that act once, then follow the vector `follow[observation, plan]`.

    Plans `bounds[a]` up to `bounds[a + 1]` take action `a`. Further sweeps feed the result back in.
    """
    states, count = len(vectors), follow.shape[1]
    for _ in range(sweeps):
        result = np.empty((states, count))
        for action in range(len(reward)):
            first, last = bounds[action], bounds[action + 1]
            if first == last:
                continue
            ahead = np.empty((states, last - first))
            offsets, targets, chances = observation
            for state in range(states):
                row = action * states + state
                for k in range(last - first):
                    ahead[state, k] = 0
                for entry in range(offsets[row], offsets[row + 1]):
                    chance, picks = discount * chances[entry], follow[targets[entry], first:last]
                    for k in range(len(picks)):
                        ahead[state, k] += chance * vectors[state, picks[k]]
            offsets, targets, chances = transition
            for state in range(states):
                row, values = action * states + state, result[state, first:last]
                for k in range(len(values)):
                    values[k] = reward[action, state]
                for entry in range(offsets[row], offsets[row + 1]):
                    chance, target = chances[entry], targets[entry]
                    for k in range(len(values)):
                        values[k] += chance * ahead[target, k]
        vectors = result
    return vectors


@kernel
def wander(
    starts: Floats, vectors: Floats, vector_actions: Ints, guide: Ints, patience: float, depth: int,
    least_noise: float, transition: Rows, observation: Rows, likelihood: Rows, uniforms: Floats,
) -> Floats:  # fmt: skip
    """One belief for each row of `uniforms` `[beliefs, 8]`, met on simulated trials from the start beliefs.

    A trial follows the float32 vectors, or `guide` (the best action were the state in view), with its own
    share of random actions. It goes on with probability `patience`, for at most `depth` steps.
    """
    states = len(guide)
    actions = (len(transition[0]) - 1) // states
    met, belief = np.empty((len(uniforms), states)), starts[:1]
    action, seen = np.empty(1, np.int64), np.empty(1, np.int64)
    state, step, guided, noise = 0, depth, False, 0.0
    for i in range(len(met)):
        draws = uniforms[i]
        if step >= depth or draws[0] > patience:
            start = int(draws[1] * len(starts))
            belief, state, step, left = starts[start : start + 1], 0, 0, draws[2]
            while state < states - 1 and left >= belief[0, state]:
                left -= belief[0, state]
                state += 1
            guided, noise = draws[3] < 0.25, max(least_noise, (4 * draws[3] % 1) ** 4)
        if draws[4] < noise:
            action[0] = int(draws[5] * actions)
        else:
            action[0] = guide[state] if guided else vector_actions[best_vectors(belief, vectors)[0]]
        entry = draw_entry(transition, action[0] * states + state, draws[6])
        step += 1
        if entry < 0:
            step = depth
        else:
            state = int(transition[1][entry])
            entry = draw_entry(observation, action[0] * states + state, draws[7])
            seen[0] = observation[1][entry] if entry >= 0 else -1
            belief = update_beliefs(belief, action, seen, transition, likelihood)
        for other in range(states):
            met[i, other] = belief[0, other]
    return met


@kernel
def spread_out(places: Floats, kept: int, quota: int, luck: Floats) -> Ints:
    """Which points of `[dimensions, points]` to add to the first `kept`, to make at most `quota`.

    Each pick has the largest `luck` times squared distance from the picks so far, as in k-means++ seeding.
    """
    count = len(luck)
    nearest, distances = np.empty(count, np.float32), np.empty(count, np.float32)
    for k in range(count):
        nearest[k] = 4
    picks = np.empty(quota, np.int64)
    for turn in range(quota):
        picks[turn] = turn
        if turn >= kept:
            bar = np.float32(0)
            for k in range(kept, count):
                if nearest[k] * luck[k] > bar and nearest[k] > _SAME:
                    picks[turn], bar = k, nearest[k] * luck[k]
            if bar == 0:
                return picks[kept:turn]
        for k in range(count):
            distances[k] = 0
        for axis in range(len(places)):
            centre = places[axis, picks[turn]]
            for k in range(count):
                distances[k] += (places[axis, k] - centre) * (places[axis, k] - centre)
        for k in range(count):
            nearest[k] = min(nearest[k], distances[k])
    return picks[kept:]

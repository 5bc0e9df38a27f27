"""Runs in a model, against a slow twin and against exact values."""

import numpy as np
import pytest

from kinrl.arrays import normalized, pick
from kinrl.models.rollout import moments, returns
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.model import Model

CHANCES = np.array([0.2, 0.0, 0.8], np.float32)


def random_model(rng, states, code_counts):
    def rows(*shape):
        return rng.dirichlet(np.ones(shape[-1]), shape[:-1])

    columns = [np.vstack([np.ones(states), rows(states, count - 1).T]) for count in code_counts]
    arrays = {
        "start": rows(states),
        "transition": rows(4, states, states),
        "observation": np.vstack([np.zeros((0, states)), *columns]),
        "forced": rng.uniform(0, 0.4, states),
        "favourite": rows(states, 3).T,
        "reward": rng.normal(size=(4, states)),
        "ending": rng.uniform(0, 0.2, (4, states)),
    }
    return Model(
        code_counts=np.array(code_counts, int), **{name: each.astype(np.float32) for name, each in arrays.items()}
    )


@pytest.mark.parametrize(("states", "code_counts"), [(1, [3]), (5, []), (7, [4, 3, 6])])
def test_each_step_equals_a_plain_one_on_the_same_draws(states, code_counts):
    model, firsts = (
        random_model(np.random.default_rng(0), states, code_counts),
        np.ones((40, len(code_counts)), np.int16),
    )
    policy, rng = DeterministicController.constant(CHANCES, len(code_counts)), np.random.default_rng(1)
    beliefs, seen, survival = model.begin(firsts), firsts, np.ones(40)
    for moment in moments(model, policy, firsts, 6, np.random.default_rng(1)):
        uniforms = rng.random((40, 2 + len(code_counts))).T
        moves = np.where(uniforms[1] < beliefs @ model.forced, 3, pick(np.tile(CHANCES, (40, 1)), uniforms[0]))
        weighed = normalized(beliefs * model.evidence[moves])
        np.testing.assert_array_equal(moment.moves, moves)
        np.testing.assert_array_equal(moment.observations, seen)
        np.testing.assert_allclose(moment.rewards, (weighed * model.reward[moves]).sum(axis=1), atol=1e-5)
        np.testing.assert_allclose(moment.survival, survival, atol=1e-5)
        survival = survival * (1 - (weighed * model.ending[moves]).sum(axis=1))
        beliefs, seen = normalized(model.predict(beliefs, moves)), firsts.copy()
        for column, (first, count) in enumerate(zip(model.column_starts, code_counts, strict=True)):
            table = model.observation[first : first + count]
            seen[:, column] = 1 + pick(beliefs @ table[1:].T, uniforms[2 + column])
            beliefs = normalized(beliefs * table[seen[:, column]])


def test_the_mean_return_of_a_blind_policy_is_its_exact_value():
    model, firsts = random_model(np.random.default_rng(2), 6, [5]), np.ones((20_000, 1), np.int16)
    discounts = 0.9 ** np.arange(8)
    policy, rng = DeterministicController.constant(CHANCES, 1), np.random.default_rng(3)
    found = returns([*moments(model, policy, firsts, len(discounts), rng)], discounts)
    assert abs(found.mean() - model.blind_value(CHANCES, firsts, discounts)) < 4 * found.std() / len(found) ** 0.5

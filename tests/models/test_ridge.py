import numpy as np
import pytest

from kinrl.arrays import gram
from kinrl.models.ridge import Ridge

BLOCKS = np.array([0, 1, 1, 2, 2, 2])


def regression(rng, weights, rows=600, noise=0.3):
    """`weights` is `[actions, terms]`."""
    design = np.column_stack([np.ones(rows), rng.normal(size=(rows, len(BLOCKS) - 1))])
    actions = rng.integers(len(weights), size=rows)
    return design, actions, (design * weights[actions]).sum(axis=1) + noise * rng.normal(size=rows)


def sums(design, actions, targets, count=3):
    own = [actions == action for action in range(count)]
    return [gram(design[rows]) for rows in own], np.array([design[rows].T @ targets[rows] for rows in own])


def solved_directly(design, actions, targets, penalties, count=3):
    """One system in the shared weights and every action's departures."""
    wide = np.hstack([design, *(design * (actions == action)[:, None] for action in range(count))])
    prior = np.diag(np.concatenate([penalties[0, BLOCKS], *[penalties[1, BLOCKS]] * count]))
    shared, *own = np.linalg.solve(wide.T @ wide + prior, wide.T @ targets).reshape(count + 1, -1)
    return shared + own


@pytest.mark.parametrize("taken", [3, 2], ids=["every action", "one never taken"])
def test_the_factorised_solution_is_that_of_the_whole_system(taken):
    rng = np.random.default_rng(0)
    data = regression(rng, rng.normal(size=(taken, 6)), rows=80)
    grams, moments = sums(*data)
    penalties = np.array([[1e-6, 3, 40], [2, 0.5, 90]])
    model = Ridge(grams, BLOCKS, penalties)
    np.testing.assert_allclose(model.solve(moments), solved_directly(*data, penalties), atol=1e-8)
    several = model.solve(np.stack([moments, -2 * moments], axis=-1))
    np.testing.assert_allclose(several, model.solve(moments)[..., None] * [1, -2], atol=1e-10)


def test_the_evidence_switches_off_what_is_useless_and_shares_what_is_shared():
    weights = np.array([[level, 2, -1, 0, 0, 0] for level in (0, 1, 3)], float)
    data = regression(np.random.default_rng(0), weights)
    grams, moments = sums(*data)
    model = Ridge(grams, BLOCKS)
    model.tune(moments, data[2] @ data[2])
    found, unpenalized = model.solve(moments), solved_directly(*data, np.full((2, 3), 1e-6))
    np.testing.assert_allclose(found, weights, atol=0.05)
    np.testing.assert_allclose(found, solved_directly(*data, model.penalties), atol=1e-3)
    assert np.abs(found - weights)[:, 1:].mean() < np.abs(unpenalized - weights)[:, 1:].mean() / 2


@pytest.mark.parametrize("seed", range(3))
def test_near_copies_of_a_useful_term_keep_its_effect(seed):
    rng = np.random.default_rng(seed)
    signal, actions = rng.normal(size=600), rng.integers(3, size=600)
    design = np.column_stack([np.ones(600), signal[:, None] + 0.01 * rng.normal(size=(600, 12))])
    targets = 0.5 * signal + rng.normal(size=600)
    grams, moments = sums(design, actions, targets)
    model = Ridge(grams, np.arange(13))
    model.tune(moments, targets @ targets)
    np.testing.assert_allclose(model.solve(moments)[:, 1:].sum(axis=1), 0.5, atol=0.2)


def test_a_constant_target_is_fitted_as_that_constant():
    design, actions, _ = regression(np.random.default_rng(0), np.zeros((3, 6)))
    grams, moments = sums(design, actions, np.full(600, 7.0))
    model = Ridge(grams, BLOCKS)
    model.tune(moments, 600 * 49.0)
    np.testing.assert_allclose(model.solve(moments), [[7, 0, 0, 0, 0, 0]] * 3, atol=1e-6)


def test_a_gram_matrix_is_summed_in_batches(monkeypatch):
    monkeypatch.setattr("kinrl.arrays._GRAM_ROWS", 7)
    left, right = np.random.default_rng(0).normal(size=(2, 30, 4))
    np.testing.assert_allclose(gram(left), left.T @ left)
    np.testing.assert_allclose(gram(left, right[:, 0]), left.T @ right[:, 0])

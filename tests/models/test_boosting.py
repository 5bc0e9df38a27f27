import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from kinrl.kernels.forests import grow
from kinrl.models.boosting import BINS, Binned, relevance


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("most", [1, 2, 9, 40])
def test_a_tree_parts_the_rows_as_scikit_learns_does(seed, most):
    rng = np.random.default_rng(seed)
    features = rng.integers(12, size=(500, 4)) / 4
    targets, binned = rng.normal(np.sin(3 * features[:, 0]) * features[:, 1]), Binned.of(features)
    (offers, made), leaves = np.empty((2, most, 5)), np.zeros(500, np.uint8)
    count = grow(binned.codes, targets, 400, 20, 1e-12, np.zeros((most, 4, BINS, 2)), offers, made, leaves)
    np.testing.assert_array_equal(binned.tree(made[: count - 1]).leaves_of(features)[0], leaves)

    twin = DecisionTreeRegressor(max_leaf_nodes=max(most, 2), min_samples_leaf=20).fit(features[:400], targets[:400])
    expected = twin.apply(features[:400]) * (most > 1)
    assert len({*zip(leaves, expected, strict=False)}) == count == len({*expected})
    errors = [np.square(own - own.mean()).sum() for own in (targets[:400][expected == each] for each in {*expected})]
    assert made[: count - 1, 0].sum() == pytest.approx(400 * targets[:400].var() - sum(errors), abs=1e-8)


def test_thresholds_lie_between_values_and_set_a_rare_one_apart():
    values = np.column_stack([np.arange(1000.0), np.arange(1000) == 5, 1 + 2.0**-52 * (np.arange(1000) % 3)])
    binned = Binned.of(values)
    assert binned.thresholds[0][:2].tolist() == [0.5, 15.5] and binned.codes.max(axis=0).tolist() == [BINS - 1, 1, 2]


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_a_curve_a_rare_flag_and_a_small_effect_of_the_move_stand_out(scale):
    rng = np.random.default_rng(0)
    features, moves = rng.normal(size=(4000, 30)), rng.integers(2, size=4000)
    features[:, 7] = rng.random(4000) > 0.012
    targets = rng.normal(features[:, 3] ** 2 + 6 * features[:, 7] + (moves - 0.5) * np.sign(features[:, 20]))
    shares = relevance(features, moves, [scale * targets], rng)
    assert set(np.argsort(shares)[-3:]) == {3, 7, 20}
    assert shares.sum() == pytest.approx(2)


@pytest.mark.parametrize(("rows", "features"), [(1, 3), (50, 3), (500, 0), (500, 3)])
def test_nothing_matters_to_a_constant_target(rows, features):
    rng = np.random.default_rng(0)
    shares = relevance(rng.normal(size=(rows, features)), np.zeros(rows, int), [np.ones(rows)], rng)
    np.testing.assert_array_equal(shares, np.zeros(features))

from dataclasses import replace

import numpy as np
import pytest

from kinrl.models.boosted_q import BoostedQ
from kinrl.policies import forests
from kinrl.policies.forests import Forest

STUMP = Forest(np.array([0]), np.array([1]), np.array([0.5]), np.array([[-1, -2]]), np.array([[1.0, 0], [0, 2]]))


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    features = np.column_stack([rng.normal(size=(800, 3)), rng.integers(3, size=800)])
    return features, np.sin(2 * features[:, 0]) + features[:, 1] * features[:, 3] + 0.1 * rng.normal(size=800)


@pytest.mark.parametrize("rows", [1, 30, 800], ids=["one row", "by levels", "compiled"])
def test_a_forest_sums_the_leaves_at_the_end_of_each_rows_paths(data, rows, monkeypatch):
    monkeypatch.setattr(forests, "_ROWS_AT_ONCE", 300)
    model = BoostedQ(data[0], np.arange(800), np.zeros(800, int), 1, data[1], np.zeros(800), np.random.default_rng(0))
    forest, features = model.scorer(model.fit(data[1]), 1), data[0][:rows].copy()
    features[0, forest.splits[0]] = forest.thresholds[0]

    def value(node, row):
        while node >= 0:
            node = forest.children[node, int(row[forest.splits[node]] > forest.thresholds[node])]
        return forest.values[~node, 0]

    assert len(forest.splits) > 50
    expected = [sum(value(root, row) for root in forest.roots) for row in features]
    np.testing.assert_allclose(forest.scores(features)[:, 0], expected)


def test_boosted_q_predicts_as_the_forest_that_it_leaves(data):
    (features, targets), rng = data, np.random.default_rng(0)
    moves = rng.integers(2, size=800)
    targets = targets + moves * np.sign(features[:, 2])
    model = BoostedQ(features, np.arange(800), moves, 2, targets, np.zeros(800), rng)
    values = model.fit(targets)
    scores = model.scorer(values, 2).scores(features)
    np.testing.assert_allclose(scores, model.predict(values), atol=1e-10)
    assert (scores.argmax(axis=1) == (features[:, 2] > 0)).mean() > 0.95


def test_a_stump_and_its_renumbering():
    features = np.array([[9, 0.5], [0, 0.51]])
    assert STUMP.scores(features).tolist() == [[1, 0], [0, 2]]
    assert STUMP.renumbered(np.array([1, 0])).scores(features[:, ::-1]).tolist() == [[1, 0], [0, 2]]


@pytest.mark.parametrize("children", [[[0, -1]], [[-1, 1]], [[-1, -3]]], ids=["a loop", "no split", "no leaf"])
def test_a_damaged_tree_cannot_be_built(children):
    with pytest.raises(ValueError, match="a tree"):
        replace(STUMP, children=np.array(children))


@pytest.mark.parametrize("rows", [1, 100])
def test_a_tree_never_reads_past_its_features(rows):
    with pytest.raises(IndexError):
        STUMP.scores(np.zeros((rows, 1)))


@pytest.mark.parametrize("seed", range(3))
def test_a_move_that_the_logger_makes_in_good_states_is_not_taken_for_good_everywhere(seed):
    rng = np.random.default_rng(seed)
    up = (rng.random((4000, 8)) < 0.75) * 1.0
    rests = np.where(rng.random(4000) < 0.1, rng.random(4000) < 0.2, up.sum(axis=1) >= 7)
    levels = 3 * up.sum(axis=1)
    targets = levels - 2 * rests + 4 * rng.normal(size=4000)
    model = BoostedQ(up, np.arange(4000), rests * 1, 2, targets, levels, rng)
    poor = model.predict(model.fit(targets))[up.sum(axis=1) <= 5]
    assert np.mean(poor[:, 1] - poor[:, 0]) == pytest.approx(-2, abs=1)

import numpy as np
import pytest
from drift_worlds import Reactor

import kinrl
from kinrl.features.catalogue import history_of
from kinrl.learners.distiller import Distiller
from kinrl.models.safeguards import Safeguard, safeguards_of
from kinrl.policies.forests import Forest

HIGH, LOW = Safeguard(1, True, 3.0, 2), Safeguard(1, False, -3.0, 0)


def found_in(frame):
    log = kinrl.read_log(frame, observation="x*")
    columns = range(len(log.codebook.columns))
    return safeguards_of(log.episodes, history_of(log.episodes, log.codebook, memory=False), columns)


@pytest.mark.parametrize("seed", range(4))
def test_the_logger_is_seen_to_cool_what_is_hottest(seed):
    frame = Reactor().log(3000, seed)
    hot = [each for each in found_in(frame) if each.over]
    assert {each.action for each in hot} == {0}
    assert all(0 < (frame["x0"] > each.threshold).sum() <= 45 for each in hot)


def test_columns_that_the_logger_ignores_seldom_have_any():
    world = Reactor(useless=20)
    assert sum(each.feature > 0 for seed in range(3) for each in found_in(world.log(3000, seed))) <= 3


def test_the_later_safeguard_holds_and_the_tree_decides_the_rest():
    tree = Forest.constant(np.eye(3)[1])
    for each in (LOW, HIGH, Safeguard(1, True, 5.0, 0)):
        tree = each.put_before(tree, np.eye(3)[each.action])
    features = np.column_stack([np.zeros(6), [-4, -3, 0, 3, 4, 6]])
    assert tree.scores(features).argmax(axis=1).tolist() == [0, 0, 1, 1, 2, 0]
    assert LOW.is_kept_by(tree) and not HIGH.is_kept_by(tree)


@pytest.mark.parametrize("seed", range(3))
def test_a_tree_keeps_its_safeguards_within_its_size_or_owns_up(seed):
    features = np.random.default_rng(seed).uniform(-1, 1, (2000, 2))
    distiller = Distiller(features, 1.0 - np.eye(3)[(features[:, 0] > 0) * 1], np.ones(2000))
    (small, failed), (tree, loss) = distiller.trees([1, 4], [HIGH, LOW])
    assert (len(small.values), failed, len(tree.values)) == (1, np.inf, 4) and loss < 0.02
    far = np.array([[-0.5, 4], [0.5, 4], [0.5, -4], [0.5, 0], [-0.5, 0]])
    assert tree.scores(far).argmax(axis=1).tolist() == [2, 2, 0, 1, 0]

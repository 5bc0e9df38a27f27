"""Endings are rare, and what a policy does to their odds can outweigh its rewards."""

import numpy as np
import pytest
from numeric_worlds import World

import kinrl
from kinrl.serving.world import World as Learnt
from kinrl.simulator.runs import Runs


class Subscribers(World):
    steps, explore = 60, 1.0

    def start(self, count, rng):
        self.count = count

    def observe(self, rng):
        return rng.normal(size=self.count)

    def step(self, actions, rng):
        return rng.normal(2 + actions / 2), rng.random(self.count) < 0.02 + 0.08 * actions

    def rule(self, seen):
        return np.zeros(len(seen), int)


def test_each_action_ends_as_many_episodes_as_it_did_in_the_log():
    log = kinrl.read_log(Subscribers().log(6000, 0), observation="x*")
    world = Learnt.of(kinrl.fit(log, method="fitted-q", folds=0)._result, log)
    rng = np.random.default_rng(0)
    runs = Runs(world.simulator, starts := world.starts(5000, rng), rng)
    actions = rng.integers(2, size=(60, 5000))
    ended = np.array([runs.step(each, restart=runs.steps == 59, pool=starts).ended for each in actions])
    for action in (0, 1):
        logged = log.episodes.endings[log.episodes.actions == action].mean()
        assert ended[actions == action].mean() == pytest.approx(logged, rel=0.12)

"""Copying what the logger does when it is not exploring."""

import numpy as np
import pytest
from numeric_worlds import World
from players import player_of

import kinrl


class Scored(World):
    """The logger's rule is the best one, and rewards are too noisy to learn it from."""

    steps, discount, explore, trials = 1, 1.0, 0.1, 5000

    def __init__(self, seed, actions):
        self.actions = actions
        super().__init__(seed)

    def draw(self, rng):
        self.weights = rng.normal(size=(6, self.actions))

    def start(self, count, rng):
        self.seen = rng.normal(size=(count, 6))

    def observe(self, rng):
        return self.seen

    def step(self, actions, rng):
        return rng.normal((self.seen @ self.weights)[np.arange(len(actions)), actions], 10), True

    def rule(self, seen):
        return (seen @ self.weights).argmax(axis=1)


@pytest.mark.parametrize(("seed", "actions"), [(0, 2), (1, 4), (2, 5)])
def test_a_rule_that_weighs_several_numbers_is_copied_closely_enough_to_beat_it(seed, actions, tmp_path):
    world = Scored(seed, actions)
    kinrl.fit(world.log(5000, seed), observation="x*", seed=seed).save(tmp_path / "fit")
    player = player_of(world, kinrl.load(tmp_path / "fit"))
    assert world.value(player) > world.logger_value()

"""Which models value a log of labels."""

import numpy as np
import pytest
from numeric_worlds import World

import kinrl


class Machines(World):
    """Each of eight breaks down on its own, and one at a time can be mended."""

    actions, steps, discount, explore = 8, 30, 0.9, 1.0

    def start(self, count, rng):
        self.up = np.ones((count, 8), bool)

    def observe(self, rng):
        return self.up * 1.0

    def step(self, actions, rng):
        rewards = self.up @ np.arange(1, 9)
        self.up = (self.up & (rng.random(self.up.shape) > 0.15)) | (actions[:, None] == np.arange(8))
        return rewards, False

    def rule(self, seen):
        return np.zeros(len(seen), int)


class Sensors(World):
    """One machine breaks down unseen, and three sensors tell of it."""

    steps, discount, explore = 30, 0.9, 1.0

    def start(self, count, rng):
        self.up = np.ones(count, bool)

    def observe(self, rng):
        return (self.up[:, None] ^ (rng.random((len(self.up), 3)) < 0.2)) * 1.0

    def step(self, actions, rng):
        rewards = self.up - 0.3 * actions
        self.up = (self.up & (rng.random(len(actions)) > 0.3)) | (actions == 1)
        return rewards, False

    def rule(self, seen):
        return np.zeros(len(seen), int)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("world", "modelled"), [(Machines(), False), (Sensors(), True)])
def test_a_hidden_state_model_judges_only_if_its_beliefs_hold_what_the_row_shows(world, modelled, seed):
    value = kinrl.evaluate(world.log(4000, seed), "always=1", discount=world.discount, observation="x*")
    assert ("model" in value.others) == modelled

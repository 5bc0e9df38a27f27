"""A logger that goes by the clock, in episodes whose rewards drift with it."""

import numpy as np
import pytest
from numeric_worlds import World

import kinrl
from kinrl.features.catalogue import history_of


class Recovery(World):
    """Patients mend whatever is done. The protocol starts a drug halfway, and the drug does a little harm."""

    steps, discount, explore = 20, 1.0, 0.2

    def start(self, count, rng):
        self.day = np.zeros(count)

    def observe(self, rng):
        return rng.normal(size=len(self.day))

    def step(self, actions, rng):
        self.day += 1
        return 0.2 * self.day - 0.2 * actions + rng.normal(0, 0.5, len(actions)), False

    def rule(self, seen):
        return (self.day >= 10) * 1


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("hidden", [[], ["propensity"]])
def test_the_days_passing_is_not_credited_to_the_drug(hidden, seed):
    world = Recovery()
    log = world.log(2900, seed).drop(hidden)
    always = kinrl.evaluate(log, "always=1", discount=world.discount, observation="x*")
    assert always.verdict != "better" and always.gain.low < -2  # The true gain.


@pytest.mark.parametrize(("explore", "reads_clock"), [(0.2, True), (1.0, False)])
def test_long_episodes_have_a_clock_only_if_the_logger_has(explore, reads_clock):
    world = Recovery()
    world.explore = explore
    log = kinrl.read_log(world.log(400, 0), observation="x*")
    assert ("the step" in history_of(log.episodes, log.codebook).names) is reads_clock

"""A logger that strays so seldom that the log never shows what keeping to another action does."""

import numpy as np
import pytest
from numeric_worlds import World
from players import player_of

import kinrl
from kinrl.learners.shape import LogShape
from kinrl.models.behaviour import effective_stretches


class Nagging(World):
    """A reminder helps, until several in a row make people give up."""

    steps, discount, explore, actions = 25, 0.95, 0.05, 3

    def start(self, count, rng):
        self.annoyance = np.zeros(count)

    def observe(self, rng):
        return rng.normal(size=len(self.annoyance))

    def step(self, actions, rng):
        self.annoyance = 0.8 * self.annoyance + (actions == 1)
        return (actions == 1) - 3 * (self.annoyance > 3) + rng.normal(0, 0.3, len(actions)), False

    def rule(self, seen):
        return np.zeros(len(seen), int)


@pytest.mark.parametrize("seed", range(2))
def test_a_gain_at_single_decisions_is_not_taken_to_last(seed):
    world = Nagging()
    fitted = kinrl.fit(world.log(2500, seed), world.discount, observation="x*", seed=seed)
    assert fitted.value.verdict != "better" or world.value(player_of(world, fitted)) > world.logger_value()
    always = kinrl.evaluate(world.log(2500, seed), "always=1", discount=world.discount, observation="x*")
    assert always.verdict == "unclear" and always.per_decision.verdict == "better"


@pytest.mark.parametrize(("explore", "simulated"), [(0.05, True), (1.0, False)])
def test_a_log_that_cannot_rule_out_lasting_effects_gets_a_simulator(explore, simulated, monkeypatch):
    monkeypatch.setattr("kinrl.learners.shape.LEAST_SIMULATED_ROWS", 3000)
    world = Nagging()
    world.explore, world.step = explore, lambda actions, rng: (rng.normal(actions == 1), False)
    shapes = [LogShape.of(kinrl.read_log(world.log(6000, seed), observation="x*")) for seed in range(4)]
    assert {each.simulated for each in shapes if not each.looks_ahead} == {simulated}


def test_effective_stretches_are_those_that_match_by_chance():
    assert effective_stretches(np.ones(10), 1000) == 1000
    assert effective_stretches(10.0 * (np.arange(10) == 0), 5000) == pytest.approx(5)
    assert effective_stretches(np.zeros(10), 5000) == 0

"""Actions that show in the labels only some steps later."""

import numpy as np
import pytest
from numeric_worlds import World
from players import player_of
from state_worlds import Garnet, Habits

import kinrl
from kinrl import worlds
from kinrl.learners import shape


class Shower(World):
    """The heat follows the tap three steps late, so a logger that reacts at once overshoots."""

    actions, steps, explore, trials = 3, 40, 0.3, 500

    def start(self, count, rng):
        self.pipe, self.heat = np.zeros((count, 3), int), rng.integers(-2, 3, count)

    def observe(self, rng):
        return self.heat

    def step(self, actions, rng):
        rewards, drift = -np.abs(self.heat) - 0.1 * (actions != 1), rng.choice(3, len(actions), p=[0.15, 0.8, 0.05])
        self.pipe = np.column_stack([self.pipe[:, 1:], actions - 1])
        self.heat = (self.heat + self.pipe[:, 0] + drift - 1).clip(-3, 3)
        return rewards, False

    def rule(self, seen):
        return 1 - np.sign(seen[:, 0]).astype(int)


class Rebound(World):
    """Each dose changes the chance of pain by these amounts, at the next step and at those after it."""

    steps = 40

    def __init__(self, *effects):
        super().__init__()
        self.effects = np.array(effects)

    def start(self, count, rng):
        self.doses, self.pain = np.zeros((count, len(self.effects))), np.zeros(count, int)

    def observe(self, rng):
        return self.pain

    def step(self, actions, rng):
        rewards, self.doses = rng.normal(-self.pain, 0.3), np.column_stack([actions, self.doses[:, :-1]])
        self.pain = 1 * (rng.random(len(actions)) < 0.35 + self.doses @ self.effects)
        return rewards, False

    def rule(self, seen):
        return np.zeros(len(seen), int)


def shape_of(world, seed):
    return shape.LogShape.of(kinrl.read_log(world.log(4000, seed), observation="x*"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "world",
    [Shower(), Rebound(0, 0, 0.5), Rebound(*[0] * 11, 0.5), Rebound(-0.3, 0, 0, 0, 0.5), Rebound(-0.3, *[0.08] * 6)],
    ids=["lasting", "passing", "very late", "paid back at once", "paid back slowly"],
)
def test_an_effect_that_shows_late_is_found(world, seed):
    found = shape_of(world, seed)
    assert found.dead_time
    assert found.steered


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "world",
    [Rebound(0), Rebound(0.5), Rebound(0.3, 0.15, 0.08, 0.04), Garnet(), Habits()],
    ids=["no effect", "immediate", "fading", "in full view", "sticky and hidden"],
)
def test_an_effect_that_fades_is_left_to_the_models_of_labels(world, seed):
    assert not shape_of(world, seed).dead_time


@pytest.mark.parametrize("seed", range(3))
def test_a_world_of_hidden_states_has_no_dead_time(seed):
    log = worlds.collect(worlds.random_pomdp(seed), episodes=100, steps=40, seed=seed)
    assert not shape.LogShape.of(log).dead_time


def test_leaving_the_tap_alone_is_not_credited_with_what_was_in_the_pipe(monkeypatch):
    monkeypatch.setattr(shape, "LEAST_SIMULATED_ROWS", 1000)
    world = Shower()
    fitted = kinrl.fit(world.log(2000, 0), world.discount, observation="x*")
    earned = world.value(player_of(world, fitted))
    assert earned > max(world.logger_value(), fitted.value.policy.low)

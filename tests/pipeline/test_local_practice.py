"""Tasks that need opposite actions, and are told apart by nothing that a row shows."""

import numpy as np
import pytest
from numeric_worlds import World
from players import player_of

import kinrl
from kinrl.learners.shape import LogShape


class Clinics(World):
    """Each of two treatments suits half of the clinics, and shows at the next visit. Each clinic favours its own."""

    tasks, steps, trials = 20, 30, 1000

    def start(self, count, rng):
        self.well = rng.integers(2, size=count)

    def observe(self, rng):
        return rng.normal(self.well, 0.1)

    def step(self, actions, rng):
        rewards = rng.normal(0.1 * actions + self.well, 0.3)
        self.well = 1 * (rng.random(len(actions)) < np.where(actions == self.task % 2, 0.8, 0.2))
        return rewards, False

    def rule(self, seen):
        return self.task % 2


class Trial(Clinics):
    explore = 1.0


class Caseloads(Clinics):
    """One rule for all, which treats oftener where more are ill."""

    def rule(self, seen):
        return 1 * (seen[:, 0] < 0.5)


def shape_of(world, seed):
    return LogShape.of(kinrl.read_log(world.log(3000, seed), observation="x*"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("world", "count"), [(Clinics(), 1), (Caseloads(), 0), (Trial(), 0)])
def test_a_practice_is_local_only_beyond_what_the_rows_explain(world, count, seed):
    assert len(shape_of(world, seed).local_actions) == count


@pytest.mark.parametrize("seed", range(3))
def test_effects_that_cancel_between_tasks_still_steer(seed):
    assert shape_of(Trial(), seed).steered


@pytest.mark.parametrize("seed", range(2))
def test_each_clinic_keeps_the_treatment_that_suits_it(seed, tmp_path):
    world = Clinics()
    fitted = kinrl.fit(world.log(4000, seed), world.discount, observation="x*", seed=seed)
    fitted.save(tmp_path / "fit")
    earned = world.value(player_of(world, kinrl.load(tmp_path / "fit")))
    assert earned > 0.98 * world.value(lambda step, seen, last: world.rule(seen))
    assert fitted.value.policy.low < earned


def test_a_log_without_observations_keeps_each_practice_too():
    fitted = kinrl.fit(Clinics().log(2000, 0).drop("x0"), Clinics.discount, method="model")
    assert [fitted.agent(str(task)).act() for task in range(4)] == ["0", "1", "0", "1"]

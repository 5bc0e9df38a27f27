"""Actions that earn less each time that they are taken again, and places that are used up."""

import numpy as np
import polars as pl
import pytest
from numeric_worlds import World
from players import player_of
from scipy.special import expit

import kinrl
from kinrl.evaluation.label_world import LabelWorld
from kinrl.learners import shape
from kinrl.models.wear import Wear
from kinrl.policies.deterministic import DeterministicController


class Offers(World):
    """Each showing of an offer leaves it `kept` of its appeal."""

    actions, steps, discount, explore, trials = 20, 12, 0.98, 0.9, 1000

    def __init__(self, seed, kept):
        super().__init__(seed)
        self.kept = kept

    def draw(self, rng):
        self.appeal = rng.normal(size=self.actions)

    def start(self, count, rng):
        self.shown = np.zeros((count, self.actions))

    def observe(self, rng):
        return rng.normal(size=len(self.shown))

    def chances(self):
        return expit(self.appeal) * self.kept**self.shown

    def step(self, actions, rng):
        chosen = np.arange(len(actions)), actions
        taken_up = rng.random(len(actions)) < self.chances()[chosen]
        self.shown[chosen] += 1
        return taken_up, False

    def rule(self, seen):
        return np.zeros(len(seen), int)

    def best_value(self):
        return self.value(lambda *_: self.chances().argmax(axis=1))


def wears(world, seed):
    log = kinrl.read_log(world.log(4000, seed), observation="x*")
    return Wear.of(log.episodes, log.codebook).is_shared


@pytest.mark.parametrize("seed", range(3))
def test_wear_is_found_only_where_several_actions_have_it(seed):
    assert wears(Offers(seed, 0.3), seed)
    assert not wears(Offers(seed, 1.0), seed)
    assert not wears(Offers(seed, np.where(np.arange(20) == 0, 0.3, 1.0)), seed)


@pytest.mark.parametrize("seed", range(3))
def test_a_policy_moves_on_from_what_it_has_shown(seed):
    world = Offers(seed, 0.3)
    fitted = kinrl.fit(world.log(4000, seed), world.discount, observation="x*", seed=seed)
    logged, earned = world.logger_value(), world.value(player_of(world, fitted))
    assert earned - logged > 0.6 * (world.best_value() - logged)
    assert fitted.value.policy.low < earned
    assert "constant" not in fitted._result.evaluation.rivals


@pytest.mark.parametrize("seed", range(3))
def test_keeping_to_the_best_offer_is_not_called_better(seed):
    world = Offers(seed, 0.3)
    best = int(world.appeal.argmax())
    assert world.value(lambda step, seen, last: np.full(len(seen), best)) < world.logger_value()
    value = kinrl.evaluate(world.log(4000, seed), f"always={best}", discount=world.discount, observation="x*")
    assert value.verdict != "better"


def test_a_simulator_follows_each_offer_s_own_count(monkeypatch, tmp_path):
    monkeypatch.setattr(shape, "LEAST_SIMULATED_ROWS", 3000)
    world = Offers(0, 0.3)
    best = int(world.appeal.argmax())
    kinrl.fit(world.log(8000, 0), world.discount, observation="x*", method="simulator", folds=0).save(tmp_path / "fit")
    fitted, logged = kinrl.load(tmp_path / "fit"), world.logger_value()
    assert world.value(player_of(world, fitted)) > logged
    true = world.value(lambda step, seen, last: np.full(len(seen), best))
    unworn = expit(world.appeal[best]) * (world.discount ** np.arange(world.steps)).sum()
    assert fitted.simulate(f"always={best}").value.estimate == pytest.approx(true, abs=(unworn - true) / 4)


class Tolerance(World):
    """The stronger drug loses its edge with its share of the last thirty doses or so."""

    steps, discount, explore, trials = 200, 0.99, 0.6, 500

    def start(self, count, rng):
        self.use = np.full(count, 0.3)

    def observe(self, rng):
        return rng.normal(size=len(self.use))

    def step(self, actions, rng):
        self.use += 0.03 * (actions - self.use)
        return rng.normal(np.where(actions, 0.8 - 0.6 * self.use**2, 0.5), 0.2), False

    def rule(self, seen):
        return np.zeros(len(seen), int)


@pytest.mark.parametrize("seed", range(3))
def test_a_drug_that_is_tolerated_only_with_long_use_is_not_called_better_for_ever(seed):
    world = Tolerance(seed)
    log = kinrl.read_log(world.log(20_000, seed), observation="x*")
    assert world.value(lambda _, seen, __: np.ones(len(seen), int)) < world.logger_value()
    assert Wear.of(log.episodes, log.codebook).is_slow
    assert kinrl.evaluate(log, "always=1", discount=world.discount).verdict != "better"


def test_earlier_rows_are_counted_within_each_episode():
    frame = pl.DataFrame({"episode": [0, 0, 0, 0, 1, 1, 1], "action": [*"abaabbb"], "reward": range(7)})
    assert kinrl.read_log(frame, propensity=0.5).episodes.repeats.tolist() == [0, 0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize("regrows", [False, True])
def test_a_table_knows_what_going_round_a_picked_patch_loses(regrows):
    rng, rows = np.random.default_rng(0), []
    for episode in range(300):
        place, picked = 0, set()
        for action in rng.integers(2, size=10).tolist():
            rows.append((episode, f"patch {place}", action, float(regrows or (place, action) not in picked)))
            picked.add((place, action))
            place = (place + action) % 4
    frame = pl.DataFrame(rows, ["episode", "observation", "action", "reward"], orient="row")
    episodes = kinrl.read_log(frame, propensity=0.5).episodes
    world = LabelWorld(episodes, episodes, None, [0])
    run = world.run(DeterministicController.always(1, 2, 1), np.ones(10))
    assert run.returns.mean() - run.depleted == pytest.approx(10 if regrows else 4, abs=1e-6)

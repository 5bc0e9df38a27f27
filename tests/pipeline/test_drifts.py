"""A logger that corrects a drift never shows where it leads, so a model makes neglect look cheap."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from drift_worlds import Bridge, Engine, MeasuredBridge, Queue, Reactor, Road, Room, Seats, Shelf
from numeric_worlds import World
from players import player_of
from state_worlds import Habits, shown_as

import kinrl
from kinrl.learners import shape
from kinrl.learners.hidden_state.learner import HiddenState
from kinrl.learners.protocol import Training
from kinrl.learners.shape import LogShape
from kinrl.learners.simulated import simulator_of
from kinrl.learners.transitions import FeatureRows
from kinrl.learners.trees import distilled
from kinrl.settings import Settings
from kinrl.simulator.columns import amounts_in
from kinrl.simulator.runs import Runs
from kinrl.simulator.world import Starts


class Machine(World):
    """After Smallwood and Sondik (1973): make, inspect or replace, while two hidden parts fail."""

    actions, steps, discount, explore, trials = 3, 40, 0.95, 0.3, 4000

    def start(self, count, rng):
        self.failed, self.report = np.zeros((2, count), int)

    def observe(self, rng):
        return self.report

    def step(self, actions, rng):
        good = rng.random(len(actions)) < 0.5**self.failed
        self.report = (actions == 1) * (1 + good)
        self.failed = (actions != 2) * (self.failed + rng.binomial(2 - self.failed, 0.1))
        return np.where(actions == 2, -1, good - 0.25 * actions), False

    def rule(self, seen):
        return 2 * (seen[:, 0] == 1)


def shortfalls(world, seeds, **options):
    """How far below the logger each log's policy is, as a share of the logger's cost; and the verdicts."""
    logger = world.logger_value()
    fits = [kinrl.fit(world.log(3000, seed), world.discount, observation="x*", seed=seed, **options) for seed in seeds]
    earned = np.array([world.value(player_of(world, each)) for each in fits])
    return (logger - earned) / abs(logger), np.array([each.value.verdict for each in fits])


def test_letting_a_queue_grow_is_seldom_delivered_and_never_called_better():
    lost, verdicts = shortfalls(Queue(), range(6), categorical=["x0"])
    assert np.median(lost) < 0.02 and "better" not in verdicts[lost > 0.02]


class Alarmed(Bridge):
    """All that is seen of the worse grades is that they are at least the third."""

    def observe(self, rng):
        return self.grade.clip(max=2)


@pytest.mark.parametrize("kind", [Bridge, Alarmed])
@pytest.mark.parametrize("rows", [1500, 4000])
def test_a_deck_that_happened_to_get_no_worse_is_not_taken_to_be_safe_to_leave(kind, rows):
    world, options = kind(), {"discount": kind.discount, "observation": "x*", "categorical": ["x0"]}
    logger = world.logger_value()
    for seed in range(4):
        assert kinrl.evaluate(log := world.log(rows, seed), "always=0", **options).verdict != "better"
        assert world.value(player_of(world, kinrl.fit(log, seed=seed, **options))) > logger


class Thermostat(Room):
    """It shows only whether the room is cold, right or warm."""

    def observe(self, rng):
        return self.degrees.round().clip(19, 21)


@pytest.mark.quality
def test_a_controller_keeps_the_rare_correction_that_its_plan_made():
    world, options = Thermostat(), {"observation": "x*", "categorical": ["x0"]}
    fits = [kinrl.fit(world.log(1500, seed), world.discount, seed=seed, **options) for seed in range(5)]
    assert min(world.value(player_of(world, each)) for each in fits) > 1.1 * world.logger_value()


def graded(world, edges):
    return shown_as(
        type("Column", (world,), {"observe": lambda self, rng: world.observe(self, rng)[:, None]}),
        partial(np.digitize, bins=edges),
    )()


@pytest.mark.parametrize("seed", range(2))
def test_never_replacing_is_not_called_better_where_the_logger_saw_more_than_the_grades(seed):
    world = graded(Engine, [0.5, 1.5, 3.2, 5.4, 7.2])
    world.explore, options = 0.3, {"discount": world.discount, "observation": "x*", "categorical": ["x0"]}
    assert kinrl.evaluate(world.log(4000, seed), "always=0", **options).verdict != "better"


def test_a_plan_does_not_wait_at_the_worst_grade_on_the_word_of_a_few_rows():
    world = graded(Road, [1, 1.5, 2, 2.4, 2.9])
    for seed in range(6):
        log = kinrl.read_log(world.log(3000, seed), observation="x*", categorical=["x0"])
        training = Training(
            log,
            Settings(discount=world.discount, sharing="pool"),
            LogShape.of(log),
            np.random.default_rng(seed),
            (),
            None,
        )
        plan = next(HiddenState().candidates(training)).policies.pool.policy
        worst = log.episodes.observations[[log.episodes.readings()[:, 0].argmax()]]
        memory = plan.begin(log.episodes.observations[:1])
        for _ in range(4):
            memory = plan.advance(memory, np.zeros(1, int), worst)
        assert plan.probabilities(memory)[0, 0] == 0


@pytest.mark.parametrize("seed", range(2))
def test_a_tree_that_drops_an_action_which_its_teacher_seldom_takes_cannot_stand_in_for_it(seed):
    log, rng = kinrl.read_log(Road().log(3000, seed), observation="x*"), np.random.default_rng(seed)
    training = Training(log, Settings(sharing="pool"), replace(LogShape.of(log), blind=True), rng, (), None)
    cut = np.quantile(training.rows.features[:, 0], 0.995)
    rare, never = (lambda features, own=own: np.eye(3)[1 * (features[:, 0] > own)] for own in (cut, np.inf))
    trees = [
        distilled(training.candidate("rule", each).policies, log, training.shape, 1, 0, rng) for each in (rare, never)
    ]
    assert [each.loss for each in trees] == [np.inf, 0]


@pytest.mark.quality
def test_keeping_people_in_a_good_state_against_the_logger_is_no_neglect():
    gains = []
    for seed in range(1, 4):
        world = type("One kind", (Habits,), {"tasks": 1})(seed)
        rules = (lambda _, seen, __, own=own: np.take(own, seen[:, 0].astype(int)) for own in np.ndindex(3, 3, 3))
        best, logger = max(world.value(each, 500) for each in rules), world.logger_value()
        fitted = kinrl.fit(world.log(10_000, seed), world.discount, observation="x*", seed=seed)
        gains.append([world.value(player_of(world, fitted)) - logger, best - logger])
    own, possible = np.sum(gains, axis=0)
    assert own > 0.75 * possible


@pytest.mark.quality
def test_an_action_is_not_credited_with_the_states_in_which_the_logger_chose_it():
    assert shortfalls(Shelf(), range(2), categorical=["x0"])[0].max() < 0.05


def test_the_interval_for_never_replacing_a_machine_holds_its_value():
    world = Machine()
    gain = world.value(lambda _, seen, __: np.zeros(len(seen), int)) - world.logger_value()
    found = [kinrl.evaluate(world.log(3000, seed), "always=0", discount=0.95, observation="x*") for seed in range(8)]
    assert sum(each.gain.low <= gain for each in found) >= 7


@pytest.mark.parametrize("seed", range(3))
def test_a_stock_that_each_order_adds_to_is_an_amount(seed):
    log = kinrl.read_log(Shelf().log(3000, seed), observation="x*")
    assert len(log.codebook.columns[0].labels) <= 20 and [*amounts_in(log.episodes, log.codebook)] == [0]


class Habit(Queue):
    def rule(self, seen):
        return np.ones(len(seen), int)

    def observe(self, rng):
        return rng.normal(self.waiting, 0.2)


def test_a_logger_that_mostly_keeps_to_one_action_has_that_offered():
    fitted = kinrl.fit(Habit().log(2000, 0), Habit.discount, observation="x*")
    assert "cloned" in [each["name"] for each in fitted.summary["selection"]["contenders"]]


def shape_of(world, seed, **roles):
    return LogShape.of(kinrl.read_log(world.log(3000, seed), observation="x*", **roles))


@pytest.mark.parametrize("seed", range(3))
def test_whole_numbers_that_the_logger_corrects_are_amounts_unless_they_are_called_labels(seed):
    assert shape_of(Room(), seed).regulated == (0,) and not shape_of(Room(), seed, categorical=["x0"]).amounts
    assert shape_of(Seats(), seed).amounts and not shape_of(Machine(), seed).amounts


def test_a_room_is_not_left_to_go_cold():
    assert shortfalls(Room(), range(4, 6))[0].max() < 0.02


@pytest.mark.parametrize("options", [{}, {"leaves": 4}])
def test_a_reactor_is_not_heated_past_where_the_logger_always_cooled_it(options):
    assert shortfalls(Reactor(), range(2), method="fitted-q", **options)[0].max() < 0


def test_a_simulator_believes_the_few_rows_in_which_a_worn_deck_was_left_alone():
    world, errors = MeasuredBridge(), []
    world.explore = 0.05
    log = kinrl.read_log(world.log(5000, 0), observation="x*")
    simulator = simulator_of(FeatureRows(log, Settings(), LogShape.of(log), np.random.default_rng(0)))
    plain = replace(simulator, weights={name: own for name, own in simulator.weights.items() if "override" not in name})
    seen, rows = log.episodes.readings()[:, 0], log.episodes.followed
    rows = rows[(seen[rows] > 1.5) & (log.episodes.actions[rows] == 0)]
    for each in (simulator, plain):
        runs, steps = Runs(each, Starts.of(log.episodes, 500, np.random.default_rng(0)), np.random.default_rng(0)), []
        for _ in range(15):
            before = runs.readings[:, 0]
            runs.step(np.zeros(len(before), int))
            steps += [*(runs.readings[:, 0] - before)[before > 1.5]]
        errors.append(abs(np.mean(steps) - np.mean(seen[rows + 1] - seen[rows])))
    assert errors[0] < 0.7 * errors[1]


@pytest.mark.parametrize("seed", range(2))
def test_putting_upkeep_off_is_not_called_better_on_the_word_of_a_few_rows(seed, monkeypatch):
    monkeypatch.setattr(shape, "LEAST_SIMULATED_ROWS", 1000)
    world = MeasuredBridge()
    world.explore = 0.05
    fitted = kinrl.fit(world.log(5000, seed), world.discount, observation="x*", method="fitted-q", seed=seed)
    assert fitted.value.policy.low < world.value(player_of(world, fitted))

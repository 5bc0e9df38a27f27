"""Worlds of many labels, in which a policy can go round for ever where the logger's exploring got it out."""

import numpy as np
import polars as pl
import pytest
from numeric_worlds import World
from outside_games import Taxi
from players import player_of
from trainings import candidate_of, training_on, true_value

import kinrl
from kinrl.evaluation.label_world import LabelWorld
from kinrl.evaluation.targets import always
from kinrl.learners.simulated import simulator_of
from kinrl.models.tabular import Tabular
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.deterministic import DeterministicController
from kinrl.simulator.rollouts import played
from kinrl.simulator.support import Support
from kinrl.simulator.world import Starts


class Tipped(Taxi):
    """With a number that matters a little."""

    def start(self, count, rng):
        super().start(count, rng)
        self.tips = rng.normal(size=count)

    def observe(self, rng):
        return np.column_stack([self.seen, self.tips])

    def step(self, actions, rng):
        rewards, ended = super().step(actions, rng)
        return rewards + 0.2 * self.tips, ended


def test_a_policy_that_would_be_stuck_is_not_delivered():
    world = Taxi()
    fitted = kinrl.fit(kinrl.read_log(world.log(12_000, 0), observation="x*"), world.discount)
    value = world.value(player_of(world, fitted), 300)
    assert value > world.logger_value(trials=300)
    assert fitted.value.policy.low < value < fitted.value.policy.high


def test_the_simulator_does_not_teach_moves_that_work_only_in_it():
    world = Tipped()
    training, rng = training_on(world, 12_000), np.random.default_rng(0)
    learnt, log = candidate_of(training), training.log
    value = true_value(world, training, learnt.policies, 300)
    assert value > world.logger_value(trials=300) + 25
    runs = played(learnt.simulator, log.codebook, learnt.policies, Starts.of(log.episodes, 300, rng), world.steps, rng)
    assert runs.returns(world.discount ** np.arange(world.steps)).mean() < value + 25


def test_support_knows_the_logged_cells_what_surely_follows_and_how_often_the_logger_finds_a_new_one():
    rows = [
        (episode, *step)
        for episode in range(4)
        for step in [("hall", "go", 0.0, False), ("door", "go", 3.0, episode < 2)]
    ]
    rows[0] = (0, "hall", "wait", 0.0, False)
    episodes = episodes_of([*rows, (3, "door", "go", 3.0, True)])
    door, hall = 1, 2
    support = Support.of(episodes, [0])
    here = np.array([[hall], [hall], [door], [door]], float)
    cells = support.cells_of(here, np.array([0, 1, 0, 1]))
    assert support.surprise(cells) == pytest.approx(np.array([0, 0, 0, 1]) - 1 / 9)
    assert support.bounds[:, cells].tolist() == [[0, 0, 3, 0], [0, 0, 3, 15 / 9]]
    readings, ended = support.settled(cells, here, 0 * here + hall, np.ones(4, bool))
    assert readings[:, 0].tolist() == [door] * 4
    assert ended.tolist() == [True] * 3 + [False], "the door opens only sometimes, so endings are left to chance"
    assert Support.of(episodes.select(np.array([0, 1])), [0]) is None


def episodes_of(rows):
    frame = pl.DataFrame(rows, ["episode", "observation", "action", "reward", "done"], orient="row")
    return kinrl.read_log(frame, propensity=0.5).episodes


def corridor(rows):
    episodes = episodes_of(rows)
    return Tabular.of(episodes, Alphabet.seen_in(episodes)), episodes.observations[episodes.firsts]


def run(table, firsts, action):
    policy = DeterministicController.always(action, 2, 1)
    return table.runs(policy, firsts, 0.5 ** np.arange(4), np.random.default_rng(0)).returns


def test_a_table_holds_a_policy_in_its_loop_and_counts_the_moves_that_it_guesses():
    steps = [("hall", "go", -1.0, False), ("door", "wait", -2.0, False), ("door", "go", 8.0, True)]
    rows = [(episode, *step) for episode in range(3) for step in steps]
    table, firsts = corridor(rows)
    assert run(table, firsts, 0).tolist() == [-1 + 8 / 2] * 3
    assert run(table, firsts, 1) == pytest.approx(-2 * (1 + 1 / 2 + 1 / 4 + 1 / 8)), "waiting has never led on"
    world = LabelWorld(episodes := episodes_of(rows), episodes, None, [0])
    runs = [world.run(DeterministicController.always(action, 2, 1), 0.5 ** np.arange(4)) for action in (0, 1)]
    assert [(each.guessed, each.novelty) for each in runs] == [(0, 0), (1, 1)]


def test_a_move_is_in_doubt_once_a_run_has_made_it_oftener_than_the_log():
    steps = [("door", "go", -1.0, False), *[("door", "wait", -2.0, False)] * 2, ("door", "go", 8.0, True)]
    world = LabelWorld(episodes := episodes_of([(0, *step) for step in steps]), episodes, None, [0])
    run = world.run(DeterministicController.always(1, 2, 1), np.ones(5))
    assert (run.guessed, run.novelty) == (0, pytest.approx(3 / 5))


def test_a_move_that_is_barred_elsewhere_may_hold_a_policy_where_it_was_never_logged():
    steps = [("hall", "go", -1.0, False), *[("door", "wait", -2.0, False)] * 2, ("door", "go", 8.0, True)]
    rows = [(episode, *step) for episode in range(3) for step in steps]
    rows += [(3, "lift", "wait", -4.0, True), (4, "lift", "wait", -4.0, True)]
    table, firsts = corridor(rows)
    earned = run(table, firsts[:1].repeat(2000, axis=0), 1)
    held = np.isclose(earned, -2 * (1 + 1 / 2 + 1 / 4 + 1 / 8))
    assert held.mean() == pytest.approx(1 / 2, abs=0.04), "waiting leads nowhere at the door, and leads on at the lift"
    in_hall = -1 + ((-2 * 6 - 4 * 2) / 8 - (7 * 3 - 2 * 6 - 4 * 2) / 14)
    assert earned[~held] == pytest.approx(in_hall - 2 * (1 / 2 + 1 / 4 + 1 / 8))


class Corridors(World):
    """A grid of 12 by 12, whose wall has one door, halfway along. Each step beyond the wall pays."""

    actions, steps, discount, explore = 4, 40, 0.97, 0.6

    def start(self, count, rng):
        self.place = np.zeros((count, 2), int)

    def observe(self, rng):
        return self.place

    def step(self, actions, rng):
        aim = (self.place + np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])[actions]).clip(0, 11)
        self.place = np.where(((aim[:, 0] == 6) & (aim[:, 1] != 5))[:, None], self.place, aim)
        return 1.0 * (self.place[:, 0] > 6), False

    def rule(self, seen):
        return 1 * (seen[:, 1] < seen[:, 0])


@pytest.mark.parametrize("seed", range(2))
def test_a_simulator_keeps_to_the_walls_of_a_grid_whose_coordinates_it_reads_as_amounts(seed):
    rows, rng = training_on(Corridors(), 4000, seed).rows, np.random.default_rng(seed)
    simulator = simulator_of(rows)
    assert len(simulator.columns.numbers) == 3
    codebook, starts = rows.log.codebook, Starts.of(rows.episodes, 50, rng)
    runs = played(simulator, codebook, always(0, rows.log).policies, starts, 40, rng).episodes
    assert max(int(codebook.columns[0].labels[code - 1]) for code in runs.observations[:, 0]) < 6


def test_a_table_s_visits_are_those_of_its_own_runs():
    rng = np.random.default_rng(0)
    seen, actions = rng.integers(3, size=(2, 600))
    ends = rng.random(600) < 0.2
    episodes = episodes_of(
        list(zip(ends.cumsum() - ends, seen, actions % 2, rng.random(600), ends.tolist(), strict=True))
    )
    table, firsts = Tabular.of(episodes, Alphabet.seen_in(episodes)), episodes.observations[episodes.firsts]
    cells = table.runs(DeterministicController.always(1, 2, 1), firsts.repeat(200, axis=0), np.ones(6), rng).cells
    met = np.bincount(cells[cells >= 0] // 3, minlength=len(table.alphabet)) / cells.shape[1]
    assert table.visits(np.ones(len(met), int), firsts, 6) == pytest.approx(met, abs=0.03)

"""The value of a policy that was chosen from several."""

import numpy as np
import polars as pl
import pytest
from numeric_worlds import World

import kinrl
from kinrl.learners.protocol import Candidate
from kinrl.policies.forests import Forest
from kinrl.policies.smooth import Basis, Smooth
from kinrl.policies.tasks import Choice, TaskPolicies

COLUMNS = 8


class Signs:
    """One candidate for each column, which treats where that is positive. All folds have the same."""

    def candidates(self, training):
        for place in (training.rows.names.index(f"x{each}") for each in range(COLUMNS)):
            yield training.candidate(
                training.rows.names[place], lambda features, place=place: features[:, [place]] * [-1, 1]
            )


def trial(seed, effects):
    rng = np.random.default_rng(seed)
    x, treated = rng.normal(size=(600, COLUMNS)), rng.integers(2, size=600)
    columns = {f"x{place}": own for place, own in enumerate(x.T)}
    frame = pl.DataFrame(columns | {"action": treated, "reward": rng.normal(treated * (x @ effects))})
    return kinrl.read_log(frame, observation="x*", independent=True, propensity=0.5)


@pytest.mark.parametrize("seed", range(6))
def test_the_value_is_at_most_that_of_the_one_delivered(seed):
    fitted = kinrl.fit(trial(seed, np.full(COLUMNS, 0.1)), method=Signs(), seed=seed)
    selection = fitted._result.selection
    held_out = {each.name: each.gain for each in selection.contenders}
    assert fitted.value.gain.estimate < held_out[selection.winner] + 1e-3 < fitted.value.gain.high


def test_the_luckiest_of_useless_candidates_is_seldom_called_better():
    values = [kinrl.fit(trial(seed, np.zeros(COLUMNS)), method=Signs()).value for seed in range(20)]
    assert [each.verdict for each in values].count("better") <= 1
    # The luckiest of eight leads by 0.06 on average.
    assert abs(np.mean([each.gain.estimate for each in values])) < 0.035


class AsLoggedOrAlways:
    def candidates(self, training):
        # Like a controller, these have no guard against untried actions.
        training.rows.behaviour_policy = Forest.constant(np.ones(2))
        yield training.candidate("as logged", lambda features: features[:, :1] * [-1, 1])
        yield training.candidate("always", lambda features: 0 * features[:, :1] + [0, 1])


@pytest.mark.parametrize("seed", range(3))
def test_a_gain_by_actions_that_the_logger_never_took_there_does_not_win(seed):
    rng = np.random.default_rng(seed)
    x, other = rng.normal(size=(2, 3000))
    # Those over the line are treated and do better, which may be no effect of the treatment.
    frame = pl.DataFrame({"x0": x, "x1": other, "action": 1 * (x > 0), "reward": rng.normal((x > 0) + 2 * other, 0.3)})
    fitted = kinrl.fit(kinrl.read_log(frame, observation="x*", independent=True), method=AsLoggedOrAlways(), seed=seed)
    assert fitted.summary["selection"]["winner"] == "as logged"


class Relief(World):
    """A high load is always relieved, at a cost. So the log never shows the harm that it would otherwise do."""

    steps, discount, explore = 40, 0.95, 0.0

    def start(self, count, rng):
        self.load = rng.random(count)

    def observe(self, rng):
        return self.load

    def step(self, actions, rng):
        rewards = rng.normal(-0.5 * actions - 5 * (self.load > 0.5) * (1 - actions))
        self.load = rng.random(len(actions))
        return rewards, False

    def rule(self, seen):
        return 1 * (seen[:, 0] > 0.5)


@pytest.mark.parametrize("seed", range(2))
def test_a_tree_is_not_delivered_if_it_leaves_the_support_that_its_teacher_had(seed):
    log = kinrl.read_log(Relief().log(2000, seed).drop("propensity"), observation="x*")
    assert kinrl.fit(log, Relief.discount, method="simulator").value.gain.low is not None


class Slanted:
    """It cuts across every split, and its scores say that little hangs on it."""

    def candidates(self, training):
        rows = training.rows
        places = np.array([*map(rows.names.index, ["x0", "x1"])])
        basis = Basis(places, *np.outer([-1e9, 1e9, 0, 1], [1, 1]), np.zeros((2, 0)), np.zeros(0))
        policy = rows.policy([Smooth(basis, np.float32([[0, 0], [0, 1], [0, 1]]))], unit=1e-6)
        yield Candidate("slanted", TaskPolicies.shared(rows.tasks, Choice(policy, "slanted", q=policy)), 0)


class Drifting(World):
    steps, discount, explore = 20, 0.95, 1.0

    def __init__(self, push):
        super().__init__()
        self.push = push

    def start(self, count, rng):
        self.place = rng.normal(size=(count, 2))

    def observe(self, rng):
        return self.place

    def step(self, actions, rng):
        self.place = rng.normal(0.5 * self.place + self.push * (0.5 - actions[:, None]) * [1, -1])
        return rng.normal(size=len(actions)), False

    def rule(self, seen):
        return np.zeros(len(seen), int)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("push", [0, 1])
def test_where_actions_steer_a_tree_of_logged_rows_must_be_a_near_copy(push, seed):
    fitted = kinrl.fit(Drifting(push).log(2000, seed), observation="x*", method=Slanted())
    policy = fitted.policy()
    assert (policy.reads_numbers and not policy.leaves) == bool(push)

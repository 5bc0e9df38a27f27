import numpy as np
import polars as pl
import pytest

from kinrl import InputError, read_log

HEARTSTEPS = {
    "task": "user",
    "episode": "study.day.nogap",
    "step": "sugg.select.slot",
    "action": "send",
    "reward": "jbsteps30.log",
    "available": "avail",
    "treat_probability": 0.6,
}


def walk(seed, rows, squares, reward, greed):
    """A fully observed line, on which the logger heads for the middle with probability `greed`."""
    rng = np.random.default_rng(seed)
    records = []
    for row in range(rows):
        if row % 20 == 0:
            square = int(rng.integers(squares))
        wanted = int(square < squares // 2)
        action = wanted if rng.random() < greed else 1 - wanted
        propensity = greed if action == wanted else 1 - greed
        records.append((row // 20, square, action, float(reward(square, action)), propensity))
        square = min(max(square + 2 * action - 1, 0), squares - 1)
    return pl.DataFrame(records, ["episode", "observation", "action", "reward", "propensity"], orient="row")


REWARDS = {
    "at the goal": lambda square, action: square == 1,
    "the square itself": lambda square, action: square,
    "falling with the square": lambda square, action: -(square**2),
    "square and action": lambda square, action: square * action,
    "the action alone": lambda square, action: action,
}


@pytest.mark.parametrize("reward", REWARDS)
@pytest.mark.parametrize("squares", [2, 5, 60])
@pytest.mark.parametrize("greed", [0.5, 0.995, 1.0])
def test_honest_worlds_and_loggers_pass(reward, squares, greed):
    frame = walk(0, 1500, squares, REWARDS[reward], greed)
    assert read_log(frame).episodes.rows == read_log(frame.drop("propensity")).episodes.rows == 1500


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    treated = rng.random(6000) < 0.6
    clicked = rng.random(6000) < np.where(treated, 0.13, 0.04)
    spent = rng.gamma(2, size=6000)
    return pl.DataFrame(
        {
            "task": np.arange(6000) // 30,
            "action": treated,
            "reward": clicked,
            "copy": clicked.astype(int),
            "status": np.where(clicked, "opened", "ignored"),
            "message": np.where(treated, rng.integers(1, 20, 6000), 0),
            "seconds shown": treated * (1 + rng.random(6000)),
            "battery drop": treated + rng.random(6000) / 2,
            "opened": treated & (rng.random(6000) < 0.2),
            "spent": spent,
            "log spent": np.log(spent),
            "forecast": spent + rng.normal(size=6000) / 10,
        }
    )


@pytest.mark.parametrize(
    ("roles", "what"),
    [
        ({"observation": "action"}, "action"),
        ({"observation": "message"}, "action"),
        ({"observation": "opened"}, "action"),
        ({"observation": "seconds shown"}, "action"),
        ({"observation": "battery drop"}, "action"),
        ({"observation": "reward"}, "reward"),
        ({"observation": "copy"}, "reward"),
        ({"observation": "status"}, "reward"),
        ({"observation": "spent", "reward": "log spent"}, "reward"),
        ({"control": "spent", "reward": "log spent"}, "reward"),
    ],
)
def test_leaks_are_refused_unless_allowed(roles, what, trial):
    with pytest.raises(InputError, match=f"same row's {what}.*--allow-leaks"):
        read_log(trial, treat_probability=0.6, **roles)
    assert read_log(trial, treat_probability=0.6, allow_leaks=True, **roles).episodes.rows == 6000


def test_a_good_forecast_is_no_leak(trial):
    assert len(read_log(trial, treat_probability=0.6, observation="forecast", reward="spent").numbers) == 1


def test_without_propensities_a_column_that_tells_the_action_gets_a_note(trial):
    assert any("tells the same row's action" in note for note in read_log(trial, observation="message").notes)


def test_heartsteps(shared_data):
    path = shared_data / "logs" / "heartsteps.csv"
    episodes = read_log(path, observation=["jbsteps30pre", "sugg.select.slot", "avail"], **HEARTSTEPS).episodes
    assert (episodes.rows, len(episodes), (~episodes.available).sum()) == (7540, 1529, 1479)
    assert episodes.rewards[episodes.actions == 1].mean() == pytest.approx(2.945, abs=5e-4)
    for column, what in (("returned.message", "action"), ("jbsteps30", "reward")):
        with pytest.raises(InputError, match=f"'{column}': it gives away the same row's {what}"):
            read_log(path, observation=column, **HEARTSTEPS)

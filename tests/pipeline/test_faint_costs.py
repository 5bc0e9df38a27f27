"""Small logs in which a policy gains at once, and no test of the whole log finds what that costs later."""

import numpy as np
import polars as pl
import pytest
from trap_worlds import Channels, Churn, Reminders

import kinrl
from kinrl.preprocessing.estimands import estimand_of
from kinrl.settings import Settings


def values_of_always(action, world, seeds, without=()):
    frames = [world.log(2500, seed).drop(*without, strict=False) for seed in seeds]
    return [kinrl.evaluate(each, f"always={action}", discount=world.discount, observation="x*") for each in frames]


@pytest.mark.parametrize(("world", "action"), [(Churn(), 1), (Channels(), 0)], ids=["stops", "stale channel"])
def test_a_loss_is_not_called_better(world, action):
    assert world.value(lambda _, seen, __: np.full(len(seen), action)) < world.logger_value()
    assert "better" not in [each.verdict for each in values_of_always(action, world, range(10), ["done"])]


def test_a_gain_that_costs_nothing_later_is_called_better():
    assert [each.verdict for each in values_of_always(1, Reminders(), range(8))].count("better") >= 6


def test_a_value_that_allows_for_stops_says_how_to_explain_them():
    warnings = [text for each in values_of_always(1, Churn(), range(4)) for text in each.warnings]
    assert any("pass --done" in each for each in warnings)


def test_stops_are_explained_by_a_column_or_by_the_end_of_the_log():
    spans = {"whole": (0, 9), "left": (0, 4), "joined late": (6, 9), "left lately": (3, 7)}
    rows = [(name, day) for name, (first, last) in spans.items() for day in range(first, last + 1)]
    frame = pl.DataFrame(rows, ["episode", "day"], orient="row").with_columns(
        step=pl.date(2024, 3, pl.col("day") + 1), action=pl.col("day") % 2, reward=pl.col("day") % 3
    )

    def lengths(frame):
        log = kinrl.read_log(frame.drop("day"), propensity=0.5)
        estimand = estimand_of(log, Settings(), np.random.default_rng(0))
        return sorted(estimand.log.episodes.steps[estimand.unexplained_stops] + 1)

    assert lengths(frame) == [5, 5]
    assert lengths(frame.with_columns(step=pl.int_range(pl.len()).over("episode"))) == [4, 5, 5]
    assert lengths(frame.with_columns(done=False)) == []

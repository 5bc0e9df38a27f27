import numpy as np
import polars as pl
import pytest

import kinrl
from kinrl.features.catalogue import history_of


def test_only_columns_that_change_within_an_episode_are_remembered():
    rng = np.random.default_rng(0)
    fixed = {"age": rng.normal(size=50).repeat(4), "ward": rng.choice(["east", "west"], 50).repeat(4)}
    steps = {"episode": np.arange(200) // 4, "pulse": rng.normal(size=200), "action": rng.integers(2, size=200)}
    log = kinrl.read_log(pl.DataFrame(fixed | steps | {"reward": 1.0}), observation=["age", "ward", "pulse"])
    features = history_of(log.episodes, log.codebook).features
    summaries = [{each.summary for each in features if each.input == place} for place in range(3)]
    assert [len(each) for each in summaries[:2]] == [1, 1]
    assert {"mean", "change"} < summaries[2]


@pytest.mark.parametrize("seed", range(3))
def test_a_difference_is_offered_only_where_the_reward_turns_on_it(seed):
    rng = np.random.default_rng(seed)
    seen = {
        "flow": rng.normal(90, 20, 1000),
        "noise": rng.normal(90, 20, 1000),
        "target": rng.choice([70, 90, 120], 1000),
    }
    steps = {"episode": np.arange(1000) // 20, "action": rng.integers(2, size=1000)}

    def gaps(rewards):
        log = kinrl.read_log(pl.DataFrame(seen | steps | {"reward": rng.normal(rewards, 5)}), observation=[*seen])
        return [each.name for each in history_of(log.episodes, log.codebook).features if each.less]

    assert gaps(-np.abs(seen["flow"] - seen["target"])) == ["flow less target"]
    assert gaps(seen["flow"] - np.abs(seen["noise"] - 90)) == []


def test_a_column_that_varies_only_outside_the_sample_offers_no_difference():
    rng, rows = np.random.default_rng(0), 20_000
    seen = {"flow": rng.normal(size=rows), "rare": np.where(np.arange(rows) < 19_975, 0.1, np.arange(rows) / 7)}
    rest = {"episode": np.arange(rows) // 25, "action": rng.integers(2, size=rows), "reward": rng.normal(size=rows)}
    log = kinrl.read_log(pl.DataFrame(seen | rest), observation=[*seen])
    assert not any(each.less for each in history_of(log.episodes, log.codebook).features)

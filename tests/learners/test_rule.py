import numpy as np
import pytest
from samples import episodes_of

from kinrl.learners.rule import Rule


def bandit(seed, mean, rows=600, columns=1, noise=1.0):
    rng = np.random.default_rng(seed)
    seen, actions = rng.integers(1, 5, size=(rows, columns)), rng.integers(2, size=rows)
    return episodes_of([1] * rows, actions, mean(seen.T, actions) + noise * rng.normal(size=rows), observations=seen)


def test_without_noise_it_is_nearly_the_table_of_means():
    episodes = bandit(0, lambda seen, actions: seen[0] * (1 - 2 * actions) + 5 * actions, noise=0)
    rule = Rule.of(episodes)
    assert rule.predicted(episodes) == pytest.approx(episodes.rewards, abs=0.15)
    assert (rule.policy().replay(episodes).argmax(axis=1) == (episodes.observations[:, 0] < 3)).all()


def test_an_observation_that_only_foretells_the_reward_rarely_changes_the_action():
    sizes = [Rule.of(bandit(seed, lambda seen, actions: 3.0 * seen[0])).policy().nodes for seed in range(100)]
    assert sizes.count(1) >= 92


def test_one_column_of_four_is_found_though_each_combination_is_rare():
    episodes = bandit(0, lambda seen, actions: actions * np.where(seen[2] > 2, 0.6, -0.6), columns=4)
    chosen = Rule.of(episodes).policy().replay(episodes).argmax(axis=1)
    assert (chosen == (episodes.observations[:, 2] > 2)).mean() > 0.95


def test_two_columns_that_matter_only_together():
    episodes = bandit(0, lambda seen, actions: actions * np.where((seen[0] + seen[1]) % 2, 2, -2), columns=2)
    chosen = Rule.of(episodes).policy().replay(episodes).argmax(axis=1)
    assert (chosen == episodes.observations.sum(axis=1) % 2).all()


def test_an_action_that_the_logger_avoids_somewhere_is_not_taken_there():
    episodes = bandit(0, lambda seen, actions: 2.0 * actions)
    episodes = episodes.select(np.flatnonzero((episodes.observations[:, 0] > 1) | (episodes.actions == 0)))
    assert (Rule.of(episodes).policy().replay(episodes).argmax(axis=1) == (episodes.observations[:, 0] > 1)).all()

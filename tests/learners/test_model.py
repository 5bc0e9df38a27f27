from dataclasses import replace

import numpy as np
import pytest
from samples import random_episodes, tiger

import kinrl
from kinrl import worlds
from kinrl.learners.hidden_state import group
from kinrl.learners.hidden_state.planning import plans_in
from kinrl.models.chain import EmissionLayout, ModelData
from kinrl.models.rollout import moments, returns
from kinrl.models.sizing import choose_size
from kinrl.policies.belief import BeliefPolicy
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.protocol import replay_by_steps


def fitted_model(episodes, states, seed=0):
    data = ModelData(episodes, EmissionLayout.of(episodes))
    return data.model(data.fit(states, np.random.default_rng(seed)))


def test_compiled_belief_tracking_equals_stepping_one_row_at_a_time():
    rng = np.random.default_rng(0)
    episodes = random_episodes(rng, [1, 7, 4] * 20, actions=3, symbols=3, columns=6, unavailable=0.2)
    model = fitted_model(episodes, 5)
    policy = BeliefPolicy((model,), (plans_in(model, episodes, 0.9, rng),))
    beliefs = model.beliefs(episodes)
    for row in episodes.followed:
        stepped = model.advance(beliefs[[row]], episodes.moves[[row]], episodes.observations[[row + 1]])
        np.testing.assert_allclose(stepped[0], beliefs[row + 1], atol=1e-5)
    assert (policy.replay(episodes) == replay_by_steps(policy, episodes)).mean() > 0.99


def test_rollouts_agree_with_the_exact_value_of_a_blind_policy():
    rng = np.random.default_rng(0)
    episodes = random_episodes(rng, [2, 6, 9] * 30, unavailable=0.3)
    episodes = replace(episodes, ended=rng.random(90) < 0.5)
    model, chances = fitted_model(episodes, 4), np.array([0.3, 0.7])
    firsts, discounts = np.tile(episodes.observations[episodes.firsts], (40, 1)), 0.9 ** np.arange(9)
    runs = returns(
        [*moments(model, DeterministicController.constant(chances, 1), firsts, len(discounts), rng)], discounts
    )
    assert runs.mean() == pytest.approx(model.blind_value(chances, firsts, discounts), abs=4 * runs.std() / 60)


def test_held_out_likelihood_finds_hidden_state_only_where_there_is_some():
    rng = np.random.default_rng(0)
    noise = [random_episodes(rng, [20] * 100) for _ in range(2)]
    tigers = [worlds.collect(tiger(), episodes=100, steps=20, seed=seed).episodes for seed in range(2)]
    sizes = [
        choose_size(*(ModelData(half, EmissionLayout.of(pair[0])) for half in pair), rng) for pair in (noise, tigers)
    ]
    assert max(sizes[0].likelihoods.values()) < sizes[0].likelihoods[1] + 0.005
    assert max(sizes[1].likelihoods.values()) > sizes[1].likelihoods[1] + 0.04
    assert sizes[1].states > 2


def test_a_common_value_among_many_gets_a_reward_class_to_itself():
    rng = np.random.default_rng(0)
    episodes = random_episodes(rng, [10] * 100)
    episodes = replace(episodes, rewards=np.where(rng.random(1000) < 0.6, 0, rng.normal(size=1000)))
    classes = EmissionLayout.of(episodes).reward_edges.searchsorted(episodes.rewards)
    assert set(classes[episodes.rewards == 0]).isdisjoint(classes[episodes.rewards != 0])


@pytest.mark.parametrize("seed", [14, 18, 21, 28])
def test_spare_states_do_not_credit_an_action_with_the_skill_of_the_logger(seed):
    world = worlds.random_pomdp(seed, states=4, actions=2, observations=2)
    episodes = worlds.collect(world, episodes=600, steps=5, expert=0.5, seed=seed).episodes
    model = fitted_model(episodes, 48)
    for chances in np.eye(2):
        judged = model.blind_value(chances, episodes.observations[episodes.firsts], 0.95 ** np.arange(5))
        assert judged == pytest.approx(
            worlds.exact_value(world, DeterministicController.constant(chances, 1), horizon=5), abs=0.2
        )


def test_a_size_at_which_a_sample_stops_is_tried_again_on_all_rows(monkeypatch):
    monkeypatch.setattr(group, "SIZING_ROWS", 100)
    monkeypatch.setattr(group, "LARGE_SIZE", 1)
    log = worlds.collect(worlds.random_pomdp(0, states=3, actions=2, observations=3), episodes=100, steps=10)
    tried = dict(kinrl.fit(log, method="model", folds=0)._result.trained.pool.search.likelihoods)
    assert max(tried) == 16, "100 rows allow only 8 states"

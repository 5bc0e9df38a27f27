from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kinrl import InputError, worlds
from kinrl.kernels.planning import choose_plans
from kinrl.kernels.pool import threads
from kinrl.worlds.planner import plan


def expectimax(world, arrays, belief, steps):
    """The optimal value of an unnormalised belief, by trying every action after every history."""
    transition, observation, reward = arrays
    values = []
    for action in range(len(transition)):
        joint = belief[:, None, None] * transition[action][:, :, None] * observation[action]
        going_on = (joint * ~(world.stops_at_reward & (reward[action] > 0))).sum(axis=0)
        ahead = sum(expectimax(world, arrays, after, steps - 1) for after in going_on.T) if steps > 1 else 0
        values.append((joint * reward[action]).sum() + world.discount * ahead)
    return max(values)


def planned(world, dense, *, scale=1, survival=1, discount=0.95, **options):
    transition, observation, _ = dense(world)
    arrays = world.start[None], survival * transition, observation, scale * world.expected_reward
    return plan(*arrays, discount, rng=np.random.default_rng(0), **options)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("Tiger.pomdp", 19.371368),
        ("tiger_aaai.POMDP", 1.933439),
        ("1d.pomdp", 1.260344),
        ("cheese.pomdp", 3.486207),
        ("loadunload.pomdp", 4.563306),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_exact_reference_values(shared_data, name, value, seed):
    world = worlds.read_pomdp(shared_data / "pomdp" / name)
    assert worlds.solve(world, seed=seed).value == pytest.approx(value, rel=1e-4)


@pytest.mark.parametrize(("name", "least"), [("Hallway", 0.51), ("Hallway2", 0.34)])
def test_hallways(shared_data, name, least):
    world = worlds.read_pomdp(shared_data / "pomdp" / f"{name}.pomdp").stopping_at_reward()
    policy = worlds.solve(world, beliefs=200)
    assert worlds.simulate(world, policy, episodes=10_000, steps=251).value.estimate >= least


@pytest.mark.parametrize(("horizon", "value"), [(1, -1), (2, -2), (3, 2.72)])
def test_tiger_without_discount(tiger, horizon, value):
    assert worlds.solve(replace(tiger, discount=1), horizon=horizon).value == pytest.approx(value, rel=1e-12)


def test_a_finite_horizon_policy_counts_its_steps(tiger):
    world = replace(tiger, discount=1)
    policy = worlds.solve(world, horizon=5)
    earned = worlds.simulate(world, policy, episodes=40_000, steps=5).value
    assert earned.low < policy.value < earned.high


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("stop", [False, True])
def test_finite_horizons_match_a_full_search(dense, seed, stop):
    world = replace(worlds.random_pomdp(seed, states=5, actions=2, observations=2), stops_at_reward=stop)
    assert worlds.solve(world, horizon=4).value == pytest.approx(expectimax(world, dense(world), world.start, 4))


@pytest.mark.parametrize("stop", [False, True])
def test_an_ending_that_depends_on_the_observation(lottery, dense, stop):
    world = replace(lottery, stops_at_reward=stop)
    assert worlds.solve(world, horizon=5).value == pytest.approx(expectimax(world, dense(world), world.start, 5))


def test_a_backup_matches_its_definition(dense):
    rng, world = np.random.default_rng(0), worlds.random_pomdp(0, states=11, actions=3, observations=4)
    beliefs, vectors, model = rng.dirichlet(np.ones(11), 20), rng.normal(size=(11, 19)), world.dynamics
    scores = np.einsum("bs,ast,ato,tk->baok", beliefs, *dense(world)[:2], vectors)
    actions = (beliefs @ model.reward.T + 0.9 * scores.max(axis=3).sum(axis=2)).argmax(axis=1)
    tables = model.reward, 0.9, model.transition_rows, model.likelihood_rows
    plans, _ = choose_plans(beliefs, vectors, vectors.astype(np.float32), *tables)
    assert_array_equal(plans, np.column_stack([actions, scores.argmax(axis=3)[np.arange(20), actions]]))


def test_it_takes_a_long_detour_for_information():
    """A sign 12 steps away says which door pays. Were the state in view, nobody would walk there."""
    length = 13
    places = np.arange(length)
    moves = [np.eye(length)[np.clip(places + step, 0, length - 1)] for step in (1, -1, 0, 0)]
    observation = np.zeros((2 * length, 3))
    observation[:, 0] = 1
    observation[[length - 1, -1]] = np.eye(3)[1:]
    reward = np.zeros((4, 2 * length))
    reward[2:, [0, length]] = [[1, -10], [-10, 1]]
    start = np.kron([0.5, 0.5], places == 0)
    world = worlds.Pomdp.from_arrays(start, np.kron(np.eye(2), moves), [observation] * 4, reward, 0.95)
    for seed in range(3):
        assert worlds.solve(world, seed=seed).value == pytest.approx(0.95**24 / 0.05, rel=1e-3)


@pytest.mark.parametrize("discount", [0, 0.9999])
def test_extreme_discounts(discount):
    world = worlds.Pomdp.from_arrays(
        [1, 0], [np.eye(2), np.eye(2)[::-1]], np.ones((2, 2, 1)), [[-3, -1], [-2, -2]], discount
    )
    assert worlds.solve(world).value == pytest.approx(-2 - discount / (1 - discount), rel=1e-4)


def test_unbounded_and_oversized_requests_are_refused(tiger):
    with pytest.raises(InputError, match="--horizon"):
        worlds.solve(replace(tiger, discount=1))
    with pytest.raises(InputError, match="horizon must be"):
        worlds.solve(tiger, horizon=10**9)
    with pytest.raises(InputError, match="beliefs must be"):
        worlds.solve(tiger, beliefs=10**9)


def test_the_belief_follows_bayes_and_ignores_the_impossible(tiger):
    policy = worlds.solve(tiger)
    memory = policy.advance(policy.begin(np.full((3, 1), 3)), np.zeros(3, int), np.array([[1], [0], [3]]))
    assert_allclose(memory[:, :-1], [[0.85, 0.15], [0.5, 0.5], [0.5, 0.5]])

    sure = worlds.solve(worlds.Pomdp.from_arrays([1, 0], [np.eye(2)], [np.eye(2)], [[0, 1]], 0.9))
    memory = sure.advance(sure.begin(np.array([[3]])), np.array([0]), np.array([[2]]))
    assert_array_equal(memory[:, :-1], [[1, 0]])


def test_tied_actions_go_to_the_first(tiger, dense):
    transition, observation, _ = dense(tiger)
    twice = [np.concatenate([array, array]) for array in (transition, observation, tiger.expected_reward)]
    world = worlds.Pomdp.from_arrays(tiger.start, *twice, 0.95)
    run = worlds.simulate(world, worlds.solve(world), episodes=100, steps=20, record=True)
    assert set(run.episodes.actions) == {0, 1, 2}


def test_plans_do_not_depend_on_threads_or_the_scale_of_rewards(dense):
    world = worlds.random_pomdp(3)
    first = planned(world, dense, beliefs=300)
    with threads(2):
        second = planned(world, dense, beliefs=300, scale=1e-40)
    assert_array_equal(first.actions, second.actions)
    assert_allclose(first.vectors, second.vectors * 1e40)


def test_a_chance_of_ending_acts_as_a_discount(tiger, dense):
    vectors, _ = planned(tiger, dense, survival=0.95, discount=1, tolerance=1e-6)
    assert (vectors @ tiger.start).max() == pytest.approx(19.371368, rel=1e-4)


def test_no_discount_where_only_some_actions_end(tiger, dense):
    """Listening for ever costs without bound, and the best plan stops after a few steps."""
    survival = np.array([1, 0, 0])[:, None, None]
    endless, _ = planned(tiger, dense, survival=survival, discount=1, tolerance=1e-8)
    long, _ = planned(tiger, dense, survival=survival, discount=1, horizon=60)
    assert (endless @ tiger.start).max() == pytest.approx((long @ tiger.start).max(), rel=1e-5)


def test_seed_beliefs_are_backed_up():
    """The start never reaches states 1 and 2, where it pays to alternate."""
    transition = np.array([np.eye(3)[[0, 2, 2]], np.eye(3)[[0, 1, 1]]])
    arrays = np.eye(3)[:1], transition, np.ones((2, 3, 1)), np.array([[0, 1, 0], [0, 0, 1]]), 0.9
    vectors, _ = plan(*arrays, rng=np.random.default_rng(0), seed_beliefs=np.eye(3, dtype=np.float32))
    assert_allclose(vectors.max(axis=0), [0, 10, 10], rtol=1e-2)

import numpy as np
import pytest
from scipy import stats

from kinrl import worlds
from kinrl.experiments import readings
from kinrl.experiments.baselines import em_pbvi
from kinrl.experiments.class_model import chain, rewards_to_go
from kinrl.experiments.design import Cell
from kinrl.experiments.many_tasks import grouping
from kinrl.experiments.results import Results
from kinrl.worlds.hallway import hallway2_world, read_hallway2


def test_the_built_hallway2_is_the_public_one(shared_data):
    built, public = hallway2_world(), read_hallway2(shared_data / "pomdp" / "Hallway2.pomdp")
    assert built.codebook == public.codebook
    assert (built.discount, built.stops_at_reward) == (public.discount, public.stops_at_reward)
    # The file has six decimals, and gives each row's rounding error to one entry.
    np.testing.assert_allclose(built.start, public.start, atol=6e-5)
    np.testing.assert_allclose(built.transition.toarray(), public.transition.toarray(), atol=6e-5)
    np.testing.assert_allclose(built.observation.toarray(), public.observation.toarray(), atol=2e-5)
    np.testing.assert_allclose(built.expected_reward, public.expected_reward, atol=1e-9)


def test_rewards_to_go():
    np.testing.assert_allclose(rewards_to_go(np.array([1.0, 0, 8]), 0.5), [3, 4, 8])


def test_grouping_counts_each_pair_of_tasks_once():
    found = grouping(np.array([0, 0, 1, 1, 2]), [0, 0, 0, 1, 1])
    assert (found["grouped_within"], found["grouped_across"]) == (1 / 4, 1 / 6)


def test_differences_pair_the_seeds_that_both_methods_ran():
    values = {"naive": {0: 1.0, 1: 12.0, 2: 26.0, 3: 900.0}, "none": {2: 20.0, 1: 10.0, 0: 0.0, 7: -900.0}}
    cells = {Cell(seed, 5, method): {"x": value} for method in values for seed, value in values[method].items()}
    tables = Results(chain(quick=True), cells).tables()
    limits = stats.ttest_rel([1, 12, 26], [0, 10, 20]).confidence_interval()
    assert tables["differences"].rows() == [("x", "naive", 5, "none", 3, 3, *map(pytest.approx, limits))]
    assert tables["summary"].select("seeds", "estimate").rows() == [(4, 939 / 4), (4, -870 / 4)]


def test_methods_share_their_luck_and_nothing_else_does():
    assert Cell(1, 10, "a").seed_for("log") == Cell(1, 10, "b").seed_for("log")
    cells = [Cell(seed, size, "a") for seed in (1, 10) for size in (1, 10)]
    assert len({cell.seed_for(stream) for cell in cells for stream in ("log", "learner", "trials")}) == 12


@pytest.mark.parametrize("learner", [*readings.LEARNERS, "em-pbvi"])
def test_each_learner_walks_a_corridor_faster_than_chance(learner):
    world, rng = worlds.maze("..G", slip=0, noise=0), np.random.default_rng(0)
    episodes = worlds.collect(world, episodes=200, steps=20, expert=0.7).episodes
    policy = em_pbvi(episodes, 0.95, 4, rng) if learner == "em-pbvi" else readings.LEARNERS[learner](episodes, 3, rng)
    learnt, uniform = (worlds.simulate(world, each, episodes=300, steps=20) for each in (policy, None))
    assert learnt.steps < uniform.steps / 2

"""Speed, memory and quality of the planner, beside QMDP and a plain NumPy PBVI.

    python benchmarks/planner.py [MODEL.pomdp ...]

A model whose name starts with "Hallway" stops at its goal. Times are CPU seconds, after compiling.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from kinrl import worlds
from kinrl.kernels.pool import threads
from kinrl.worlds.planner import AlphaVectors, plan


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def earned(world, alphas, episodes, steps):
    policy = worlds.Solution(world.dynamics, (alphas,), None)
    return worlds.simulate(world, policy, episodes=episodes, steps=steps).value


def qmdp(model):
    """Littman, Cassandra and Kaelbling (1995): act as if the state came into view after one step."""
    values = model.reward
    for _ in range(500):
        values = model.reward + model.discount * (model.transition @ values.max(axis=0)).reshape(values.shape)
    return AlphaVectors(values, np.arange(model.actions))


def plain_pbvi(starts, transition, observation, reward, discount, *, rng, beliefs):
    """Value iteration by float32 matrix products, at the beliefs of a random walk, to `plan`'s tolerance."""
    transition, observation = transition.astype(np.float32), observation.astype(np.float32)
    points = [starts[0]]
    for step in range(1, beliefs):
        action = rng.integers(len(reward))
        joint = ((points[-1] if step % 20 else starts[0]) @ transition[action])[:, None] * observation[action]
        belief = joint[:, rng.choice(joint.shape[1], p=joint.sum(axis=0) / joint.sum())]
        points.append(belief / belief.sum())
    points = np.array(points, np.float32)
    reached = np.einsum("aps,aso->apos", points @ transition, observation, order="C")
    vectors = np.full((1, len(starts[0])), reward.min() / (1 - discount), np.float32)
    while True:
        follow = (reached.reshape(-1, points.shape[1]) @ vectors.T).argmax(axis=1).reshape(reached.shape[:3])
        ahead = np.einsum("apos,aso->aps", vectors[follow], observation)
        options = reward[:, None] + discount * ahead @ transition.transpose(0, 2, 1)
        actions = np.einsum("aps,ps->ap", options, points).argmax(axis=0)
        before = (points @ vectors.T).max(axis=1)
        vectors = options[actions, np.arange(beliefs)].astype(np.float32)
        after = (points @ vectors.T).max(axis=1)
        if (after - before).mean() <= 1e-3 * np.abs(after).mean():
            return AlphaVectors(vectors.astype(float), actions)


def dense_models():
    print("| States x actions x observations | beliefs | planner | ms | earns |\n|---|---|---|---|---|")
    for states, actions, observations, beliefs in ((24, 4, 7, 128), (64, 5, 17, 300)):
        for planner in (plan, plain_pbvi):
            seconds, values = [], []
            for seed in range(5):
                world = worlds.random_pomdp(seed, states=states, actions=actions, observations=observations)
                # As in a learnt model, nothing is impossible.
                transition = 0.999 * world.transition.toarray().reshape(actions, states, -1) + 0.001 / states
                observation = world.observation.toarray().reshape(actions, states, -1)
                arrays = world.start[None], transition, observation, world.expected_reward, world.discount
                alphas, spent = timed(planner, *arrays, rng=np.random.default_rng(seed), beliefs=beliefs)
                seconds.append(spent)
                values.append(earned(world, alphas, 1000, 100).estimate)
            sizes = f"{states} x {actions} x {observations} | {beliefs}"
            print(f"| {sizes} | {planner.__name__} | {1000 * np.mean(seconds):.0f} | {np.mean(values):.3f} |")


def model_file(path, episodes=10_000, steps=251):
    world, reading = timed(worlds.read_pomdp, path)
    if path.name.startswith("Hallway"):
        world = world.stopping_at_reward()
    if len(world.states) > 500:
        episodes, steps = 1000, 100
    solution, solving = timed(worlds.solve, world)
    ours, peer = (earned(world, alphas, episodes, steps) for alphas in (solution.stages[0], qmdp(world.dynamics)))
    print(
        f"| {path.stem} | {len(world.states):,} | {reading:.2f} | {solving:.2f} | {solution.value:.7g} "
        f"| {ours} | {peer} |",
        flush=True,
    )


def main(paths):
    worlds.solve(worlds.random_pomdp(0), beliefs=4)
    dense_models()
    print("\n| Model | states | read, s | solve, s | value | its policy earns | QMDP earns |")
    print("|---|---|---|---|---|---|---|")
    for path in paths:
        model_file(Path(path))
    with tempfile.TemporaryDirectory() as folder:
        rows = ["".join(np.random.default_rng(row).choice(["G", "."], 100, p=[0.01, 0.99])) for row in range(100)]
        big = Path(folder) / "grid.pomdp"
        worlds.write_pomdp(worlds.maze(" ".join(rows)), big)
        model_file(big)
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    with threads(1):
        main(sys.argv[1:])

"""Accuracy and looks of the multi-aspect classifier, beside the paper's four methods and a nearest-neighbour vote.

    python benchmarks/aspects.py [COIL20.mat] [--seeds 20] [--episodes 10 30 ...] [--figure aspects.png]

Without COIL-20, it uses the generated echoes. Times are CPU seconds.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from kinrl.aspects.comparison import EPISODES, METHODS, compare, summarize
from kinrl.aspects.figures import comparison_figure, save_figure
from kinrl.aspects.scenes import coil_scene, draw_tasks, generated_scene
from kinrl.intervals import Interval
from kinrl.kernels.pool import threads

GAINS = [
    ("default", "HMM, ten looks"),
    ("default, shared", "default"),
    ("multi-task", "single-task"),
]
FAMILIES = np.kron(np.eye(2), np.ones((2, 2)))


def one_view_accuracy(scene, seeds):
    """Of Bayes' rule that is given the noise level and the training arcs without noise."""
    right = []
    for seed in seeds:
        clean = draw_tasks(replace(scene, noise=0), 170, 2, 1, np.random.default_rng(seed))
        noisy = draw_tasks(scene, 2, 100, 1, np.random.default_rng(seed))
        for (sweeps, _), (_, trials) in zip(clean, noisy, strict=True):
            logs = -cdist(trials.seen(0, 0), sweeps.views.features, "sqeuclidean") / (2 * scene.noise**2)
            declared = np.argmax([logsumexp(logs[:, sweeps.views.labels == label], axis=1) for label in (0, 1)], axis=0)
            right.append((declared == trials.classes).mean())
    return np.mean(right)


def print_table(rows, counts):
    def of(method, episodes, field):
        return np.array([getattr(row, field) for row in rows if (row.method, row.episodes) == (method, episodes)])

    def line(name, cell):
        print(f"| {name} | {' | '.join(str(cell(episodes)) for episodes in counts)} |")

    def percent(samples):
        interval = Interval.of_mean(100 * samples)
        return f"{interval.estimate:.1f} ± {interval.margin:.1f}"

    line("Episodes a task", str)
    line("---", lambda _: "---")
    for name in METHODS:
        line(name, lambda n, m=name: f"{percent(of(m, n, 'accuracy'))} ({of(m, n, 'looks').mean():.1f})")
    line("default, one look", lambda n: percent(of("default", n, "by_looks")[:, 0]))
    for pair in GAINS:
        line(" over ".join(pair), lambda n, p=pair: percent(of(p[0], n, "accuracy") - of(p[1], n, "accuracy")))
    for name in ("default, shared", "multi-task"):
        line(
            f"{name}: seeds that pair tasks 1, 2 and 3, 4",
            lambda n, m=name: np.all((of(m, n, "similarity") > 0.5) == FAMILIES, axis=(1, 2)).sum(),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coil", nargs="?")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--episodes", type=int, nargs="+", default=EPISODES)
    parser.add_argument("--figure")
    options = parser.parse_args()
    scene, seeds = coil_scene(options.coil) if options.coil else generated_scene(), range(options.seeds)
    with threads(1):
        print(f"One view is right {one_view_accuracy(scene, seeds):.1%} of the time.")
        rows = [row for episodes in options.episodes for seed in seeds for row in compare(scene, episodes, seed)]
    print_table(rows, options.episodes)
    if options.figure:
        save_figure(comparison_figure(summarize(rows)), options.figure)
    print(f"{time.process_time():.0f} s")


if __name__ == "__main__":
    main()

"""The comparison of Figures 10 and 11 of Li, Liao and Carin, with kinrl's default and a nearest-neighbour vote."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.aspects import baselines, controllers
from kinrl.aspects.classifier import Classifier
from kinrl.aspects.kin import share
from kinrl.aspects.quantiser import Quantiser
from kinrl.aspects.scenes import STEP, SWEEP, Scene, Sweeps, Trials, draw_tasks
from kinrl.aspects.views import Views
from kinrl.errors import InputError
from kinrl.intervals import Interval

EPISODES = (10, 30, 70, 110, 170)
METHODS = (
    "default, shared",
    "default",
    "multi-task",
    "single-task",
    "pooling",
    "HMM, ten looks",
    "HMM, as many looks",
    "neighbours, ten looks",
    "neighbours, as many looks",
)
"""A method with "as many looks" gets, in each trial, the number that the default took."""
_CODES = 32

Answers = tuple[Ints, Ints]
"""`[trials]`: the classes declared, and the looks taken."""


@dataclass(frozen=True)
class Row:
    """One method at one number of episodes a task and one seed, averaged over the tasks."""

    method: str
    episodes: int
    seed: int
    accuracy: float
    looks: float
    by_looks: tuple[float, ...] = ()
    """The accuracy after 1 to 10 looks in one direction, for the methods that can be stopped at will."""
    similarity: tuple[tuple[float, ...], ...] = ()
    """Between tasks, for the methods that share."""


@dataclass(frozen=True, eq=False)
class Summary:
    """The rows of one method and number of episodes, over the seeds."""

    method: str
    episodes: int
    accuracy: Interval
    looks: Interval
    by_looks: Floats
    similarity: Floats


def compare(scene: Scene, episodes: int, seed: int, *, trials: int = 100) -> list[Row]:
    """Teach every method with `episodes` sweeps a task, and try each on `trials` objects a task in unseen arcs."""
    if episodes < 2:
        raise InputError(f"Each task needs an episode of each class, so 2 or more, not {episodes}.")
    drawing, rng = np.random.default_rng(seed).spawn(2)
    tasks = draw_tasks(scene, episodes, trials, Classifier.max_looks, drawing)
    shared = share([sweeps.views for sweeps, _ in tasks], seed=seed)
    answers, similarity = _by_controllers(tasks, rng)
    running: dict[str, list[Ints]] = defaultdict(list)
    for (sweeps, tried), borrowed in zip(tasks, shared.views, strict=True):
        for method, views in (("default, shared", borrowed), ("default", sweeps.views)):
            classifier = Classifier(STEP, random_state=seed).fit(
                views.features, views.labels, views.angles, views.objects
            )
            answers[method].append(_inspected(classifier, tried))
            running[method].append(_swept(classifier, tried))
        quantiser, looks = Quantiser.fit(sweeps.views, _CODES, rng), answers["default"][-1][1]
        for name, baseline in (("HMM", baselines.hidden_markov), ("neighbours", baselines.nearest_neighbours)):
            declared = baseline(sweeps, quantiser, tried.swept(max(SWEEP, int(looks.max()))))
            running[f"{name}, ten looks"].append(declared[:, :SWEEP])
            answers[f"{name}, ten looks"].append((declared[:, SWEEP - 1], np.full(trials, SWEEP)))
            answers[f"{name}, as many looks"].append((declared[np.arange(trials), looks - 1], looks))
    truths = np.array([tried.classes for _, tried in tasks])
    similarities = {"default, shared": shared.similarity, "multi-task": similarity}

    def row(method: str) -> Row:
        declared, looks = np.swapaxes(answers[method], 0, 1)
        by_looks = np.equal(running[method], truths[..., None]).mean(axis=(0, 1)).tolist() if method in running else ()
        between = similarities[method].tolist() if method in similarities else ()
        figures = float((declared == truths).mean()), float(looks.mean())
        return Row(method, episodes, seed, *figures, tuple(by_looks), tuple(map(tuple, between)))

    return [row(method) for method in METHODS]


def summarize(rows: Iterable[Row]) -> list[Summary]:
    """Means over seeds, by method and then by episodes."""
    groups: dict[tuple[int, int], list[Row]] = defaultdict(list)
    for row in rows:
        groups[METHODS.index(row.method), row.episodes].append(row)
    return [
        Summary(
            METHODS[method],
            episodes,
            Interval.of_mean(np.array([row.accuracy for row in group])),
            Interval.of_mean(np.array([row.looks for row in group])),
            np.mean([row.by_looks for row in group], axis=0),
            np.mean([row.similarity for row in group], axis=0),
        )
        for (method, episodes), group in sorted(groups.items())
    ]


def _by_controllers(
    tasks: Sequence[tuple[Sweeps, Trials]], rng: np.random.Generator
) -> tuple[dict[str, list[Answers]], Floats]:
    """The paper's three controllers use one code book, fitted on all tasks' training views."""
    views = [sweeps.views for sweeps, _ in tasks]
    everything = Views(
        np.vstack([each.features for each in views]),
        np.concatenate([each.labels * (task + 1) for task, each in enumerate(views)]),
        np.concatenate([each.angles for each in views]),
        np.zeros(sum(map(len, views)), int),
    )
    quantiser = Quantiser.fit(everything, controllers.CODES, rng)
    logs = [controllers.episodes_of(sweeps, quantiser, task) for task, (sweeps, _) in enumerate(tasks)]
    grouped, similarity = controllers.multi_task(logs, rng)
    learnt = {
        "multi-task": grouped,
        "single-task": [controllers.single_task(log, rng) for log in logs],
        "pooling": [controllers.pooling(logs, rng)] * len(logs),
    }
    answers: dict[str, list[Answers]] = defaultdict(list)
    for method, policies in learnt.items():
        for policy, (_, tried) in zip(policies, tasks, strict=True):
            answers[method].append(controllers.run_controller(policy, quantiser, tried, rng))
    return answers, similarity


def _inspected(classifier: Classifier, trials: Trials) -> Answers:
    inspections, positions = [classifier.start() for _ in range(len(trials))], np.zeros(len(trials), int)
    for look in range(classifier.max_looks):
        for trial, (inspection, vector) in enumerate(zip(inspections, trials.seen(look, positions), strict=True)):
            if inspection.label is None:
                positions[trial] += inspection.look(vector) or 0
    return np.array([each.label for each in inspections]), np.array([each.looks for each in inspections])


def _swept(classifier: Classifier, trials: Trials) -> Ints:
    turned = STEP * trials.directions[:, None] * np.arange(SWEEP)
    return np.array([classifier.follow(*sweep) for sweep in zip(trials.swept(SWEEP), turned, strict=True)])

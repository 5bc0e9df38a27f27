"""Running the policy in a simulator of the held-out episodes, which owes nothing to the rows that it learnt from.

The simulator is first checked on the logger, whose value is known. Its error there may or may not carry over to the
policy, so half is taken off the estimate, and most of it counts as doubt. It is also checked on the rows where the
logger happened to act as the policy would, by a doubly robust correction of its rewards.
"""

from dataclasses import replace

import numpy as np

from kinrl.arrays import means_by, numbered
from kinrl.evaluation.estimators.first_order import effects, reward_effects
from kinrl.evaluation.estimators.protocol import Basis, by_parts
from kinrl.evaluation.inference import Scores
from kinrl.evaluation.replay import PartReplay, Replay
from kinrl.intervals import LEAST_CLUSTERS

NAME = "simulator"
_CARRIED, _DOUBTED, _BLURRED = 0.5, 0.8, 0.15
"""The last is the share of a gain by which one fold's simulator is typically out, though right on the logger."""


class Simulated:
    name = NAME
    basis: Basis | None = "simulator"

    def scores(self, replay: Replay) -> Scores | None:
        if not replay.logged or any(each.simulated is None for each in replay.parts):
            return None
        logged = {each.part: each for each in replay.logged}
        return by_parts(replay, NAME, lambda each: _scores(each, logged[each.part]))


def _scores(replay: PartReplay, logged: PartReplay) -> Scores:
    """Runs have no logged unit of their own, so their error is spread over the units as noise."""
    part, estimand, own, usual = replay.part, replay.part.estimand, replay.simulated, logged.simulated
    assert own and usual
    episodes, sizes, tasks = part.held_episodes, part.sizes, estimand.units.tasks[part.sampled]
    earned = np.average(
        estimand.returns[estimand.owners[part.sampled]], weights=sizes * estimand.units.episode_weights[part.sampled]
    )
    miss, gain = usual.returns.mean() - earned, own.returns.mean() - usual.returns.mean()
    # A small gain may be the difference of a large cost now and a large return later.
    modelled = max(abs(gain), abs(gain - reward_effects(replay, 0).sum() / sizes.sum()))
    error = np.linalg.norm([own.luck / len(episodes) ** 0.5, _DOUBTED * miss, _BLURRED * modelled])

    count = len(estimand.log.task_names)
    by_task = np.pad(means_by(own.tasks, own.returns - own.returns.mean()), (0, count))[tasks]
    whole = estimand.owners if len(estimand.log.episodes) >= LEAST_CLUSTERS else np.arange(len(estimand.owners))
    clusters = numbered((whole if estimand.units.clusters is None else estimand.units.clusters)[part.sampled])
    noise = np.random.default_rng(part.seed).choice([-1.0, 1.0], int(clusters.max()) + 1)[clusters]
    noise *= error * sizes.sum() / np.linalg.norm(np.bincount(clusters, sizes))
    correction = Scores(effects(replay, part.surprises.rewards, 0), sizes, np.ones(len(sizes)))
    # The logger's states are not the policy's, so this check may lower the value but never raise it.
    estimate = float(own.returns.mean() - _CARRIED * miss) + min(correction.estimate, 0)
    return replace(correction, totals=correction.totals + (by_task + noise) * sizes).moved_to(estimate)

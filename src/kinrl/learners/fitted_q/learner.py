"""The learner that regresses on features of the history."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kinrl.arrays import Floats
from kinrl.kernels.pool import parallel_map
from kinrl.learners import ranks
from kinrl.learners.cloning import clone_of
from kinrl.learners.fitted_q.doubly_robust import doubly_robust_scorer, doubly_robust_scores
from kinrl.learners.fitted_q.iteration import STAGES, Bellman, Solved
from kinrl.learners.fitted_q.random_effects import personalised
from kinrl.learners.fitted_q.wear import wear_of
from kinrl.learners.protocol import Candidate, Training
from kinrl.learners.shape import LogShape
from kinrl.logs.log import with_rewards
from kinrl.models.behaviour_policy import has_favourites
from kinrl.models.boosting import LEAST_TREE_ROWS
from kinrl.models.returns import weighted_ahead
from kinrl.policies.forests import Forest
from kinrl.policies.partition import Partition
from kinrl.policies.scoring import ScoringPolicy, with_added
from kinrl.policies.tasks import Choice, TaskPolicies
from kinrl.settings import Settings

CONSTANT = "constant"
BOTH, MYOPIC, ROBUST = "fitted-q", "myopic", "doubly-robust"
CLONED, ANCHORED, DELAYED = "cloned", "anchored", "delayed"


class FittedQ:
    def suits(self, shape: LogShape, settings: Settings) -> bool:
        if settings.method != "auto" or settings.nodes or settings.uses_gibbs:
            return settings.method == "fitted-q"
        if shape.outruns_states or shape.context or shape.confounded or shape.crowded or shape.columns > 1:
            return True
        if shape.follows_luck or shape.refuted or settings.capacity:
            return True
        if not shape.blind and (shape.terse or not shape.looks_ahead):
            return True
        # One column of labels suits a hidden-state model, unless actions leave it alone. Then their effects may be
        # delayed, or differ between tasks by degree.
        personal = shape.tasks > 1 and settings.sharing == "auto"
        return not settings.max_rate and (
            1 < shape.steps <= STAGES or (shape.steered is False and (shape.steps > 1 or personal))
        )

    def candidates(self, training: Training) -> Iterator[Candidate]:
        if training.settings.sharing == "none" and training.shape.tasks > 1:
            yield from _each_alone(training)
            return
        shape, rows = training.shape, training.rows
        bellman, discount = Bellman(rows), training.settings.planning_discount * (shape.steps > 1)
        if shape.timing.wearing:
            yield _personal(training, bellman, _wary_of_wear(bellman), MYOPIC, ranks.MYOPIC)
        # Each action's own regression sees too few repeats, and only a simulator could tell how that ends.
        if not shape.wears_unseen:
            smooth, boosted = bellman.solved(discount)
            yield _personal(training, bellman, _blended(smooth, boosted, bellman), BOTH, ranks.FITTED_Q)
        # Looking ahead adds noise, which pays only if actions have lasting effects.
        if discount and not shape.looks_ahead:
            yield _personal(training, bellman, _blended(*bellman.solved(0.0), bellman), MYOPIC, ranks.MYOPIC)
        # Backups lose an effect that the features forget before it comes.
        if discount and shape.reach:
            yield _delayed(training, bellman, discount)
        if not shape.looks_ahead and rows.episodes.available.any():
            scores = doubly_robust_scores(bellman)
            if not shape.blind:
                rank = ranks.DECONFOUNDED if shape.confounded else ranks.OTHER
                yield _shared(
                    training, rows.policy([doubly_robust_scorer(bellman, scores)], bellman.unit), ROBUST, rank
                )
            if not (training.caps or rows.log.roles.guard):
                yield _constant(
                    training,
                    scores,
                    rows.policy(_blended(smooth, boosted, bellman).scorers, bellman.unit).trimmed(),
                    bellman.unit,
                )
        if (
            (shape.looks_ahead or not shape.blind)
            and training.settings.imitate
            and training.settings.method == "auto"
            and not rows.log.roles.guard
            and has_favourites(rows.behaviour_policy, rows.features)
        ):
            # A simulator's policy is already held near the log. Where the logger follows luck, both models err alike.
            if shape.looks_ahead and not (shape.blind or shape.simulated or shape.follows_luck or shape.wears_unseen):
                yield _anchored(smooth, boosted, bellman)
            # Its scores are shares, and say nothing of rewards.
            yield _shared(training, rows.policy([clone_of(rows)], unit=0.0), CLONED, ranks.LOGGER)


def plain_q(training: Training, *, trees: bool = True) -> TaskPolicies:
    """With no rival, and nothing of each task's own. It looks ahead unless that is known to be idle."""
    shape, bellman = training.shape, Bellman(training.rows)
    myopic = shape.steps > 1 and shape.steered is False and not shape.looks_ahead
    smooth, boosted = bellman.solved(training.settings.planning_discount * (shape.steps > 1 and not myopic))
    policy = training.rows.policy((_blended(smooth, boosted, bellman) if trees else smooth).scorers, bellman.unit)
    return _shared(training, policy, MYOPIC if myopic else BOTH, ranks.FITTED_Q).policies


def _blended(smooth: Solved, boosted: Solved, bellman: Bellman) -> Solved:
    """With too few rows for an action to have trees, they would only halve the smooth model's effects."""
    enough = bellman.episodes.rows >= (20 if bellman.factors else 2) * LEAST_TREE_ROWS * bellman.count
    return smooth + boosted if enough and bellman.weights is None else smooth


def _wary_of_wear(bellman: Bellman) -> Solved:
    rows, solved = bellman.rows, _blended(*bellman.solved(0.0), bellman)
    wear = wear_of(bellman.episodes, rows.history, solved.scores(rows.features))
    return Solved(with_added(solved.scorers, [wear]), 0.0)


def _delayed(training: Training, bellman: Bellman, discount: float) -> Candidate:
    """The myopic policy, once each action is credited with what it adds to later rewards on average."""
    sample, episodes = bellman.episodes, training.log.episodes
    later = weighted_ahead(sample, np.append(0, discount ** np.arange(1, training.shape.reach + 1)))
    weights = sample.available * sample.row_weights / sample.known_propensities
    totals, masses = (np.bincount(sample.actions, each, sample.action_count) for each in (weights * later, weights))
    credit = (bellman.unit * totals / masses.clip(min=1e-300))[episodes.actions] * episodes.available
    credited = replace(training, log=with_rewards(training.log, episodes.rewards + credit))
    own = Bellman(credited.rows)
    return _personal(credited, own, _blended(*own.solved(0.0), own), DELAYED, ranks.MYOPIC)


def _anchored(smooth: Solved, boosted: Solved, bellman: Bellman) -> Candidate:
    """The likeliest action of the logger's probabilities times exp(Q / temperature), as in Peng and others (2019).

    The temperature is one model's typical error in an advantage, by how far the two disagree.
    """
    rows, shares = bellman.rows, bellman.rows.behaviour_policy
    gaps = smooth.scores(rows.features) - boosted.scores(rows.features)
    temperature = (gaps - gaps.mean(axis=1, keepdims=True)).std() / 2**0.5
    prior = replace(shares, values=2 * temperature * np.log(shares.values + 1e-3))
    # A policy takes the mean of its scorers, which is then two thirds of Q and the prior.
    policy = rows.policy([*smooth.scorers, *boosted.scorers, prior], 1.5 * bellman.unit)
    q = rows.policy(_blended(smooth, boosted, bellman).scorers, bellman.unit)
    choice = Choice(policy.trimmed(), ANCHORED, q=q.trimmed())
    return Candidate(ANCHORED, TaskPolicies.shared(rows.tasks, choice, rows.traits), ranks.ANCHORED)


def _choice(training: Training, policy: ScoringPolicy, name: str) -> Choice:
    q = policy.trimmed()
    if not training.log.roles.guard:
        return Choice(q, name, q=q)
    return Choice(training.guards.kept_by(policy, policy.memories(training.rows.episodes)).trimmed(), name, q=q)


def _constant(training: Training, scores: Floats, q: ScoringPolicy, unit: float) -> Candidate:
    """The action that does best on average, wherever it is open and was tried. `q` still says who gains most."""
    rows = training.rows
    weights = rows.episodes.open_actions * (rows.episodes.row_weights * rows.episodes.available)[:, None]
    means = (scores * weights).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
    choice = Choice(rows.policy([Forest.constant(means)], unit).trimmed(), CONSTANT, int(means.argmax()), q=q)
    return Candidate(CONSTANT, TaskPolicies.shared(rows.tasks, choice, rows.traits), ranks.CONSTANT)


def _shared(training: Training, policy: ScoringPolicy, name: str, rank: float) -> Candidate:
    rows = training.rows
    return Candidate(name, TaskPolicies.shared(rows.tasks, _choice(training, policy, name), rows.traits), rank)


def _personal(training: Training, bellman: Bellman, solved: Solved, name: str, rank: float) -> Candidate:
    found = personalised(bellman, solved) if training.settings.sharing == "auto" else None
    if found is None:
        return _shared(training, training.rows.policy(solved.scorers, bellman.unit), name, rank)
    choice, partition = _choice(training, found.policy, name), found.partition
    policies = TaskPolicies(training.rows.tasks, partition, (choice,) * partition.count, choice, None, found.traits)
    # The evidence for a continuum is far stronger than a held-out value could be, so it beats hard groups in a tie.
    return Candidate(name, policies, ranks.PERSONAL + rank / ranks.OTHER if found.by_degree else rank)


def _each_alone(training: Training) -> Iterator[Candidate]:
    log, tasks = training.log, np.unique(training.log.episodes.tasks)
    settings = replace(training.settings, sharing="pool")

    def learn(chosen: np.ndarray, rng: np.random.Generator) -> Choice:
        own = replace(training, log=replace(log.select(chosen), task_features={}), settings=settings, rng=rng)
        return plain_q(own).pool

    by_task = [np.arange(len(log.episodes)), *(np.flatnonzero(log.episodes.tasks == task) for task in tasks)]
    pool, *alone = parallel_map(lambda job: learn(*job), zip(by_task, training.rng.spawn(len(by_task)), strict=True))
    policies = TaskPolicies(tasks, Partition.certain(np.arange(len(tasks))), tuple(alone), pool, None)
    yield Candidate(pool.method, policies, ranks.FITTED_Q)

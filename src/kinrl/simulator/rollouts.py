"""Running any policy, or the logger, in a simulator."""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, draw
from kinrl.logs.codebook import Codebook
from kinrl.logs.episodes import Episodes, offsets_of
from kinrl.policies.protocol import FittedPolicy
from kinrl.policies.tasks import TaskPolicies
from kinrl.simulator.runs import Runs
from kinrl.simulator.world import Simulator, Starts


@dataclass(frozen=True, eq=False)
class Played:
    episodes: Episodes
    """With the rewards as drawn, and the policy's propensities."""
    expected: Floats
    """`[rows]`: the rewards without their noise."""
    decay: Floats
    """`[rows]`: what uneven gaps multiply the discount by."""
    cautious: Floats
    novelty: Floats

    def returns(self, discounts: Floats, rewards: Floats | None = None) -> Floats:
        """`[episodes]`, of the expected rewards unless others are given."""
        rewards = self.expected if rewards is None else rewards
        return self.episodes.per_episode(rewards * self.decay * discounts[self.episodes.steps])


def played(
    simulator: Simulator,
    codebook: Codebook,
    policies: TaskPolicies | None,
    starts: Starts,
    steps: int,
    rng: np.random.Generator,
    *,
    cautious: bool = False,
) -> Played:
    """None stands for the logger. Policies that are given the same `rng` meet the same luck."""
    runs, count, rows = Runs(simulator, starts, rng, cautious=cautious), len(starts.tasks), []
    player = policies and _Player(policies, starts.tasks)
    owners, alive, decay = np.arange(count), np.ones(count, bool), np.ones(count)
    for _ in range(steps):
        readings, available, allowed = runs.readings, runs.available, open_actions(runs, codebook)
        codes = codes_of(readings, codebook)
        chances = player.chances(readings, codes, allowed) if player else runs.logger_chances(allowed)
        actions = np.where(available, draw(chances, rng), simulator.default_action)
        propensities = np.where(available, chances[np.arange(len(actions)), actions], 1)
        outcome = runs.step(actions)
        opened = np.ones(chances.shape, bool) if allowed is None else allowed
        rows.append(
            [
                each[alive]
                for each in (owners, readings, codes, actions, propensities, available, opened, decay, *outcome)
            ]
        )
        if player:
            player.moves = np.where(available, actions, simulator.action_count)
        alive, decay = alive & ~outcome.ended, decay * outcome.onward
        if not alive.any():
            break
        # Dropping the runs that have ended changes the others' luck, so it waits until it halves the work.
        if alive.mean() < 0.5:
            runs.keep(alive)
            if player:
                player.keep(alive)
            owners, decay, alive = owners[alive], decay[alive], alive[alive]
    whose, *others = map(np.concatenate, zip(*rows, strict=True))
    order = np.argsort(whose, kind="stable")
    readings, codes, actions, propensities, available, opened, decay, expected, drawn, *_, lowered, novelty = (
        each[order] for each in others
    )
    episodes = Episodes(
        offsets_of(np.bincount(whose)),
        starts.tasks.astype(np.int32),
        np.isin(np.arange(count), owners[alive], invert=True),
        codes,
        actions.astype(np.int16),
        drawn,
        propensities.astype(float),
        available,
        codebook.code_counts,
        simulator.action_count,
        simulator.default_action,
        numbers={place: readings[:, place] for place, each in enumerate(codebook.columns) if each.edges is not None},
        allowed=None if opened.all() else opened,
    )
    return Played(episodes, expected, decay, lowered, novelty)


def open_actions(runs: Runs, codebook: Codebook) -> Bools | None:
    """Hard limits hold exactly, where the simulator has only learnt them."""
    if not codebook.limits:
        return runs.allowed
    permitted = codebook.permitted(runs.readings)
    both = permitted & (True if runs.allowed is None else runs.allowed)
    return np.where(both.any(axis=1, keepdims=True), both, permitted | ~permitted.any(axis=1, keepdims=True))


def codes_of(readings: Floats, codebook: Codebook) -> Ints:
    codes = np.empty(readings.shape, np.int16)
    for place, column in enumerate(codebook.columns):
        codes[:, place] = readings[:, place] if column.edges is None else column.encode_numbers(readings[:, place])
    return codes


class _Player:
    def __init__(self, policies: TaskPolicies, tasks: Ints) -> None:
        groups, self.tasks, self.users = policies.groups_of(tasks), tasks, dict[FittedPolicy, Bools]()
        for group in np.unique(groups):
            policy = policies.choice(group).policy
            self.users[policy] = self.users.get(policy, False) | (groups == group)
        self.memories: dict[FittedPolicy, np.ndarray] = {}
        self.moves = np.zeros(len(tasks), int)

    def keep(self, runs: Bools) -> None:
        self.memories = {policy: self.memories[policy][runs[rows]] for policy, rows in self.users.items()}
        self.users = {policy: rows[runs] for policy, rows in self.users.items() if rows[runs].any()}
        self.tasks, self.moves = self.tasks[runs], self.moves[runs]

    def chances(self, readings: Floats, codes: Ints, allowed: Bools | None) -> Floats:
        found = []
        for policy, rows in self.users.items():
            own, seen = policy.for_tasks(self.tasks[rows]), (readings if policy.reads_numbers else codes)[rows]
            memory = self.memories.get(policy)
            memory = own.begin(seen) if memory is None else own.advance(memory, self.moves[rows], seen)
            self.memories[policy] = memory
            found.append(own.chances(memory, None if allowed is None else allowed[rows]))
        order = np.concatenate([np.flatnonzero(rows) for rows in self.users.values()])
        return np.concatenate(found)[np.argsort(order)]

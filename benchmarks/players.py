"""A fit as a `player` for `numeric_worlds`, running all the episodes of a task at once."""

import numpy as np

from kinrl.arrays import draw


def player_of(world, fitted):
    policies = [fitted.policy(str(task)) for task in range(world.tasks)]
    labels, memories, rng = np.array(fitted.codebook.actions, int), {}, np.random.default_rng(0)

    def play(step, seen, last):
        columns, actions = (
            [*zip(fitted.codebook.columns, [*seen.T, np.full(len(seen), step)], strict=False)],
            np.zeros(len(seen), int),
        )
        inputs = np.column_stack(
            [
                values if policies[0].reads_numbers and column.edges is not None else column.encode_numbers(values)
                for column, values in columns
            ]
        )
        for task, policy in enumerate(policies):
            rows = world.task == task
            memories[task] = (
                policy.advance(memories[task], labels.searchsorted(last[rows]), inputs[rows])
                if step
                else policy.begin(inputs[rows])
            )
            actions[rows] = labels[draw(policy.probabilities(memories[task]), rng)]
        return actions

    return play

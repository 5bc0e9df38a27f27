"""Whether the folds' networks can vouch for the one trained on all rows.

A fit's value is that of the folds' policies. Training in a simulator is a random search, and can fail on all rows
where it succeeded in the folds. Its own simulator shows that, since there it should be the best of them.
"""

from collections.abc import Sequence

import numpy as np

from kinrl.arrays import Floats
from kinrl.learners.protocol import Candidate
from kinrl.logs.log import Log
from kinrl.policies.tasks import TaskPolicies
from kinrl.simulator.rollouts import played
from kinrl.simulator.world import Starts

_RUNS = 100


def training_failed(whole: Candidate, folds: Sequence[Candidate], log: Log, discounts: Floats, seed: int) -> bool:
    """There it is clearly below the folds' policies, by over half of what they gain on the logger."""
    if not (simulator := whole.simulator):
        return False
    starts = Starts.of(log.episodes, _RUNS, np.random.default_rng(seed))

    def returns(policies: TaskPolicies | None) -> Floats:
        found = played(
            simulator, log.codebook, policies, starts, len(discounts), np.random.default_rng(seed), cautious=True
        )
        return found.returns(discounts, found.cautious)

    vouched = np.mean([returns(each.policies) for each in folds], axis=0)
    lost = vouched - returns(whole.policies)
    clear = lost.mean() > 2 * lost.std() / _RUNS**0.5
    return bool(clear and lost.mean() > (vouched - returns(None)).mean() / 2)

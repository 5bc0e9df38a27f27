"""Fitted Q evaluation on the held-out rows alone, so that it owes nothing to the rows that the policy learnt from."""

import numpy as np

from kinrl.evaluation.critic import Critic
from kinrl.evaluation.estimators.protocol import Basis, by_parts
from kinrl.evaluation.estimators.residuals import corrected
from kinrl.evaluation.inference import Scores
from kinrl.evaluation.replay import PartReplay, Replay


class FittedQEvaluation:
    name = "fitted_q"
    basis: Basis | None = "model"

    def scores(self, replay: Replay) -> Scores | None:
        return by_parts(replay, self.name, _scores)


def _scores(replay: PartReplay) -> Scores:
    part, chances, design = replay.part, replay.chances, replay.design
    critic = Critic.fit(design, replay.episodes, part.held, chances, part.estimand.modelled, part.starts)
    assert critic.adjoints is not None
    # The estimate is linear in the rewards, and these weights give its sampling error, extrapolation included.
    matrix, moves = design.matrix[part.held], replay.episodes.moves[part.held]
    weights = np.zeros((len(critic.adjoints), len(moves), critic.adjoints.shape[1]))
    for move in np.unique(moves):
        weights[:, moves == move] = matrix[moves == move] @ critic.adjoints[:, :, move].transpose(0, 2, 1).astype(
            np.float32
        )
    known = part.goes_on | replay.episodes.endings[part.held]
    own = weights[replay.episodes.settlements[part.held] * 1, np.arange(len(moves))]
    estimate, scores = corrected(replay, critic, design.matrix, own, weights[-1] * known[:, None])
    return scores.moved_to(estimate)

"""What earlier actions add to a reward, such as a delayed benefit or a treatment that tires."""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, one_hot
from kinrl.logs.episodes import Episodes
from kinrl.models.behaviour import is_blind

_DECAYS = (0.0, 0.5, 0.8)
_FAINT = 0.05
_SHOWN = 4.0
"""In standard errors: the evidence needed that there is any."""
_MOST_HISTORIES = 16


@dataclass(frozen=True, eq=False)
class CarryOver:
    effects: Floats
    """`[action before, action now]`. An action's effect is multiplied by `decay` for each further step back."""
    decay: float

    @classmethod
    def shown_by(cls, episodes: Episodes, residuals: Floats) -> "CarryOver | None":
        """Only a blind logger's free choices count: any other could stand in for whatever prompted it."""
        actions, free = episodes.action_count, episodes.available
        if not 1 < actions <= _MOST_HISTORIES or episodes.longest == 1 or not is_blind(episodes):
            return None
        freedom, total, fits = actions * (actions - 1), residuals[free] @ residuals[free], []
        for decay in _DECAYS:
            doses, effects, explained = _doses(episodes, decay), np.zeros((actions, actions)), 0.0
            for action in range(actions):
                rows = free & (episodes.actions == action)
                effects[:, action] = np.linalg.lstsq(doses[rows], residuals[rows], rcond=1e-6)[0]
                explained += residuals[rows] @ doses[rows] @ effects[:, action]
            fits.append((explained, decay, effects))
        explained, decay, effects = max(fits, key=lambda fit: fit[0])
        statistic = explained * (free.sum() - freedom) / max(float(total - explained), 1e-12)
        if statistic < freedom + _SHOWN * np.sqrt(2 * freedom):
            return None
        return cls((effects - _shares(episodes) @ effects) * (1 - freedom / statistic), decay)

    def predicted(self, episodes: Episodes) -> Floats:
        return np.einsum("ra,ar->r", _doses(episodes, self.decay), self.effects[:, episodes.actions])

    @property
    def weights(self) -> Floats:
        """Of the few steps back that a policy remembers. They also stand in for those before."""
        lags = int(np.log(_MOST_HISTORIES + 0.5) / np.log(len(self.effects))) if self.decay else 1
        return self.decay ** np.arange(lags) + self.decay**lags / (1 - self.decay) / lags


def _doses(episodes: Episodes, decay: float) -> Floats:
    """`[rows, actions]`: how much more than usual each was chosen of late."""
    chosen = (one_hot(episodes.actions, episodes.action_count) - _shares(episodes)) * episodes.available[:, None]
    doses, weight = np.zeros(chosen.shape), 1.0
    while weight > _FAINT:
        chosen = episodes.lagged(chosen, 0)
        doses += weight * chosen
        weight *= decay
    return doses


def _shares(episodes: Episodes) -> Floats:
    counts = np.bincount(episodes.actions[episodes.available], minlength=episodes.action_count)
    return counts / max(float(counts.sum()), 1)

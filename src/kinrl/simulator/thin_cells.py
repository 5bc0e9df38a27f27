"""How far a simulated gain may be out where it rests on a handful of logged rows.

A cell is a move in a leaf of the behaviour policy. A network fills a thin one in from its neighbours, where the logger
did something else, and so may every other model. Their agreement then shows nothing, and only the count does.
"""

import numpy as np

from kinrl.arrays import Floats
from kinrl.logs.episodes import Episodes
from kinrl.simulator.world import Simulator

_ENOUGH_ROWS = 30


def thin_error(simulator: Simulator, logged: Episodes, runs: Episodes, discounts: Floats) -> float:
    """The standard error that a table of the thin cells would have, in spreads of an episode's return.

    Each cell's mean is known to one step's noise over the root of its count, and the policy collects that error at
    every visit beyond the logger's.
    """
    size, weights = len(simulator.behaviour_policy.values) * len(simulator.factors), discounts[runs.steps]
    counts = np.bincount(simulator.cells_of(logged), minlength=size)
    excess = np.bincount(simulator.cells_of(runs), weights, size) / weights.sum() - counts / logged.rows
    steps = weights.sum() ** 2 / (weights @ weights) / len(runs)
    return float(np.sqrt(steps * (excess.clip(min=0) ** 2 / (counts + 1))[counts < _ENOUGH_ROWS].sum()))


def luck_of(returns: Floats) -> float:
    """Their spread from like starts. Runs are in the log's order, so each is set against the next."""
    return float(np.sqrt(np.mean(np.diff(returns) ** 2) / 2))

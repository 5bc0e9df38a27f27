"""Whether simulated runs keep to the numbers that were logged at the same stage of an episode.

A policy may linger where the logger only passed through on its way from the start. Each reading is then familiar, yet
the log never shows what staying there does, and every model takes the start's passing effects for lasting ones.
"""

import numpy as np

from kinrl.arrays import Bools, Floats
from kinrl.logs.episodes import Episodes
from kinrl.simulator.world import Simulator

_TAILS, _LEAST_ROWS = 0.02, 500
"""The share of logged rows that may lie outside, over all columns; and how many rows a stage needs."""


def outside_ranges(simulator: Simulator, logged: Episodes, runs: Episodes) -> Bools:
    """`[rows of the runs]`: some number is outside its range at that stage. Stages double in length."""
    columns, support, outside = simulator.columns, simulator.support, np.zeros(runs.rows, bool)
    # Where the log settles what follows each cell, it does so at every stage.
    settled = support.columns if support and support.is_certain else ()
    places = [each.place for each in columns.numbers[1:] if each.place not in settled]
    if not places:
        return outside

    def numbers(episodes: Episodes) -> Floats:
        return columns.seen(None, episodes.readings())[:, places]

    known, met, tail = numbers(logged), numbers(runs), _TAILS / 2 / len(places)
    stages = np.log2(runs.steps + 1).astype(int)
    for stage in np.unique(stages):
        distances = np.abs(np.log2(logged.steps + 1).astype(int) - stage)
        near = distances <= np.quantile(distances, min(_LEAST_ROWS / logged.rows, 1))
        lows, highs = np.quantile(known[near], [tail, 1 - tail], axis=0)
        outside[stages == stage] = ((met[stages == stage] < lows) | (met[stages == stage] > highs)).any(axis=1)
    return outside

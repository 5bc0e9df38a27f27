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
    """`[2, rows of the runs]`: some number is outside its range at that stage; and at all later ones too, so that the
    run is not merely ahead of the logger. Stages double in length."""
    columns, support, outside = simulator.columns, simulator.support, np.zeros((2, runs.rows), bool)
    # Where the log settles what follows each cell, it does so at every stage.
    settled = support.columns if support and support.is_certain else ()
    places = [each.place for each in columns.numbers[1:] if each.place not in settled]
    if not places:
        return outside

    def numbers(episodes: Episodes) -> Floats:
        return columns.seen(None, episodes.readings())[:, places]

    known, met, tail = numbers(logged), numbers(runs), _TAILS / 2 / len(places)
    stages, logged_stages = (np.log2(each.steps + 1).astype(int) for each in (runs, logged))
    lows, highs = np.full(len(places), np.inf), np.full(len(places), -np.inf)
    for stage in range(max(stages.max(), logged_stages.max()), -1, -1):
        distances = np.abs(logged_stages - stage)
        near = distances <= np.quantile(distances, min(_LEAST_ROWS / logged.rows, 1))
        low, high = np.quantile(known[near], [tail, 1 - tail], axis=0)
        lows, highs = np.minimum(lows, low), np.maximum(highs, high)
        own = met[stages == stage]
        outside[:, stages == stage] = np.any([(own < low) | (own > high), (own < lows) | (own > highs)], axis=2)
    return outside

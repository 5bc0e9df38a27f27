"""The log that `kinrl demo` fits: pumps whose wear is hidden, at two kinds of site."""

from typing import TYPE_CHECKING

import numpy as np

from kinrl.worlds.model import Pomdp
from kinrl.worlds.simulator import collect

if TYPE_CHECKING:
    from kinrl.logs.log import Log

_SITES = {"coast": ("dover", "hull", "oban", "tenby"), "hills": ("buxton", "keswick", "moffat", "brecon")}


def pump(cure: str) -> Pomdp:
    """Running a sound pump pays, and wears it. A rattle only hints at wear, and each kind of site has its own cure."""
    running, mending = [[0.75, 0.25], [0, 1]], [[1, 0], [0.9, 0.1]]
    actions = ("run", "flush", "grease")
    return Pomdp.from_arrays(
        np.array([0.8, 0.2]),
        np.array([running, *(mending if action == cure else np.eye(2) for action in actions[1:])]),
        np.tile([[0.85, 0.15], [0.2, 0.8]], (3, 1, 1)),
        np.array([[5.0, 0], [-1, -1], [-1, -1]]),
        0.95,
        states=("sound", "worn"),
        actions=actions,
        observations=("hum", "rattle"),
    )


def demo_worlds() -> dict[str, Pomdp]:
    kinds = {"coast": pump("flush"), "hills": pump("grease")}
    return {site: kinds[kind] for kind, sites in _SITES.items() for site in sites}


def demo_log(seed: int = 0) -> "Log":
    return collect(demo_worlds(), episodes=60, steps=25, seed=seed)

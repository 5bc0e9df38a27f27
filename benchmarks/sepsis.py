"""Learning from the clinicians' policy in ICU-Sepsis (Choudhary, Gupta and Thomas, 2024; the `benchmarks` extra).

    python benchmarks/sepsis.py [SEEDS]

Values are chances of survival, computed exactly.
"""

import importlib.util
import resource
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

import kinrl
from kinrl.arrays import draw

PACKAGE = Path(importlib.util.find_spec("icu_sepsis").origin).parent
WORLD = dict(np.load(next(PACKAGE.rglob("dynamics.npz"))))
LIVING = 713  # The last three states end the episode.


def clinicians_log(episodes, rng):
    states, running, steps = rng.choice(716, episodes, p=WORLD["d_0"]), np.arange(episodes), []
    while len(running):
        actions = draw(WORLD["expert_policy"][states], rng)
        after = draw(WORLD["tx_mat"][states, actions], rng)
        columns = {"episode": running, "step": len(steps), "observation": states, "action": actions}
        columns |= {"reward": WORLD["r_mat"][states, actions, after], "done": after >= LIVING}
        steps.append(pl.DataFrame(columns | {"propensity": WORLD["expert_policy"][states, actions]}))
        running, states = running[after < LIVING], after[after < LIVING]
    return kinrl.read_log(pl.concat(steps), categorical="observation")


def survival(chances):
    """Of a policy that looks only at the state."""
    moves = np.einsum("sa,sat->st", chances[:LIVING], WORLD["tx_mat"][:LIVING])
    rewards = np.einsum("sa,sat,sat->s", chances[:LIVING], WORLD["tx_mat"][:LIVING], WORLD["r_mat"][:LIVING])
    return WORLD["d_0"][:LIVING] @ np.linalg.solve(np.eye(LIVING) - moves[:, :LIVING], rewards)


print(f"clinicians {survival(WORLD['expert_policy']):.4f}")
for seed in range(int(sys.argv[1]) if sys.argv[1:] else 5):
    log, began = clinicians_log(10_000, np.random.default_rng(seed)), time.process_time()
    fitted = kinrl.fit(log, seed=seed, folds=0 if seed else 3)
    method = fitted.summary["policies"][0]["method"]
    assert method in ("table", "constant"), "the exact value below holds only for a policy without memory"
    by_state = [fitted.agent().probabilities(state) for state in range(716)]
    chances = np.array([[each.get(str(action), 0) for action in range(25)] for each in by_state])
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{method} {survival(chances):.4f}, {time.process_time() - began:.0f} s, {memory:.0f} MB", flush=True)

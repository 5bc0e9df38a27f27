"""Policy quality and verdicts where numbers stand for separate states, beside boosted fitted Q and a release.

    python benchmarks/states.py RESULTS.jsonl --seeds 11 12 [--release SRC] [--worlds NAME ...]

Cells are shares of the gap from the logger to the best mean of any method here.
"""

from functools import partial

from outside import FITTED_Q, measure, table
from runs import collected
from state_worlds import WORLDS

if __name__ == "__main__":
    own, methods = partial(measure, worlds=WORLDS), ["logger", "auto", FITTED_Q[0]]
    table(collected(__doc__, WORLDS, methods, own, explore="how often every logger explores; use a new file"))

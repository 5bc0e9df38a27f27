"""Policy quality and verdicts on small logs whose logger corrects a drift, beside boosted fitted Q and a release.

    python benchmarks/drifts.py RESULTS.jsonl --seeds 21 22 23 [--release SRC] [--worlds NAME ...]

Cells are shares of the gap from the logger to the best mean of any method here.
"""

from functools import partial

from drift_worlds import WORLDS
from outside import FITTED_Q, measure, table
from runs import collected

if __name__ == "__main__":
    small, methods = partial(measure, worlds=WORLDS, rows=3000), ["logger", "auto", *FITTED_Q]
    table(collected(__doc__, WORLDS, methods, small, explore="how often every logger explores; use a new file"))

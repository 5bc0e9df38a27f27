"""What a mechanism buys, on the small logs of `calibration_worlds`.

    python benchmarks/ablation.py RESULTS.jsonl [--without NAME ...] [--logs 6] [--only WORDS ...] [--label NAME]

Gains are in shares of each setting's typical gain or error, whichever is larger. Each difference is paired with the
whole product on the same logs, and has its standard error. `--label` names a run of other source, such as a release.
"""

import argparse
import json
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from calibration import measure
from calibration_worlds import SETTINGS
from loky import get_reusable_executor

from kinrl.evaluation.inference import Clusters
from kinrl.learners.fitted_q.learner import FittedQ

WHOLE = "whole"
_GROUP = "kinrl.learners.hidden_state.group"
_error, _suits = Clusters.error, FittedQ.suits


def _always(*_, **__):
    return True


def _never(*_, **__):
    return False


def _nothing(*_, **__):
    return None


def _plain_error(self, influences, robust=None):
    return _error(self, influences)[0], max(len(self) - 1, 1)


def _evenly(features, *_):
    return np.full(features.shape[1], 2 / max(features.shape[1], 1))


def _standing_in(self, shape, settings):
    return _suits(self, shape, settings) or shape.steered is False or (shape.labels == 1 and shape.tasks == 1)


_ALSO_Q = {"kinrl.learners.fitted_q.learner.FittedQ.suits": _standing_in}
SWITCHES = {
    "table": {f"{_GROUP}.is_tabular": _never, "kinrl.model_selection.validation.is_tabular": _never} | _ALSO_Q,
    "rule": {f"{_GROUP}.memory_helps": _always} | _ALSO_Q,
    "screening": dict.fromkeys(("kinrl.models.boosting.relevance", "kinrl.learners.transitions.relevance"), _evenly),
    "instability": {
        f"kinrl.evaluation.assessment.Assessment.{name}": _nothing for name in ("instability", "decision_instability")
    }
    | {"kinrl.evaluation.assessment.Assessment.shortfall": _never},
    "spillover": {"kinrl.evaluation.succession._LEAST_PAIRS": float("inf")},
    "skew": {"kinrl.evaluation.estimand.skew_of": lambda *_, **__: 0.0},
    "learnt tail": {"kinrl.evaluation.comparison.LEARNT_TAIL": 0.025},
    "degrees of freedom": {"kinrl.evaluation.inference.Clusters.error": _plain_error},
    "disagreement": {"kinrl.evaluation.inference.disagreement": lambda _: 0.0},
    "control variate": {"kinrl.evaluation.inference.Scores.controlled": lambda self, *_: self},
}


def run(name, setting, seed):
    with ExitStack() as patches:
        for target, replacement in SWITCHES.get(name, {}).items():
            patches.enter_context(patch(target, replacement))
        return measure(setting, seed) | {"without": name}


def table(runs):
    wrong = (pl.col("verdict") == "better") & (pl.col("gain") <= 1e-9) | (pl.col("verdict") == "worse") & (
        pl.col("gain") >= -1e-9
    )
    size = pl.max_horizontal((pl.col(each) ** 2).mean().sqrt().over("setting") for each in ("gain", "error"))
    runs = pl.DataFrame(runs, infer_schema_length=None).with_columns(
        share=(pl.col("gain") / size).fill_nan(0), wrong=wrong, right=(pl.col("verdict") != "unclear") & ~wrong
    )
    figures = {"Gain": "share", "Gain held": "gain held", "False verdicts": "wrong", "Right verdicts": "right"}
    whole = runs.filter(without=WHOLE)
    print(f"| Without | Logs | {' | '.join(figures)} | Time |\n{'|---' * 7}|")
    print(
        f"| nothing | {len(whole)} |",
        *(f"{whole[each].mean():.1%} |" for each in figures.values()),
        f"{whole['seconds'].sum():.0f} s |",
    )
    for (name,), own in runs.filter(pl.col("without") != WHOLE).group_by("without", maintain_order=True):
        pairs, cells = own.join(whole, on=["setting", "seed"]), []
        for each in figures.values():
            gaps = (pairs[each].cast(float) - pairs[f"{each}_right"].cast(float)).drop_nulls() * 100
            cells.append(f"{gaps.mean():+.1f} ± {gaps.std() / len(gaps) ** 0.5:.1f}")
        print(
            f"| {name} | {len(pairs)} | {' | '.join(cells)} | "
            f"{pairs['seconds'].sum() / pairs['seconds_right'].sum():.2f} times |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path, help="each run is added, and one that is already there is not repeated")
    parser.add_argument("--without", nargs="+", default=[], choices=SWITCHES, metavar="NAME")
    parser.add_argument("--only", nargs="+", default=[""], help="run the settings whose names have any of these words")
    parser.add_argument("--logs", type=int, default=6)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--label", default=WHOLE)
    options = parser.parse_args()
    options.results.touch()
    runs = [json.loads(line) for line in options.results.read_text().splitlines()]
    settings = [name for name in SETTINGS if any(words in name for words in options.only)]
    jobs = {
        (name, each, seed)
        for name in (options.label, *options.without)
        for each in settings
        for seed in range(options.logs)
    }
    jobs -= {(each["without"], each["setting"], each["seed"]) for each in runs}
    for found in get_reusable_executor(options.jobs).map(run, *zip(*sorted(jobs), strict=True)):
        runs.append(found)
        with options.results.open("a") as file:
            print(json.dumps(found, default=np.generic.item), file=file)
    table([each for each in runs if each["setting"] in settings])


if __name__ == "__main__":
    main()

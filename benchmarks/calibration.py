"""Whether intervals hold the true value of the delivered policy, and verdicts are wrong as rarely as they claim.

    python benchmarks/calibration.py RESULTS.jsonl [--logs 50] [--first 0] [--only WORDS ...] [--anytime RUNS]

Every log comes from a world of its own, drawn from its seed. Width is that of the gain's interval, over what the
estimate's actual errors call for. A clear gain is one of 3.5 times those errors or more.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import polars as pl
from calibration_worlds import SETTINGS

import kinrl

_TIE = 1e-9


def measure(setting, seed):
    started, case = time.process_time(), SETTINGS[setting](seed=seed)
    fitted = kinrl.fit(case.log, seed=seed, jobs=1, **case.options)
    value, truth = fitted.value, case.truth(fitted)
    gain, policy = value.gain, value.policy
    return {
        "setting": setting,
        "seed": seed,
        "seconds": time.process_time() - started,
        "gain": truth - case.logger,
        "error": gain.estimate - (truth - case.logger),
        "margin": gain.margin if gain.low is not None else None,
        "gain held": gain.low <= truth - case.logger <= gain.high if gain.low is not None else None,
        "value held": policy.low <= truth <= policy.high if policy.low is not None and case.leveled else None,
        "verdict": value.verdict,
    }


def table(runs):
    gain, verdict, given = pl.col("gain"), pl.col("verdict"), pl.col("margin").is_not_null()
    frame = pl.DataFrame(runs, infer_schema_length=None)
    frame = frame.with_columns(size=(pl.col("error").filter(given) ** 2).mean().sqrt().over("setting"))
    figures = {
        "Value held": pl.col("value held").mean(),
        "Gain held": pl.col("gain held").mean(),
        "No interval": 1 - given.mean(),
        "Wrong better": ((verdict == "better") & (gain <= _TIE)).mean(),
        "Wrong worse": ((verdict == "worse") & (gain >= -_TIE)).mean(),
        "Clear gains called better": (verdict == "better").filter(gain >= 3.5 * pl.col("size")).mean(),
        "Width": (pl.col("margin") / pl.col("size")).mean() / 1.96,
        "Bias": (pl.col("error") / pl.col("size")).filter(given).mean(),
    }
    rows = [
        *frame.group_by("setting", maintain_order=True).agg(**figures).rows(),
        ("All", *frame.select(**figures).row(0)),
    ]
    print(f"| Setting | {' | '.join(figures)} |\n{'|---' * (len(figures) + 1)}|")
    for name, *shares, width, bias in rows:
        cells = ["" if share is None else f"{share:.1%}" if name == "All" else f"{share:.0%}" for share in shares]
        print(f"| {name} | {' | '.join(cells)} | {width or 0:.2f} | {bias or 0:+.2f} |")


def watched(seed, anytime):
    """Whether any of 100 looks at a growing log of a useless treatment gives a verdict."""
    rng, rows = np.random.default_rng(seed), 100 * 40
    seen = rng.normal(size=rows)
    frame = pl.DataFrame(
        {"observation": seen, "action": rng.integers(2, size=rows), "reward": seen + rng.exponential(size=rows)}
    )
    log = kinrl.read_log(frame, independent=True, propensity=0.5)
    looks = (
        kinrl.evaluate(log.select(np.arange(size)), "always=1", anytime=anytime, jobs=1)
        for size in range(40, rows + 1, 40)
    )
    return any(value.verdict != "unclear" for value in looks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="each run is added, and one that is already there is not repeated")
    parser.add_argument("--only", nargs="+", default=[""], help="run the settings whose names have any of these words")
    parser.add_argument("--logs", type=int, default=50)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--anytime", type=int, default=0, metavar="RUNS", help="instead, watch this many growing logs")
    options = parser.parse_args()
    if options.anytime:
        for anytime in (True, False):
            share = np.mean([watched(options.first + seed, anytime) for seed in range(options.anytime)])
            print(f"anytime={anytime}: a false verdict in {share:.1%} of {options.anytime} runs", flush=True)
        return
    settings = [name for name in SETTINGS if any(words in name for words in options.only)]
    options.results.touch()
    runs = [json.loads(line) for line in options.results.read_text().splitlines()]
    done = {(run["setting"], run["seed"]) for run in runs}
    for seed in range(options.first, options.first + options.logs):
        for setting in settings:
            if (setting, seed) not in done:
                runs.append(measure(setting, seed))
                with options.results.open("a") as file:
                    print(json.dumps(runs[-1], default=np.generic.item), file=file)
    table(runs)
    print(f"\n{sum(run['seconds'] for run in runs) / 60:.0f} CPU minutes")


if __name__ == "__main__":
    main()

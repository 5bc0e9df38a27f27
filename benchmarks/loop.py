"""The weeks after a fit: false alarms, reversals, the power of planned pilots, and a million rows in PostgreSQL.

    python benchmarks/loop.py [RUNS]

Beside the monitor is a plain weekly t test against the old practice's mean, and beside `compare`, Welch's test.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import postgres
from scipy import stats

import kinrl
from kinrl.logs.sources import databases

WEEK, WEEKS, RUNS_A_FIT = 500, 12, 10
ROLES = {"independent": True, "observation": "x*"}


class Shop:
    """Mail helps some customers and puts off the others. Spending is bell-shaped, skewed or rare, by the seed."""

    def __init__(self, seed):
        self.rng, self.kind = np.random.default_rng(seed), seed % 3

    def cases(self, count):
        return pl.DataFrame({f"x{place}": self.rng.uniform(-1, 1, count) for place in range(2)})

    def earning(self, table, sign=1):
        mean = (14 + 5 * sign * np.sign(table["x0"]) * (table["action"] == "mail") + 2 * table["x1"]).to_numpy()
        draws = (
            self.rng.normal(mean, 4),
            mean * self.rng.gamma(6, 1 / 6, len(mean)),
            22.0 * (self.rng.random(len(mean)) < mean / 22),
        )
        return table.with_columns(reward=draws[self.kind])

    def practice(self, count):
        return self.earning(
            self.cases(count).with_columns(action=self.rng.choice(["mail", "none"], count), propensity=0.5)
        )

    def served(self, fitted, count, sign=1):
        cases = self.cases(count)
        return self.earning(cases.hstack(fitted.predict(cases, seed=int(self.rng.integers(2**31)))), sign)


def one_run(shop, fitted):
    old, weeks = fitted.value.logger.estimate, shop.served(fitted, WEEK * WEEKS)
    looks = [weeks[: WEEK * (done + 1)] for done in range(WEEKS)]
    turned = shop.served(fitted, WEEK, -1)
    plain = [
        stats.ttest_1samp(each["reward"][-WEEK:], old, alternative="less").pvalue < 0.05 for each in (*looks, turned)
    ]
    return {
        "false alarm": any(kinrl.monitor(each, fitted).status == "alarm" for each in looks),
        "t test's false alarm": any(plain[:-1]),
        "reversal caught": kinrl.monitor(pl.concat([looks[7], turned]), fitted).status == "alarm",
        "t test's catch": plain[-1],
    }


def one_pilot(shop, fitted, units):
    arms = shop.served(fitted, units // 2).drop("advantage"), shop.practice(units - units // 2)
    pilot = pl.concat(
        each.with_columns(arm=pl.lit(name)) for each, name in zip(arms, ("policy", "current"), strict=True)
    )
    welch = stats.ttest_ind(*(each["reward"] for each in arms), equal_var=False)
    found = kinrl.compare(pilot, "arm", "current", **ROLES)
    return {"power": found.verdict == "better", "Welch's power": welch.pvalue < 0.05 and welch.statistic > 0}


def alarms_and_power(runs):
    found = []
    for seed in range(runs // RUNS_A_FIT):
        shop = Shop(seed)
        # Some policies explore so much that they gain little, which is where false alarms are likeliest.
        explore = (0.0, 0.1, 0.5, 0.9)[seed % 4]
        fitted = kinrl.fit(shop.practice(3000), explore=explore, seed=seed, **ROLES)
        gain = shop.served(fitted, 300_000)["reward"].mean() - shop.practice(300_000)["reward"].mean()
        units = fitted.plan(gain).units
        setting = {"explore": explore, "spending": ("bell-shaped", "skewed", "rare")[shop.kind]}
        found += [setting | one_run(shop, fitted) | one_pilot(shop, fitted, units) for _ in range(RUNS_A_FIT)]
    table = pl.DataFrame(found)
    with pl.Config(tbl_cols=10, tbl_rows=20):
        print(table.drop(*setting).mean(), table.group_by(*setting).mean().sort(*setting))


def million_rows():
    shop = Shop(0)
    with postgres.server() as server, tempfile.TemporaryDirectory() as folder:
        kinrl.fit(shop.practice(20_000), explore=0.1, **ROLES).save(f"{folder}/policy")
        url = f"{server}/postgres"
        with databases.appending(url, "today") as (_, append):
            append(shop.cases(10**6).with_row_index("id"))
        command = [Path(sys.executable).with_name("kinrl"), "act", f"{folder}/policy", url, "--table", "today"]
        started = time.perf_counter()
        subprocess.run([*command, "--into", "decisions"], check=True)
        print(f"Read, decided and appended in {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    alarms_and_power(int(sys.argv[1]) if sys.argv[1:] else 360)
    million_rows()

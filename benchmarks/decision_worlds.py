"""Worlds of one decision with a known truth: levers, amounts, limits, guards, capacity, censoring and weights."""

import numpy as np
import polars as pl
from faults import dated


class World:
    """`people` draws cases, `logged` adds the logger's actions and their outcomes, and `mean` is the true reward."""

    rows, noise, options, fresh = 4000, 1.0, {}, 20_000

    def people(self, count, rng):
        return pl.DataFrame({f"x{place}": rng.normal(size=count) for place in range(3)})

    def log(self, rng, rows=None):
        cases = self.logged(self.people(rows or self.rows, rng), rng)
        return cases.with_columns(reward=self.mean(cases) + self.noise * rng.normal(size=len(cases)))

    @property
    def keywords(self):
        return {"independent": True, "observation": "x*"} | self.options

    def decide(self, fitted, cases):
        return cases.hstack(fitted.predict(cases, seed=0))

    def truth(self, fitted):
        """The fit's gain over the logger, the best that is feasible, and the cases as it decided them."""
        rng = np.random.default_rng(99)
        cases = self.people(self.fresh, rng)
        decided, logger = self.decide(fitted, cases), self.mean(self.logged(cases, rng)).mean()
        return self.mean(decided).mean() - logger, self.best(cases) - logger, decided

    def crossed(self, decided):
        return False


def column(cases, name):
    return cases[name].to_numpy()


class Levers(World):
    """Three levers of four levels. Each one's best level follows a column of its own."""

    rows, options = 3000, {"action": ["a", "b", "c"], "propensity": 1 / 64}
    slopes, levels = np.array([-0.5, 0.0, 0.5, 0.1]), np.array([0.0, 0.25, 0.0, -0.3])

    def logged(self, cases, rng):
        return cases.with_columns(pl.Series(name, rng.choice([*"pqrs"], len(cases))) for name in "abc")

    def mean(self, cases):
        codes = [np.searchsorted([*"pqrs"], column(cases, name).astype(str)) for name in "abc"]
        return sum(self.levels[own] + self.slopes[own] * column(cases, f"x{at}") for at, own in enumerate(codes))

    def best(self, cases):
        return sum((self.levels + np.outer(column(cases, f"x{at}"), self.slopes)).max(axis=1).mean() for at in range(3))


class Dose(World):
    """The logger centres its doses on another column than the one that settles the best."""

    noise, options = 0.5, {"numeric": "action"}

    def ideal(self, cases):
        return 55 + 12 * np.tanh(column(cases, "x0"))

    def logged(self, cases, rng):
        centre = 45 + 4 * np.tanh(column(cases, "x1"))
        return cases.with_columns(action=centre + rng.uniform(-35, 35, len(cases)), propensity=1 / 70)

    def mean(self, cases):
        return column(cases, "x1") - ((column(cases, "action") - self.ideal(cases)) / 25) ** 2

    def best(self, cases):
        return self.mean(cases.with_columns(action=self.ideal(cases))).mean()


class LimitedDose(Dose):
    options = Dose.options | {"forbid": "action > 40 and x2 < -0.3"}

    def best(self, cases):
        doses = np.where(column(cases, "x2") < -0.3, np.minimum(self.ideal(cases), 40), self.ideal(cases))
        return self.mean(cases.with_columns(action=doses)).mean()

    def crossed(self, decided):
        return bool(((decided["action"] > 40) & (decided["x2"] < -0.3)).any())


class Complaints(World):
    """A call always pays, and annoys those whose x0 is high."""

    rows, limit, options = 12_000, 0.12, {"propensity": 0.5, "guard": "complaint <= 0.12"}

    def logged(self, cases, rng):
        cases = cases.with_columns(action=rng.integers(2, size=len(cases)))
        return cases.with_columns(complaint=(rng.random(len(cases)) < self.harm(cases)) * 1)

    def harm(self, cases):
        return 0.04 + 0.5 * cases["action"].cast(int).to_numpy() / (1 + np.exp(1 - 3 * column(cases, "x0")))

    def mean(self, cases):
        return cases["action"].cast(float).to_numpy()

    def best(self, cases):
        """Under the limit less the 1.645 standard errors that a log of this size needs to certify it."""
        room = self.limit - 1.645 * np.sqrt(2 * self.limit * (1 - self.limit) / self.rows) - 0.04
        harms = np.sort(self.harm(cases.with_columns(action=1)) - 0.04)
        return float((harms.cumsum() / len(harms) <= room).mean())

    def crossed(self, decided):
        return self.harm(decided).mean() > self.limit


class Calls(World):
    """Calls help most, e-mails help some, and there are 20 calls for each day's 200 cases."""

    options = {"propensity": 1 / 3, "step": "day", "capacity": {"call": 20}, "default_action": "none"}

    def people(self, count, rng):
        return dated(super().people(count, rng), 0, 200)

    def logged(self, cases, rng):
        return cases.with_columns(action=rng.choice(["none", "email", "call"], len(cases)))

    def effects(self, cases):
        return 0.4 + 0.4 * column(cases, "x1"), 1.2 + 0.8 * column(cases, "x0")

    def mean(self, cases):
        email, call = self.effects(cases)
        return (column(cases, "action") == "email") * email + (column(cases, "action") == "call") * call

    def decide(self, fitted, cases):
        return pl.concat(World.decide(self, fitted, day) for day in cases.partition_by("day"))

    def best(self, cases):
        email, call = (each.reshape(-1, 200) for each in self.effects(cases))
        return email.clip(0).mean() + np.sort((call - email.clip(0)).clip(0))[:, -20:].sum() / email.size

    def crossed(self, decided):
        return decided.filter(action="call").group_by("day").len()["len"].max() > 20


class Survival(World):
    """Treating helps where x0 is over -0.5. The treated, and those with a high x1, are followed for less."""

    options = {"propensity": 0.5, "censored": "censored", "up_to": 1000}

    def logged(self, cases, rng):
        return cases.with_columns(action=rng.integers(2, size=len(cases)))

    def scale(self, cases):
        treated = cases["action"].cast(int).to_numpy()
        return 700 * np.exp(0.4 * column(cases, "x1") + treated * 0.7 * (column(cases, "x0") + 0.5))

    def mean(self, cases):
        return -self.scale(cases) * np.expm1(-1000 / self.scale(cases))

    def log(self, rng, rows=None):
        cases = self.logged(self.people(rows or self.rows, rng), rng)
        follow_up = rng.exponential(2500 * np.exp(-0.9 * column(cases, "action") - 0.4 * column(cases, "x1")))
        lives = rng.exponential(self.scale(cases))
        return cases.with_columns(reward=np.minimum(lives, follow_up), censored=follow_up < lives)

    def best(self, cases):
        return self.mean(cases.with_columns(action=(cases["x0"] > -0.5).cast(int))).mean()


class Thinned(World):
    """Only a fifth of the rows without a sale were kept."""

    options = {"propensity": 0.5, "weight": "cases"}

    logged = Survival.logged

    def mean(self, cases):
        treated = cases["action"].cast(int).to_numpy()
        return 1 / (1 + np.exp(2 - 0.5 * column(cases, "x1") - treated * (0.2 + 0.8 * column(cases, "x0"))))

    def log(self, rng, rows=None):
        cases = self.logged(self.people(4 * (rows or self.rows), rng), rng)
        sold = rng.random(len(cases)) < self.mean(cases)
        return cases.with_columns(reward=sold * 1, cases=np.where(sold, 1, 5)).filter(
            sold | (rng.random(len(cases)) < 0.2)
        )

    def best(self, cases):
        return self.mean(cases.with_columns(action=(cases["x0"] > -0.25).cast(int))).mean()


WORLDS = {
    "levers": Levers(),
    "amounts": Dose(),
    "a hard limit": LimitedDose(),
    "a guard": Complaints(),
    "capacity": Calls(),
    "censoring": Survival(),
    "weights": Thinned(),
}

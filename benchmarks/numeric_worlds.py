"""Worlds whose observations are numbers, run for many episodes in lock step.

This file imports nothing from kinrl, so that any release can be measured in it.
"""

from pathlib import Path

import numpy as np
import polars as pl

DATA = Path(__file__).parents[2] / "shared" / "data" / "logs"


class World:
    """`start` and `step` keep the hidden state on the instance. The expert may read it; the logger's `rule` may not."""

    actions, tasks, steps, discount, explore, useless = 2, 1, 1, 0.95, 0.4, 0
    trials = 2000

    def __init__(self, seed=0, useless=0):
        self.useless += useless
        self.draw(np.random.default_rng([seed, 1]))

    def draw(self, rng):
        """Whatever is fixed for the world, such as each task's own numbers."""

    def run(self, choose, episodes, rng):
        """Yield each step's live episodes, observations, actions, propensities, rewards and endings."""
        self.task = np.arange(episodes) % self.tasks
        self.start(episodes, rng)
        alive, actions, noise = np.ones(episodes, bool), None, rng.spawn(1)[0]
        for step in range(self.steps):
            seen = np.column_stack([self.observe(rng), noise.normal(size=(episodes, self.useless))]).round(4)
            actions, propensities = choose(step, seen, actions)
            rewards, ended = self.step(actions, rng)
            ended = np.broadcast_to(ended, episodes)
            yield alive, seen, actions, propensities, rewards, ended
            if not (alive := alive & ~ended).any():
                return

    def logger(self, rng):
        def choose(step, seen, last):
            usual, exploring = self.rule(seen), rng.random(len(seen)) < self.explore
            actions = np.where(exploring, rng.integers(self.actions, size=len(seen)), usual)
            return actions, self.explore / self.actions + (1 - self.explore) * (actions == usual)

        return choose

    def log(self, rows, seed, logger=None):
        """Whole episodes with about this many rows."""
        rng, frames, first = np.random.default_rng([seed, 2]), [], 0
        while sum(map(len, frames)) < rows:
            count = max(rows // self.steps // self.tasks, 1) * self.tasks
            steps = []
            for step, row in enumerate(self.run((logger or self.logger)(rng), count, rng)):
                alive, seen, actions, propensities, rewards, ended = row
                columns = {"task": self.task, "episode": first + np.arange(count), "step": step}
                columns |= {f"x{place}": values for place, values in enumerate(seen.T)}
                columns |= {"action": actions, "reward": rewards * 1.0, "propensity": propensities, "done": ended}
                steps.append({name: np.broadcast_to(own, count)[alive] for name, own in columns.items()})
            frames.append(pl.DataFrame({name: np.concatenate([each[name] for each in steps]) for name in columns}))
            first += count
        frame = pl.concat(frames).sort("episode", "step")
        return frame.filter(pl.col("episode") <= frame["episode"][rows - 1])

    def value(self, player, trials=None):
        """The mean discounted reward of `player(step, observations, last actions) -> actions`."""
        return float(self.earnings(player, trials).sum())

    def earnings(self, player, trials=None):
        """The same at each step."""
        run = self.run(lambda *given: (player(*given), None), trials or self.trials, np.random.default_rng(12345))
        return np.array([self.discount**step * (row[4] * row[0]).mean() for step, row in enumerate(run)])

    def logger_value(self, logger=None, **options):
        choose = (logger or self.logger)(np.random.default_rng(1))
        return self.value(lambda *given: choose(*given)[0], **options)

    def expert_value(self):
        return max(self.value(lambda step, seen, last, knob=knob: self.expert(knob)) for knob in self.knobs)

    knobs = (None,)


class CartPole(World):
    """Gymnasium's, under a logger that pushes towards the lean."""

    steps, trials, shown = 200, 200, (0, 1, 2, 3)

    def start(self, count, rng):
        import gymnasium

        self.env = gymnasium.make_vec("CartPole-v1", count, vectorization_mode="vector_entry_point")
        self.state = self.env.reset(seed=int(rng.integers(2**31)))[0]

    def observe(self, rng):
        return self.state[:, self.shown]

    def step(self, actions, rng):
        self.state, rewards, ended, *_ = self.env.step(actions)
        return rewards, ended

    def rule(self, seen):
        return (seen[:, self.shown.index(2)] > 0) * 1

    def expert(self, knob):
        return (self.state @ [0.1, 0.5, 6, 1.2] > 0) * 1


class PoleByPositions(CartPole):
    shown, explore = (0, 2), 1.0


class Acrobot(World):
    """Gymnasium's, under a logger that pumps with the second joint's swing."""

    actions, steps, discount, explore, trials = 3, 300, 0.99, 0.5, 60

    def start(self, count, rng):
        import gymnasium

        self.envs = [gymnasium.make("Acrobot-v1").unwrapped for _ in range(count)]
        self.state = np.array([env.reset(seed=int(rng.integers(2**31)))[0] for env in self.envs])
        self.ended = np.zeros(count, bool)

    def observe(self, rng):
        return self.state

    def step(self, actions, rng):
        rewards = np.zeros(len(actions))
        for place in np.flatnonzero(~self.ended):
            self.state[place], rewards[place], self.ended[place], *_ = self.envs[place].step(actions[place])
        return rewards, self.ended.copy()

    def rule(self, seen):
        return 2 * (seen[:, 5] > 0)

    knobs = (0.0, 1.0, 2.0)

    def expert(self, knob):
        return 2 * (self.state[:, 5] - knob * self.state[:, 4] > 0)


class Choice(World):
    """One decision. `people` gives covariates and each action's mean reward."""

    trials, noise = 20_000, 1.0

    def start(self, count, rng):
        self.covariates, self.means = self.people(count, rng)

    def observe(self, rng):
        return self.covariates

    def step(self, actions, rng):
        means = self.means[np.arange(len(actions)), actions]
        return (rng.random(len(means)) < means if self.noise is None else rng.normal(means, self.noise)), False

    def expert(self, knob):
        return self.means.argmax(axis=1)

    def expected(self):
        return self.means

    def value(self, player, trials=None):
        """Of the expected rewards, so only the people are sampled."""
        actions = next(
            self.run(lambda *given: (player(*given), None), trials or self.trials, np.random.default_rng(12345))
        )[2]
        return float(self.expected()[np.arange(len(actions)), actions].mean())


class Digits(Choice):
    """scikit-learn's digits with pixel noise: name the digit. The logger knows one noisy example of each."""

    actions, noise, explore = 10, None, 0.5

    def draw(self, rng):
        from sklearn.datasets import load_digits

        self.images, self.digits = load_digits(return_X_y=True)
        self.examples = np.array([rng.choice(self.images[self.digits == digit]) for digit in range(10)])

    def people(self, count, rng):
        chosen = rng.integers(len(self.images), size=count)
        return self.images[chosen] + rng.normal(0, 2, (count, 64)), np.eye(10)[self.digits[chosen]]

    def rule(self, seen):
        return (seen[:, :64] @ self.examples.T - (self.examples**2).sum(axis=1) / 2).argmax(axis=1)


class Mailing(Choice):
    """Planted effects of two e-mails on the visits of Hillstrom's customers."""

    actions, noise = 3, None

    def draw(self, rng):
        frame = pl.read_csv(DATA / "hillstrom.csv.gz", infer_schema_length=None)
        self.table = frame.select(
            "recency", "history", "mens", "womens", "newbie", pl.col("zip_code") == "Rural", pl.col("channel") == "Web"
        ).to_numpy()

    def people(self, count, rng):
        x = self.table[rng.integers(len(self.table), size=count)].astype(float)
        base = 0.3 - 0.01 * x[:, 0] + 0.03 * np.log(x[:, 1] / 150) - 0.04 * x[:, 4]
        first = 0.1 * x[:, 2] - 0.012 * x[:, 0] + 0.05 * x[:, 6]
        second = 0.12 * x[:, 3] * (x[:, 1] > 120) - 0.05 + 0.04 * x[:, 5]
        return x, (base[:, None] + np.column_stack([0 * base, first, second])).clip(0.01, 0.99)

    def rule(self, seen):
        return (seen[:, 1] > 200) * 1


class Regimens(Choice):
    """Planted effects of four regimens on the patients of ACTG175."""

    actions = 4

    def draw(self, rng):
        names = ["age", "wtkg", "karnof", "cd40", "cd80", "preanti", "hemo", "homo", "drugs", "gender", "symptom"]
        self.table = pl.read_csv(DATA / "ACTG175.txt", separator=" ", infer_schema_length=None).select(names).to_numpy()

    def people(self, count, rng):
        x = self.table[rng.integers(len(self.table), size=count)].astype(float)
        z = (x - self.table.mean(axis=0)) / self.table.std(axis=0)
        effects = [0 * z[:, 0], 0.3 * z[:, 0] - 0.15 * z[:, 3], 0.3 * np.tanh(z[:, 1] * z[:, 3]), 0.4 * (x[:, 5] > 300)]
        return x, (z[:, 3] + 0.4 * np.abs(z[:, 4]) - 0.3 * z[:, 10])[:, None] + np.column_stack(effects) - [
            0,
            0,
            0,
            0.2,
        ]

    def rule(self, seen):
        return np.where(seen[:, 3] < 350, 1, 2)


class Offers(Choice):
    """Three offers; four of twenty columns matter."""

    actions, useless, noise = 3, 16, 1.5

    def people(self, count, rng):
        x = rng.normal(size=(count, 4))
        effects = [0 * x[:, 0], 0.8 * (x[:, 0] > 0.3) - 0.4 + 0.3 * x[:, 1], 0.5 * x[:, 1] * x[:, 2] - 0.1]
        return x, (np.sin(2 * x[:, 3]) + x[:, 0])[:, None] + np.column_stack(effects)

    def rule(self, seen):
        return (seen[:, 3] > 0) * 1


class Wear(World):
    """Twenty machines wear unseen, behind two noisy sensors. Run or service."""

    tasks, steps, useless, explore = 20, 50, 2, 0.3

    def draw(self, rng):
        self.rates = rng.uniform(0.06, 0.14, self.tasks)

    def start(self, count, rng):
        self.wear = rng.exponential(0.2, count)

    def observe(self, rng):
        return rng.normal(self.wear[:, None] * [3, 10] + [2, 60], [1.5, 8])

    def step(self, actions, rng):
        rewards = np.where(actions == 1, -2.5, 1.5 - 2 * np.minimum(self.wear, 1.5) ** 2)
        self.wear = np.where(actions == 1, 0, self.wear + rng.gamma(0.3, self.rates[self.task] / 0.3))
        return rng.normal(rewards, 0.5), False

    def rule(self, seen):
        return (seen[:, 0] > 6) * 1

    knobs = (0.4, 0.5, 0.6, 0.7)

    def expert(self, knob):
        return (self.wear > knob) * 1


class Breakdowns(World):
    """Load masks wear in the vibration, and a worn machine rarely breaks at great cost."""

    tasks, steps, useless, explore = 10, 50, 3, 0.3

    def start(self, count, rng):
        self.wear, self.load = rng.random(count) * 0.6, rng.random(count)

    def observe(self, rng):
        return np.column_stack([rng.normal(3 * self.wear + 4 * self.load, 0.3), self.load])

    def step(self, actions, rng):
        broken = (actions == 0) & (rng.random(len(actions)) < 0.25 / (1 + np.exp(-8 * (self.wear - 0.9))))
        rewards = np.where(actions == 1, -3, 0.5 + self.load) - 40 * broken
        self.wear = np.where((actions == 1) | broken, 0, self.wear + rng.exponential(0.05 + 0.12 * self.load))
        self.load = 0.5 * self.load + 0.5 * rng.random(len(actions))
        return rng.normal(rewards, 0.2), False

    def rule(self, seen):
        return (seen[:, 0] > 5.8) * 1

    knobs = (0.45, 0.55, 0.65, 0.75)

    def expert(self, knob):
        return (self.wear > knob) * 1


class Stock(World):
    """Forty shops of different sizes order none, a little, some or much, which arrives a day later."""

    actions, tasks, steps, useless = 4, 40, 50, 1
    sizes = np.array([0, 6, 14, 30])

    def draw(self, rng):
        self.demand = np.exp(rng.normal(1.7, 0.5, self.tasks))

    def start(self, count, rng):
        self.stock, self.sold = rng.integers(5, 20, count) * 1.0, rng.poisson(self.demand[self.task]) * 1.0

    def observe(self, rng):
        return np.column_stack([self.stock, self.sold])

    def step(self, actions, rng):
        self.sold = np.minimum(self.stock, rng.poisson(self.demand[self.task]))
        orders = self.sizes[actions]
        rewards = 2 * self.sold - 0.8 * orders - 3 * (orders > 0) - 0.12 * self.stock
        self.stock = np.minimum(self.stock - self.sold + orders, 70)
        return rewards, False

    def rule(self, seen):
        return 2 * (seen[:, 0] < 8)

    knobs = (1.6, 2.0, 2.4)

    def expert(self, knob):
        demand = self.demand[self.task]
        return (self.stock < knob * demand) * np.where(demand > 8, 3, 2)


class Dosing(World):
    """Five doses hold a marker in range. Each patient's sensitivity is hidden, and straying risks death."""

    actions, steps, useless = 5, 20, 6

    def start(self, count, rng):
        self.level, self.sensitivity = rng.normal(1, 1, count), np.exp(rng.normal(0, 0.35, count))
        self.weight = rng.normal(-np.log(self.sensitivity), 0.3)

    def observe(self, rng):
        return np.column_stack([rng.normal(self.level, 0.3), self.weight])

    def step(self, actions, rng):
        self.level = rng.normal(0.8 * self.level + 0.9 - 0.5 * actions * self.sensitivity, 0.25)
        died = rng.random(len(actions)) < 0.004 * np.exp(1.3 * np.abs(self.level))
        return 1.0 - died, died

    def rule(self, seen):
        return np.where(seen[:, 0] > 1, 3, 1)

    def expert(self, knob):
        return np.rint((0.8 * self.level + 0.9) / (0.5 * self.sensitivity)).clip(0, 4).astype(int)


class Pricing(World):
    """Thirty markets of different sensitivity. Customers remember recent prices, so a cut now costs later."""

    actions, tasks, steps, useless = 4, 30, 40, 3
    prices = np.array([6.0, 8, 10, 12])

    def draw(self, rng):
        self.slopes = np.exp(rng.normal(-1.9, 0.3, self.tasks))

    def start(self, count, rng):
        self.reference, self.rival, self.season = np.full(count, 9.0), rng.normal(9, 1.5, count), rng.normal(size=count)

    def observe(self, rng):
        return np.column_stack([self.rival, self.season])

    def _profit(self, price):
        shift = 0.05 * (self.reference - price) + 0.25 * np.tanh(self.rival - price) + 0.15 * self.season
        return 20 * np.exp(shift - (self.slopes[self.task] - 0.02 * self.season) * (price - 9)), price - 4

    def step(self, actions, rng):
        demand, margin = self._profit(self.prices[actions])
        self.reference += 0.4 * (self.prices[actions] - self.reference)
        self.rival = rng.normal(9 + 0.7 * (self.rival - 9), 1.1)
        self.season = rng.normal(0.8 * self.season, 0.6)
        return rng.poisson(demand) * margin, False

    def rule(self, seen):
        return (seen[:, 0] > 9) * 1

    knobs = (0.0, 2.0, 4.0, 6.0)

    def expert(self, knob):
        return np.argmax([np.multiply(*self._profit(price)) + knob * price for price in self.prices], axis=0)


WORLDS = {
    "CartPole": CartPole,
    "CartPole by positions": PoleByPositions,
    "Acrobot": Acrobot,
    "digits": Digits,
    "Hillstrom": Mailing,
    "ACTG175": Regimens,
    "offers": Offers,
    "wear": Wear,
    "breakdowns": Breakdowns,
    "stock": Stock,
    "dosing": Dosing,
    "pricing": Pricing,
}

"""Worlds of separate states or of walls, which their logs show as plain numbers that a model could smooth over."""

import numpy as np
from numeric_worlds import World
from outside_games import Cliff, Lake, Taxi
from outside_worlds import Sepsis

_COMPASS = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])


def shown_as(world, recode):
    """The same world and logger, with its observations written another way."""

    class Recoded(world):
        def observe(self, rng):
            self.plain = np.asarray(super().observe(rng), float)
            return recode(self.plain)

        def rule(self, seen):
            return super().rule(self.plain)

    return Recoded


class LargeLake(Lake):
    """Gymnasium's, of eight rows and columns."""

    steps, explore, trials, side = 200, 0.3, 1000, 8

    def rule(self, seen):
        """Right to the last column, and then down."""
        return 2 - (seen[:, 1] == 7)


class SepsisStates(Sepsis):
    def observe(self, rng):
        return self.state[:, None]


class Garnet(World):
    """A random process with three sequels to each move (Archibald, McKinnon and Thomas, 1995). The logger is greedy."""

    actions, steps, states = 4, 50, 20

    def draw(self, rng):
        shape = self.states, self.actions
        self.sequels, self.chances = rng.integers(self.states, size=(*shape, 3)), rng.dirichlet(np.ones(3), shape)
        self.rewards = 0.3 * rng.normal(size=shape) + 2.0 * (rng.random(self.states) < 0.15)[:, None]

    def start(self, count, rng):
        self.state = rng.integers(self.states, size=count)

    def observe(self, rng):
        return self.state[:, None]

    def step(self, actions, rng):
        cells = self.state, actions
        rewards = self.rewards[cells] + rng.normal(size=len(actions))
        drawn = (rng.random((len(actions), 1)) > self.chances[cells].cumsum(axis=1)[:, :2]).sum(axis=1)
        self.state = self.sequels[(*cells, drawn)]
        return rewards, False

    def rule(self, seen):
        return self.rewards[self.state].argmax(axis=1)


class LargeGarnet(Garnet):
    states = 100


class WornGarnet(Garnet):
    """The first action pays more, and builds up a cost that is not shown."""

    states = 12

    def start(self, count, rng):
        super().start(count, rng)
        self.wear = np.zeros(count)

    def step(self, actions, rng):
        rewards = super().step(actions, rng)[0] + 0.8 * (actions == 0) - 2.5 * self.wear**2
        self.wear = 0.85 * self.wear + 0.15 * (actions == 0)
        return rewards, False


class TypedGarnet(Garnet):
    """In half the episodes the first two actions are swapped."""

    states = 15

    def start(self, count, rng):
        super().start(count, rng)
        self.swapped = rng.integers(2, size=count)

    def step(self, actions, rng):
        return super().step(np.where(actions < 2, actions ^ self.swapped, actions), rng)


class Maze(World):
    """The Dyna maze of Sutton (1990), four times as fine."""

    actions, steps, discount, trials, sway = 4, 250, 0.99, 300, 0

    def draw(self, rng):
        walls = np.zeros((6, 9), bool)
        walls[1:4, 2] = walls[4, 5] = walls[:3, 7] = True
        self.walls = np.kron(walls, np.ones((4, 4), bool))

    def start(self, count, rng):
        self.place = np.column_stack([rng.integers(24, size=count), rng.integers(8, size=count)])

    def observe(self, rng):
        return self.place

    def step(self, actions, rng):
        aim = (self.place + self.stride(actions, rng)).clip(0, [23, 35])
        self.place = np.where(self.walls[*aim.astype(int).T][:, None], self.place, aim)
        return -np.ones(len(actions)), (self.place[:, 0] < 4) & (self.place[:, 1] > 31)

    def stride(self, actions, rng):
        return _COMPASS[actions] + self.sway * rng.normal(size=self.place.shape)

    def rule(self, seen):
        """Under the first wall, over the second, under the third and up."""
        row, column = self.place.T
        turns = [column >= 33, (column < 14) & (row < 17), (column >= 14) & (column < 20) & (row > 14)]
        return np.select([*turns, (column > 20) & (column < 28) & (row < 13)], [0, 1, 0, 1], 3)


class SlipperyMaze(Maze):
    def step(self, actions, rng):
        slips = rng.random(len(actions)) < 0.1
        return super().step(np.where(slips, rng.integers(self.actions, size=len(actions)), actions), rng)


class PointMaze(Maze):
    """Places lie anywhere between the walls."""

    sway = 0.1

    def start(self, count, rng):
        super().start(count, rng)
        self.place = self.place + 0.9 * rng.random((count, 2))


class HeavyMaze(PointMaze):
    """A move only pushes, and the speed is shown too."""

    def start(self, count, rng):
        super().start(count, rng)
        self.speed = np.zeros((count, 2))

    def observe(self, rng):
        return np.column_stack([self.place, self.speed])

    def stride(self, actions, rng):
        self.speed = 0.7 * self.speed + 0.3 * super().stride(actions, rng)
        return self.speed


class Outreach(World):
    """After Mate and others (2022): people of four kinds listen or lapse, and the logger calls the lapsed."""

    tasks, steps = 500, 40
    kinds = np.array([[0.1, 0.15, 0.5, 0.55], [0.1, 0.7, 0.9, 0.92], [0.6, 0.65, 0.9, 0.92], [0.2, 0.3, 0.5, 0.95]])

    def draw(self, rng):
        self.chances = self.kinds[rng.integers(4, size=self.tasks)].reshape(-1, 2, 2)

    def start(self, count, rng):
        self.state = rng.integers(2, size=count)

    def observe(self, rng):
        return self.state[:, None]

    def step(self, actions, rng):
        self.state = 1 * (rng.random(len(actions)) < self.chances[self.task, self.state, actions])
        return self.state - 0.3 * actions, False

    def rule(self, seen):
        return 1 - seen[:, 0].astype(int)


class Habits(World):
    """People of three kinds mostly stay in one of three states, which are misread now and then. Nothing drifts."""

    actions, tasks, steps, explore, misread = 3, 30, 40, 0.2, 0.2

    def draw(self, rng):
        sequels, stays = rng.dirichlet(np.full(3, 0.5), (3, 3, 3)), rng.uniform(0.5, 0.97, (3, 3, 3, 1))
        self.chances = (stays * np.eye(3)[:, None] + (1 - stays) * sequels)[np.arange(self.tasks) % 3]

    def start(self, count, rng):
        self.state = rng.integers(3, size=count)

    def observe(self, rng):
        count = len(self.state)
        return np.where(rng.random(count) < self.misread, rng.integers(3, size=count), self.state)[:, None]

    def step(self, actions, rng):
        rewards = rng.normal(self.state / 2 - 0.12 * actions, 0.5)
        below = self.chances[self.task, self.state, actions].cumsum(axis=1)[:, :2]
        self.state = (rng.random((len(actions), 1)) > below).sum(axis=1)
        return rewards, False

    def rule(self, seen):
        return 2 - seen[:, 0].astype(int)


WORLDS = {
    "taxi": shown_as(Taxi, lambda seen: seen @ [[100], [20], [4], [1]]),
    "taxi, scaled": shown_as(Taxi, lambda seen: seen / 4),
    "cliff": shown_as(Cliff, lambda seen: seen @ [[12], [1]]),
    "lake": shown_as(Lake, lambda seen: seen @ [[4], [1]]),
    "large lake": shown_as(LargeLake, lambda seen: seen @ [[8], [1]]),
    "sepsis": SepsisStates,
    "garnet": Garnet,
    "large garnet": LargeGarnet,
    "worn garnet": WornGarnet,
    "typed garnet": TypedGarnet,
    "outreach": Outreach,
    "habits": Habits,
    "maze": Maze,
    "slippery maze": SlipperyMaze,
    "point maze": PointMaze,
    "heavy maze": HeavyMaze,
}

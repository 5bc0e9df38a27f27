"""Gymnasium's and POPGym's games and control problems. Each logger was fixed before any learner ran."""

from copy import copy

import numpy as np
from outside_worlds import Packaged, drawn


class Recall(Packaged):
    """POPGym's RepeatPrevious (Morad and others, 2023): name the suit of the fourth card back."""

    actions, steps, discount, explore = 4, 51, 0.95, 0.5

    def begun(self, task, seed):
        from popgym.envs.repeat_previous import RepeatPreviousEasy

        env = RepeatPreviousEasy()
        return env, env.reset(seed=seed)[0]

    def rule(self, seen):
        return seen[:, 0].astype(int)


class Pendulum(Packaged):
    """Gymnasium's, seen by its position alone as in POPGym, with masses that differ and five torques."""

    actions, tasks, steps, discount, explore, trials = 5, 10, 100, 0.98, 0.5, 200

    def begun(self, task, seed):
        import gymnasium

        env = gymnasium.make("Pendulum-v1").unwrapped
        env.m = 0.6 + 0.06 * task
        return env, env.reset(seed=seed)[0][:2]

    def stepped(self, env, action):
        seen, reward, *_ = env.step([action - 2.0])
        return seen[:2], reward, False

    def rule(self, seen):
        return 4 * (seen[:, 1] < 0)


class MountainCar(Packaged):
    """Gymnasium's, with engines that differ in strength."""

    actions, tasks, steps, discount, explore, trials = 3, 10, 200, 0.99, 0.4, 200

    def begun(self, task, seed):
        import gymnasium

        env = gymnasium.make("MountainCar-v0").unwrapped
        env.force = 0.001 + 0.0001 * task
        return env, env.reset(seed=seed)[0]

    def rule(self, seen):
        """Push the way that it is going."""
        return 2 * (seen[:, 1] >= 0)


class Bandits(Packaged):
    """POPGym's ten arms, whose odds are drawn for each episode. It shows whether the last pull won."""

    actions, steps, discount, explore = 10, 100, 0.98, 0.3

    def begun(self, task, seed):
        from popgym.envs.multiarmed_bandit import MultiarmedBanditEasy

        env = MultiarmedBanditEasy()
        return env, env.reset(seed=seed)[0]

    def stepped(self, env, action):
        seen, reward, *_ = env.step(action)
        return seen, np.sign(reward), False

    def logger(self, rng):
        """Stay after a win, and go on to the next arm after a loss."""

        def choose(step, seen, last):
            usual = (last + (seen[:, 0] == 0)) % self.actions if step else np.zeros(len(seen), int)
            chances = self.explore / self.actions + (1 - self.explore) * np.eye(self.actions)[usual]
            actions = drawn(chances, rng)
            return actions, chances[np.arange(len(actions)), actions]

        return choose


class Lake(Packaged):
    """Gymnasium's slippery FrozenLake, seen as a row and a column."""

    actions, steps, discount, explore, trials, side = 4, 100, 0.99, 0.5, 2000, 4

    def begun(self, task, seed):
        from gymnasium.envs.toy_text import FrozenLakeEnv

        self.env = getattr(self, "env", None) or FrozenLakeEnv(map_name=f"{self.side}x{self.side}")
        env = copy(self.env)
        return env, divmod(env.reset(seed=seed)[0], self.side)

    def stepped(self, env, action):
        seen, reward, ended, *_ = env.step(action)
        return divmod(seen, self.side), reward, ended

    def rule(self, seen):
        """Down to the last row, and then right."""
        return 1 + (seen[:, 0] == 3)


class Rooms(Packaged):
    """MO-Gymnasium's four rooms (Barreto and others, 2017). Two kinds of shape pay, and the third costs."""

    actions, steps, discount, explore, trials = 4, 100, 0.98, 0.5, 500

    def begun(self, task, seed):
        import random

        from mo_gymnasium.envs.four_room.four_room import FourRoom

        random.seed(seed)  # It draws its start from there.
        env = FourRoom()
        return env, env.reset(seed=seed)[0]

    def stepped(self, env, action):
        seen, rewards, ended, *_ = env.step(int(action))
        return seen, rewards @ [1, 0.5, -0.5], ended

    def rule(self, seen):
        """Up or right, whichever has further to go, and heedless of the walls."""
        return 1 + (12 - seen[:, 1] > seen[:, 0])


class FruitTree(Packaged):
    """MO-Gymnasium's (Yang, Sun and Narasimhan, 2019). Each of ten tasks has its own taste for the six nutrients."""

    tasks, steps, discount, explore, trials = 10, 6, 0.99, 0.5, 2000

    def draw(self, rng):
        self.tastes = rng.dirichlet(np.ones(6), self.tasks)

    def begun(self, task, seed):
        from mo_gymnasium.envs.fruit_tree.fruit_tree import FruitTreeEnv

        self.env = getattr(self, "env", None) or FruitTreeEnv()
        env = copy(self.env)
        return (env, self.tastes[task]), env.reset(seed=seed)[0]

    def stepped(self, own, action):
        seen, rewards, ended, *_ = own[0].step(int(action))
        return seen, rewards @ own[1], ended

    def rule(self, seen):
        """Left and right in turn."""
        return seen[:, 0].astype(int) % 2


class Treasure(Packaged):
    """MO-Gymnasium's deep sea treasure (Vamplew and others, 2011). Deeper ones are worth more, and each step costs."""

    actions, steps, discount, explore, trials = 4, 60, 0.99, 0.5, 500

    def begun(self, task, seed):
        from mo_gymnasium.envs.deep_sea_treasure.deep_sea_treasure import DeepSeaTreasure

        env = DeepSeaTreasure()
        return env, env.reset(seed=seed)[0]

    def stepped(self, env, action):
        seen, rewards, ended, *_ = env.step(int(action))
        return seen, rewards @ [1, 0.3], ended

    def rule(self, seen):
        """Three cells to the right, and then down."""
        return np.where(seen[:, 1] < 3, 3, 1)


class Minecart(Packaged):
    """MO-Gymnasium's (Abels and others, 2019). Ore pays when it is brought home, and fuel costs."""

    actions, steps, discount, explore, trials = 6, 100, 0.98, 0.4, 200

    def begun(self, task, seed):
        from mo_gymnasium.envs.minecart.minecart import Minecart

        np.random.seed(seed)  # noqa: NPY002  # It draws its ore from there.
        env = Minecart()
        return env, env.reset(seed=seed)[0]

    def stepped(self, env, action):
        seen, rewards, ended, *_ = env.step(int(action))
        return seen, rewards @ [1, 1, 0.2], ended

    def rule(self, seen):
        """Steer for the far mine, stop and dig there, and steer home with a load."""
        speed, loaded = seen[:, 2], seen[:, 5] + seen[:, 6] > 0.3
        across, down = (np.where(loaded, 0, 0.84) - seen[:, axis] for axis in (0, 1))
        turn = (np.arctan2(down, across) - np.arctan2(seen[:, 3], seen[:, 4]) + np.pi) % (2 * np.pi) - np.pi
        there = ~loaded & (np.hypot(across, down) < 0.14)
        return np.select([there & (speed > 0.005), there, turn > 0.4, turn < -0.4, speed < 0.01], [4, 0, 2, 1, 3], 5)


class Reservoir(Packaged):
    """MO-Gymnasium's dam (Castelletti, Pianosi and Restelli, 2012), with five releases. Floods and shortfalls cost."""

    actions, steps, discount, explore = 5, 100, 0.95, 0.2

    def begun(self, task, seed):
        from mo_gymnasium.envs.water_reservoir.dam_env import DamEnv

        env = DamEnv()
        return env, env.reset(seed=seed)[0]

    def stepped(self, env, action):
        seen, rewards, *_ = env.step(np.array([20.0 * action]))
        return seen, rewards.sum(), False

    def rule(self, seen):
        """Release the usual inflow, or more when it is high."""
        return 2 + (seen[:, 0] > 70)


class Blackjack(Packaged):
    """Gymnasium's. It shows the player's total, the dealer's card, and whether an ace counts as eleven."""

    steps, discount, explore, trials = 12, 1.0, 0.3, 40_000

    def start(self, count, rng):
        from gymnasium.envs.toy_text import BlackjackEnv

        self.envs = [BlackjackEnv() for _ in range(count)]
        for env in self.envs:
            env.np_random = rng
        self.seen, self.ended = np.array([env.reset()[0] for env in self.envs], float), np.zeros(count, bool)

    def rule(self, seen):
        """The dealer's own."""
        return (seen[:, 0] < 17) * 1


class Cliff(Packaged):
    """Gymnasium's slippery CliffWalking, seen as a row and a column."""

    actions, steps, discount, explore, trials = 4, 150, 0.98, 0.3, 500

    def begun(self, task, seed):
        from gymnasium.envs.toy_text import CliffWalkingEnv

        self.env = getattr(self, "env", None) or CliffWalkingEnv(is_slippery=True)
        env = copy(self.env)
        return env, divmod(env.reset(seed=seed)[0], 12)

    def stepped(self, env, action):
        seen, reward, ended, *_ = env.step(action)
        return divmod(seen, 12), reward, ended

    def rule(self, seen):
        """Up to the second row, along it, and down at the end."""
        return np.where(seen[:, 1] == 11, 2, np.where(seen[:, 0] > 1, 0, 1))


class Taxi(Packaged):
    """Gymnasium's, seen as its row and column, where the passenger is, and where they are going."""

    actions, steps, discount, explore, trials = 6, 100, 0.98, 0.4, 1000
    stops = np.array([(0, 0), (0, 4), (4, 0), (4, 3)])

    def begun(self, task, seed):
        from gymnasium.envs.toy_text import TaxiEnv

        self.env = getattr(self, "env", None) or TaxiEnv()
        env = copy(self.env)
        return env, [*env.decode(env.reset(seed=seed)[0])]

    def stepped(self, env, action):
        seen, reward, ended, *_ = env.step(action)
        return [*env.decode(seen)], reward, ended

    def rule(self, seen):
        """Towards the next stop, across first, and heedless of the walls."""
        aboard = seen[:, 2] == 4
        down, across = (self.stops[np.where(aboard, seen[:, 3], seen[:, 2]).astype(int)] - seen[:, :2]).T
        return np.select([across > 0, across < 0, down > 0, down < 0], [2, 3, 0, 1], 4 + aboard)


class HigherLower(Packaged):
    """POPGym's: say whether the next card is higher or lower."""

    steps, discount, explore, trials = 51, 0.95, 0.3, 1000

    def begun(self, task, seed):
        from popgym.envs.higher_lower import HigherLowerEasy

        env = HigherLowerEasy()
        return env, env.reset(seed=seed)[0]

    def rule(self, seen):
        return (seen[:, 0] > 2) * 1


class FirstCard(Recall):
    """POPGym's RepeatFirst: name the suit of the first card."""

    def begun(self, task, seed):
        from popgym.envs.repeat_first import RepeatFirstEasy

        env = RepeatFirstEasy()
        return env, env.reset(seed=seed)[0]


class Counting(Packaged):
    """POPGym's CountRecall: say how many cards of the colour asked for have been dealt."""

    actions, steps, discount, explore, trials = 27, 51, 0.95, 0.3, 1000

    def begun(self, task, seed):
        from popgym.envs.count_recall import CountRecallEasy

        env = CountRecallEasy()
        return env, env.reset(seed=seed)[0]

    def logger(self, rng):
        """Half of all the cards so far."""

        def choose(step, seen, last):
            usual = np.full(len(seen), (step + 1) // 2)
            chances = self.explore / self.actions + (1 - self.explore) * np.eye(self.actions)[usual]
            actions = drawn(chances, rng)
            return actions, chances[np.arange(len(actions)), actions]

        return choose


class Mines(Packaged):
    """POPGym's MineSweeper on 16 squares. It shows how many mines touch the last square."""

    actions, steps, discount, explore, trials = 16, 14, 1.0, 0.5, 4000

    def begun(self, task, seed):
        from popgym.envs.minesweeper import MineSweeperEasy

        env = MineSweeperEasy()
        return env, env.reset(seed=seed)[0]

    def stepped(self, env, action):
        return env.step(divmod(action, 4))[:3]

    def logger(self, rng):
        """The next square in reading order."""

        def choose(step, seen, last):
            usual = (last + 1) % self.actions if step else np.zeros(len(seen), int)
            chances = self.explore / self.actions + (1 - self.explore) * np.eye(self.actions)[usual]
            actions = drawn(chances, rng)
            return actions, chances[np.arange(len(actions)), actions]

        return choose


class NoisyPole(Packaged):
    """POPGym's CartPole, seen by positions with noise."""

    steps, discount, explore, trials = 200, 0.98, 0.3, 500

    def begun(self, task, seed):
        from popgym.envs.noisy_position_only_cartpole import NoisyPositionOnlyCartPoleEasy

        env = NoisyPositionOnlyCartPoleEasy()
        return env, env.reset(seed=seed)[0]

    def stepped(self, env, action):
        seen, reward, ended, *_ = env.step(int(action))
        return seen, 200 * reward, ended

    def rule(self, seen):
        return (seen[:, 1] > 0) * 1


class PoleBySpeeds(NoisyPole):
    """POPGym's CartPole, seen by its two speeds alone."""

    explore = 0.5

    def begun(self, task, seed):
        from popgym.envs.velocity_only_cartpole import VelocityOnlyCartPoleEasy

        env = VelocityOnlyCartPoleEasy()
        return env, env.reset(seed=seed)[0]


class Lander(Packaged):
    """Gymnasium's LunarLander, under gravity that differs by task."""

    actions, tasks, steps, discount, explore, trials = 4, 10, 300, 0.99, 0.3, 200

    def begun(self, task, seed):
        from gymnasium.envs.box2d import LunarLander

        env = LunarLander(gravity=-7 - 0.4 * task)
        return env, env.reset(seed=seed)[0]

    def stepped(self, env, action):
        return env.step(int(action))[:3]

    def rule(self, seen):
        """Brake when it falls fast, and otherwise right it."""
        tilt = seen[:, 4] + seen[:, 5]
        return np.select([seen[:, 3] < -0.4, tilt < -0.1, tilt > 0.1], [2, 1, 3], 0)

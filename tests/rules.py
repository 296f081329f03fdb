"""Tasks whose best play is known, and rules for them."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Thermostat(gymnasium.Env):
    """Heating pays on a day below 18 degrees, and costs on another. Nothing else matters."""

    observation_space = spaces.Dict(
        degrees=spaces.Box(10, 30, (), np.float32),
        noise=spaces.Box(0, 1, (2,), np.float32),
        weekday=spaces.Discrete(7, start=1),
    )
    action_space = spaces.Discrete(2, start=5)  # off, on

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = self.heated = 0
        return self.observe(), {}

    def observe(self):
        self.degrees = np.float32(self.np_random.integers(10, 30))
        noise = self.np_random.random(2, np.float32)
        return {"degrees": self.degrees, "noise": noise, "weekday": 1 + self.day % 7}

    def step(self, action):
        reward = (action == 6) * (1.0 if self.degrees < 18 else -1.0)
        self.day, self.heated = self.day + 1, self.heated + (action == 6)
        return self.observe(), reward, False, self.day == 8, {"heated": self.heated}


def too_warm(obs):
    return 6 if obs["degrees"] < 22 else 5


def not_an_action(obs):
    return 0


def broken(obs):
    return obs["celsius"]


def first_action(obs):
    return 0


class Cases(gymnasium.Env):
    """Each reset moves on to the next case, whatever the seed. It pays the case's number."""

    observation_space, action_space, case = spaces.Discrete(1), spaces.Discrete(2), 0

    def reset(self, *, seed=None, options=None):
        self.case += 1
        return 0, {}

    def step(self, action):
        return 0, float(self.case), True, False, {}


class Bandit(gymnasium.Env):
    """One step, which pays the task's argument whatever is done. Above 9 the task breaks."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, pay=0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert self.pay <= 9
        return np.zeros(1, np.float32), float(self.pay), True, False, {}


class Dials(gymnasium.Env):
    """One step, which pays the sum of four continuous dials."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Box(0, 1, (4,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(sum(action)), True, False, {}


def between_bins(obs):
    return np.full(4, 0.1, np.float32)

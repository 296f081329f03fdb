"""Small Gymnasium tasks that tests name by import path."""

import copy
import random

import gymnasium
import numpy as np
from gymnasium import spaces

A, B, C, LOOP = range(4)


class Fork(gymnasium.Env):
    """A -> B -> C -> the end, or A -> LOOP, which only a time limit ends."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.state, self.time = A, 0
        return A, {}

    def step(self, action):
        self.time += 1
        following, reward = {
            A: [(B, 0.0), (LOOP, -0.5)],
            B: [(C, 0.5), (C, 0.5)],
            C: [(None, 1.0), (None, 0.0)],
            LOOP: [(LOOP, 0.25), (LOOP, 0.25)],
        }[self.state][action]
        self.state = self.state if following is None else following
        return self.state, reward, following is None, self.time == 4, {}


SPACES = {
    "vector": spaces.Box(-5, 5, (3,)),
    "discrete": spaces.Discrete(5, start=2),
    "dict": spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(0, 1, (2,)), note=spaces.Text(4)),
    "tuple": spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)]),
    "grid": spaces.Box(0, 1, (10, 10, 4), bool),
    "board": spaces.Box(-1, 1, (3, 3), np.int8),
    "rgb": spaces.Box(0, 255, (50, 30, 3), np.uint8),
    "rgb_first": spaces.Box(0, 1, (3, 40, 40), np.float32),
    "stacked": spaces.Box(0, 255, (4, 48, 48), np.uint8),
    "wrapped_grid": spaces.Dict(image=spaces.Box(0, 255, (7, 7, 3), np.uint8), text=spaces.Text(4)),
    "picture_and_more": spaces.Tuple(
        [spaces.Box(0, 255, (40, 40, 3), np.uint8), spaces.Discrete(2)]
    ),
}


class Noise(gymnasium.Env):
    """Shows samples of a space, and never ends."""

    def __init__(self, space="vector", reward=1.0, actions=None):
        self.observation_space = copy.deepcopy(SPACES[space])
        self.action_space = spaces.MultiDiscrete(actions) if actions else spaces.Discrete(2)
        self.reward = float(reward)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation_space.sample(), self.reward, False, False, {}


class Fickle(Fork):
    """Its rewards come from a generator that no seed reaches."""

    def step(self, action):
        state, _, terminated, truncated, info = super().step(action)
        return state, random.SystemRandom().random(), terminated, truncated, info


class Echo(Fork):
    """Pays for the action before, even across a reset."""

    held = 0

    def step(self, action):
        state, _, terminated, truncated, info = super().step(action)
        reward, self.held = self.held, action
        return state, reward, terminated, truncated, info


class Broken(Fork):
    def step(self, action):
        return 1 / 0


class Plain(gymnasium.Env):
    """Its observations tell nothing."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.np_random.uniform(-1, 1, 2), {}

    def step(self, action):
        self.time += 1
        reward, terminated, truncated = self.play(action)
        return self.np_random.uniform(-1, 1, 2), reward, terminated, truncated, {}


class Gamble(Plain):
    """One step: a sure sum, or a prize with some chance."""

    def __init__(self, sure=10, prize=100, chance=0.3):
        self.sure, self.prize, self.chance = sure, prize, chance

    def play(self, action):
        won = self.np_random.random() < self.chance
        return self.prize * won if action else self.sure, True, False


class Steady(Plain):
    """Pays the same on every step, so its value is reward / (1 - gamma)."""

    def __init__(self, reward=1):
        self.reward = reward

    def play(self, action):
        return self.reward, False, self.time == 200


class Long(Plain):
    def play(self, action):
        return float(self.time == 12_000), self.time == 12_000, False


class Faulty(Plain):
    """Calls `fault` in place of the step that `countdown` reaches, over all instances."""

    countdown, fault = 0, None

    def play(self, action):
        Faulty.countdown -= 1
        return Faulty.fault() if Faulty.countdown == 0 else action, self.time == 7, False


class Global(Plain):
    def play(self, action):
        return random.random() + np.random.random(), self.time == 7, False

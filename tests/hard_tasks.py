"""Small tasks that need memory, directed exploration, or many choices at once."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Password(gymnasium.Env):
    """Shows a number, then noise, and pays for that number when it asks. With `cut`, never ends."""

    action_space = spaces.Discrete(2)

    def __init__(self, wait=6, cut=False, picture=False):
        self.wait, self.cut, self.picture = wait, cut, picture
        vector, screen = spaces.Box(-1, 1, (3,)), spaces.Box(0, 255, (24, 24, 1), np.uint8)
        self.observation_space = screen if picture else vector

    def shown(self):
        cue = (self.time == 0) * (2 * self.secret - 1)
        numbers = np.float32([cue, self.time == self.wait, self.np_random.uniform(-1, 1)])
        if not self.picture:
            return numbers
        return np.uint8(100 + 100 * numbers).repeat(8 * 24).reshape(24, 24, 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.secret = 0, int(self.np_random.integers(2))
        return self.shown(), {}

    def step(self, action):
        is_asked, self.time = self.time == self.wait, self.time + 1
        reward = float(is_asked and action == self.secret)
        return self.shown(), reward, is_asked and not self.cut, is_asked and self.cut, {}


class Levers(gymnasium.Env):
    """One of two levers pays for the whole episode. Only the rewards tell which."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.good = 0, self.np_random.integers(2)
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, float(action == self.good), self.time == 8, False, {}


class Lock(gymnasium.Env):
    """Each digit of a code opens the next dial, and a wrong one ends the episode."""

    action_space = spaces.Discrete(3)

    def __init__(self, dials=10, noise=0.0):
        self.code, self.noise = np.random.default_rng(3).integers(3, size=dials), noise
        self.observation_space = spaces.Box(-np.inf, np.inf, (dials + 3,))

    def shown(self):
        exact = np.arange(len(self.code) + 3) == self.dial
        return np.float32(exact + self.noise * self.np_random.normal(size=len(exact)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.dial = 0
        return self.shown(), {}

    def step(self, action):
        is_right = action == self.code[self.dial]
        self.dial += int(is_right)
        is_open = self.dial == len(self.code)
        return self.shown(), float(is_open), bool(is_open or not is_right), False, {}


def open_lock(obs):
    return Lock(len(obs) - 3).code[obs.argmax()]


class Mixer(gymnasium.Env):
    """Sliders and switches, each of which pays by itself for matching what is shown."""

    def __init__(self, sliders=4, masked=False):
        self.observation_space, self.masked = spaces.Box(-1, 1, (sliders,)), masked
        self.action_space = spaces.Dict(
            sliders=spaces.Box(-1, 1, (sliders,)), switch=spaces.Discrete(3, start=1)
        )

    def shown(self):
        self.wanted = np.float32(self.np_random.choice([-1, 0, 1], self.observation_space.shape))
        self.legal = np.ones(5 * len(self.wanted) + 3, bool)
        if self.masked:
            self.legal[self.np_random.integers(-3, 0)] = False
        return self.wanted, {"action_mask": self.legal} if self.masked else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.shown()

    def step(self, action):
        assert self.action_space.contains(action)
        assert self.legal[action["switch"] - 4]
        reward = action["switch"] - np.abs(action["sliders"] - self.wanted).sum()
        obs, info = self.shown()
        return obs, float(reward), True, False, info


class Market(gymnasium.Env):
    """Forty days of noisy takings. With `carries`, a day's action also changes the next day's."""

    observation_space, action_space = spaces.Box(-9, 9, (1,)), spaces.Discrete(2)

    def __init__(self, carries=False, hides=False, prize=0.0):
        self.carries, self.hides, self.prize = carries, hides, prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = self.stock = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.day, self.stock = self.day + 1, self.stock + self.carries * (action - 0.5) / 5
        reward = 5 + self.stock + action + self.np_random.normal() + self.prize * (self.day == 40)
        return np.float32([self.stock * (not self.hides)]), reward, False, self.day == 40, {}


class Turret(gymnasium.Env):
    """Its mask has another order than its actions, and no flags for the continuous one."""

    observation_space = spaces.Discrete(1)

    def __init__(self, as_tuple=False):
        own = {"aim": spaces.Box(-1, 1), "fire": spaces.Discrete(3), "move": spaces.Discrete(3)}
        mask = {"move": np.int8([1, 0, 0]), "fire": np.int8([0, 0, 1]), "aim": None}
        self.action_space = spaces.Tuple(own.values()) if as_tuple else spaces.Dict(own)
        self.info = {"action_mask": tuple(mask[key] for key in own) if as_tuple else mask}

    def reset(self, *, seed=None, options=None):
        return 0, self.info

    def step(self, action):
        assert list(action.values() if isinstance(action, dict) else action)[1:] == [2, 0]
        return 0, 0.0, True, False, self.info


def fire_ahead(obs):
    return {"aim": np.zeros(1, np.float32), "fire": 2, "move": 0}

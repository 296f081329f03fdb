"""Tasks with the faults and habits of real simulators. Unless said, the best score is 4."""

import random

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.random import default_rng

from tests.cues import BEST, Cue, box


class Glitchy(Cue):
    """The reading of the noise is often a code for missing, and that of the cue once is absurd."""

    def __init__(self, at):
        super().__init__()
        self._left = at

    def observe(self):
        seen, self._left = super().observe(), self._left - 1
        seen[0] = 1e30 if self._left == 0 else seen[0]
        seen[1] = -9999 if self.np_random.random() < 0.3 else seen[1]
        return seen


class Scaled(Cue):
    def __init__(self, size=1.0, offset=0.0, prize=1.0):
        super().__init__(prize=prize)
        self._size, self._offset = size, offset

    def observe(self):
        return super().observe() * self._size + self._offset


class Punished(Cue):
    """A fourth action stands for an illegal move."""

    def __init__(self, penalty):
        super().__init__()
        self.action_space, self._penalty = spaces.Discrete(4), penalty

    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, -self._penalty if action == 3 else reward, *rest


class Flagged(Cue):
    """Gives `flags` under `name`, in its info or beside its observation."""

    def __init__(self, name, flags=(1, 1, 0), beside=None):
        super().__init__()
        self._told, self._beside = {name: np.array(flags, float)}, beside
        if beside:
            self.observation_space = spaces.Dict({beside: box((2,)), name: box((3,))})

    def observe(self):
        seen = super().observe()
        return {self._beside: seen, **self._told} if self._beside else seen

    def info(self):
        return {} if self._beside else self._told


class Level(Cue):
    """One reading, 100, 110 or 120, lasts the whole episode."""

    def observe(self):
        self.cue = self.cue if self.time else int(self.np_random.integers(3))
        return np.array([100 + 10 * self.cue, 0], np.float32)


class Centred(gymnasium.ObservationWrapper):
    """Keeps statistics, and offers no way to hold them."""

    def __init__(self, env):
        super().__init__(env)
        self.mean, self.count = 0.0, 0

    def observation(self, obs):
        self.count += 1
        self.mean += (obs - self.mean) / self.count
        return obs - self.mean


class Cases(Cue):
    """Each reset moves on to the next of ten cases. Case k scores k."""

    case = -1

    def reset(self, *, seed=None, options=None):
        self.case = (self.case + 1) % 10
        return super().reset(seed=seed)

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, self.case / BEST, *rest


class Drawn(Cue):
    """Its constructor draws the prize, and keeps a generator of its own for the noise."""

    def __init__(self, by):
        kinds = {"imported": default_rng, "old": np.random.RandomState, "Random": random.Random}
        self.own = kinds.get(by, np.random.default_rng)()
        draws = {
            "gymnasium": lambda: self.np_random.random(),
            "numpy": np.random.random,
            "python": random.random,
        }
        super().__init__(prize=draws.get(by, self.own.random)())

    def observe(self):
        self.cue = 0
        return np.array([self._prize, self.own.random()], np.float32)


class Blank(Cue):
    """Its terminal observation is None, or NaN."""

    def __init__(self, none=True):
        super().__init__()
        self._last = None if none else np.full(2, np.nan)

    def observe(self):
        return self._last if self.time == BEST else super().observe()


class UsedUp(Cue):
    """An ordinary bug, which shows only at the second construction."""

    def __init__(self):
        super().__init__(prize=UsedUp.settings.pop("prize"))


class Pacing(gymnasium.Env):
    """Goes back and forth without end, and pays `reward` on the way back."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def __init__(self, reward=0.0):
        self._reward = reward

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place = 1 - self.place
        return self.place, 0.0 if self.place else self._reward, False, False, {}


class Chatty(Cue):
    """Tells its number and its options in its info."""

    def __init__(self, port=None):
        super().__init__()
        self._port = port

    def reset(self, *, seed=None, options=None):
        self._options = options or {}
        return super().reset(seed=seed)

    def info(self):
        return {"port": self._port, "costs": {"fuel": np.array([self.time])}, **self._options}


class Cropped(gymnasium.ObservationWrapper):
    """For Atari: leaves out the score, and serves at the start."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = box((32, 40), np.uint8, 0, 255)

    def reset(self, **arguments):
        self.env.reset(**arguments)
        obs, *_, info = self.step(self.unwrapped.get_action_meanings().index("FIRE"))
        return obs, info

    def observation(self, obs):
        return obs[8:]


class Waiting(gymnasium.Env):
    """It pays and ends after 1,500 steps, which look alike."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, 10 * (self.steps == 1500), self.steps == 1500, False, {}

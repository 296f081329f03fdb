"""One easy task, written in the many ways in which people write tasks. The best score is 4."""

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

BEST = 4


def spot(cue, shape, value, dtype):
    """A picture [height, width, ...] in which the place of a patch shows the cue."""
    picture = np.zeros(shape, dtype)
    picture[4:12, 2 + 10 * cue : 8 + 10 * cue] = value
    return picture


def paddle(cue, _):
    """The place of a bar in the last two rows shows the cue."""
    picture = np.zeros((42, 42, 1), np.uint8)
    picture[-2:, 14 * cue : 14 * cue + 14] = 255
    return picture


def box(shape, dtype=np.float32, low=-np.inf, high=np.inf):
    return spaces.Box(low, high, shape, dtype)


def beside_picture(cue_of_picture, number):
    picture = spot(cue_of_picture, (24, 40, 3), 255, np.uint8)
    return {"picture": picture, "number": np.array([number], np.float32)}


PICTURE_AND_NUMBER = spaces.Dict(picture=box((24, 40, 3), np.uint8, 0, 255), number=box((1,)))
# Each way to show the cue: the space, and the observation from the cue and some noise.
SHOWN = {
    "plain": (box((2,)), lambda cue, noise: np.array([cue, noise], np.float32)),
    "tiny": (box((2,)), lambda cue, noise: np.array([cue * 1e-6, noise], np.float32)),
    "huge": (box((2,)), lambda cue, noise: np.array([cue, noise * 1e6], np.float32)),
    "shifted": (box((2,), np.float64), lambda cue, noise: np.array([cue + 1e9, noise])),
    "in_picture": (PICTURE_AND_NUMBER, beside_picture),
    "in_number": (PICTURE_AND_NUMBER, lambda cue, noise: beside_picture(noise > 0, cue * 1e-4)),
    "faint": (
        box((24, 40), np.float32, 0, 255),
        lambda cue, noise: spot(cue, (24, 40), 0.3, np.float32),
    ),
    "unbounded": (box((24, 40, 1)), lambda cue, noise: spot(cue, (24, 40, 1), -700, np.float32)),
    "colour_stack": (
        box((2, 24, 40, 3), np.uint8, 0, 255),
        lambda cue, noise: np.array([spot(cue, (24, 40, 3), 200, np.uint8)] * 2),
    ),
    "edge": (box((42, 42, 1), np.uint8, 0, 255), paddle),
    "hidden": (box((1,)), lambda cue, noise: np.array([noise], np.float32)),
    "text": (
        spaces.Dict(cue=spaces.Text(1), noise=box((1,))),
        lambda cue, noise: {"cue": str(cue), "noise": np.array([noise], np.float32)},
    ),
}
# Each action space, and the choice among three that an action stands for.
ACTIONS = {
    "plain": (spaces.Discrete(3), int),
    "offset": (spaces.Discrete(3, start=-1), lambda action: action + 1),
    "box": (box((1,), np.int8, -1, 1), lambda action: action[0] + 1),
    "binary": (spaces.MultiBinary(2), sum),
    "tuple": (spaces.Tuple([spaces.Discrete(2)] * 2), sum),
    "dict": (spaces.Dict(go=spaces.Discrete(3), wave=spaces.MultiBinary(1)), lambda x: x["go"]),
    "continuous": (box((1,), np.float32, -1, 1), lambda action: round(action[0] * 1.2) + 1),
}
PAID = {
    "float": float,
    "bool": bool,
    "array": lambda reward: np.array([reward]),
    "tensor": torch.tensor,
    "pair": lambda reward: np.array([reward, 0]),
}


class Cue(gymnasium.Env):
    """Pays `prize` on each of four steps for the action that the observation shows."""

    def __init__(self, shown="plain", actions="plain", paid="float", prize=1):
        self.observation_space, self._show = SHOWN[shown]
        self.action_space, self._choice = ACTIONS[actions]
        self._paid, self._prize = PAID[paid], prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.right = 0
        return self.observe(), self.info()

    def step(self, action):
        assert self.action_space.contains(action)
        is_right = self._choice(action) == self.cue
        self.time, self.right = self.time + 1, self.right + is_right
        reward = self._paid(is_right * self._prize)
        return self.observe(), reward, self.time == BEST, False, self.info()

    def observe(self):
        self.cue = int(self.np_random.integers(3))
        return self._show(self.cue, self.np_random.normal())

    def info(self):
        return {"is_success": self.right == BEST}


class Masked(Cue):
    """One wrong action is illegal. `given` says where the mask is."""

    def __init__(self, given="info"):
        super().__init__()
        self._given = given
        if given == "method":
            self.action_masks = lambda: self.mask.tolist()
        if given == "dict":
            mask = spaces.MultiBinary(3)
            self.observation_space = spaces.Dict(seen=self.observation_space, action_mask=mask)

    def step(self, action):
        assert self.mask[action], "an illegal move"
        return super().step(action)

    def observe(self):
        seen = super().observe()
        self.mask = np.ones(3, np.int8)
        self.mask[(self.cue + self.np_random.integers(1, 3)) % 3] = 0
        return {"seen": seen, "action_mask": self.mask} if self._given == "dict" else seen

    def info(self):
        return {"action_mask": self.mask} if self._given == "info" else {}


class Alone(Cue):
    """A simulator that can be open only once."""

    is_open = False

    def __init__(self):
        if Alone.is_open:
            raise RuntimeError("The port is in use.")
        Alone.is_open = True
        super().__init__()

    def close(self):
        Alone.is_open = False


class FourValues(Cue):
    def step(self, action):
        obs, reward, terminated, _, info = super().step(action)
        return obs, reward, terminated, info


class NoSeed(Cue):
    def reset(self):
        return super().reset()


class BareReset(Cue):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0]


class Weighted(gymnasium.RewardWrapper):
    def __init__(self, env, weights):
        super().__init__(env)
        assert isinstance(weights, tuple)
        self._weights = weights

    def reward(self, reward):
        return np.dot(reward, self._weights)

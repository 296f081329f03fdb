"""The tasks and parts that the runs beside this file import. They hold its hash: never edit it."""

import os
from dataclasses import replace

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from ddqn_cli import Callback


class Gauge(gym.Env):
    """After 70 steps, and again after 150, its readings and rewards outgrow all earlier ones."""

    observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float64)
    action_space = spaces.Discrete(3)

    def __init__(self, unit=1.0):
        self.unit = unit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        if str(self.steps) == os.environ.get("GAUGE_FAILS_AT"):
            raise ConnectionError("The gauge does not answer.")
        reward = self.unit * self.size() * (np.sum(action) - 0.5)
        return self.observe(), reward, False, self.steps == 190, {}

    def size(self):
        return 30.0 ** ((self.steps > 70) + (self.steps > 150))

    def observe(self):
        far, growing, *late = self.np_random.random(4)
        return np.array(
            [1e9 + far, growing * self.size(), *(late * (self.steps > np.array([70, 150])))]
        )


class Camera(Gauge):
    observation_space = spaces.Box(0, 255, (20, 24, 3), np.uint8)

    def size(self):
        return 1.0

    def observe(self):
        picture = np.full((20, 24, 3), 9, np.uint8)
        row, column = self.np_random.integers(17, size=2)
        picture[row : row + 4, column : column + 8] = (250, 120, 30)
        return picture


class Cockpit(Gauge):
    observation_space = spaces.Dict(
        camera=Camera.observation_space,
        gauge=Gauge.observation_space,
        gear=spaces.Discrete(2, start=1),
        action_mask=spaces.MultiBinary(5),
    )
    action_space = spaces.MultiDiscrete([2, 3])

    def observe(self):
        gear = 1 + self.steps % 2
        return {
            "camera": Camera.observe(self),
            "gauge": super().observe(),
            "gear": gear,
            "action_mask": np.array([1, 1, gear - 1, 1, 1], np.int8),
        }


class Board(Camera):
    observation_space = spaces.MultiBinary((4, 4, 2))

    def observe(self):
        return self.np_random.integers(2, size=(4, 4, 2), dtype=np.int8)


class Counting:
    """Each part's behaviour depends on its count, so a lost state changes the result."""

    calls = 0

    def count(self):
        self.calls += 1
        return self.calls

    def figures(self):
        return {"calls": self.calls}

    def state_dict(self):
        return {"calls": self.calls}

    def load_state_dict(self, state):
        self.calls = state["calls"]


class Network(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.layer, self.tilt = nn.Linear(shape[0], 3), float(torch.rand(()))

    def forward(self, obs):
        return torch.tanh(self.layer(obs) + self.tilt)

    def get_extra_state(self):
        return {"tilt": self.tilt}

    def set_extra_state(self, state):
        self.tilt = state["tilt"]


class Loss(nn.Module):
    def __init__(self):
        super().__init__()
        self.bonus = nn.Parameter(torch.zeros(()))

    def forward(self, batch, online, target):
        wanted = batch.reward + batch.discount * target(batch.next_obs).amax(1) + self.bonus
        errors = online(batch.obs).gather(1, batch.action[:, None])[:, 0] - wanted
        return errors**2, errors


class Transform(nn.Module):
    def forward(self, batch):
        if not hasattr(self, "mix"):
            self.mix = nn.Linear(batch.obs.shape[1], batch.obs.shape[1])
        return replace(batch, obs=batch.obs + self.mix(batch.obs))


class Aux(nn.Module):
    def __init__(self, features, actions):
        super().__init__()
        self.guess = nn.LazyLinear(actions)

    def forward(self, batch, features, online, target):
        return nn.functional.cross_entropy(self.guess(features), batch.action)


class Explore(Counting):
    def __init__(self, actions):
        self.actions = actions

    def __call__(self, choice):
        return (self.count() // 7 + choice.rng.integers(2, size=len(choice.q))) % self.actions


class Sampler(Counting):
    def __init__(self, slots, rng):
        self.held, self.rng = np.zeros(slots, bool), rng

    def add(self, slots):
        self.held[slots] = True

    def remove(self, slots):
        self.held[slots] = False

    def sample(self, count, beta):
        return self.rng.choice(np.flatnonzero(self.held)[self.count() % 7 :], count)

    def state_dict(self):
        return super().state_dict() | {"held": self.held}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.held = state["held"].copy()


class Optimizer(torch.optim.Optimizer):
    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr, "steps": 0})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            group["steps"] += 1
            for weight in group["params"]:
                speed = self.state[weight].setdefault("speed", torch.zeros_like(weight))
                weight -= group["lr"] * speed.lerp_(weight.grad, group["steps"] ** -0.5)


class Shrink(Counting, Callback):
    def on_step(self, run):
        if self.count() % 50 == 0:
            for weight in run.network.dense.parameters():
                weight.data *= 0.8


class FinishOnce(Callback):
    def on_step(self, run):
        if run.frames == 240:
            run.finish()

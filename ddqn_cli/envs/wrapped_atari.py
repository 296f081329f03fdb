"""An Atari game inside the user's Gymnasium wrappers, which see each step as the agent would."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.actions import Actions
from ddqn_cli.envs.atari import AtariEnv
from ddqn_cli.envs.base import TimeStep
from ddqn_cli.envs.gym import as_reward
from ddqn_cli.envs.registry import blamed_on_task, wrapped
from ddqn_cli.errors import TaskError, UsageError
from ddqn_cli.types import Array


class _Game(gymnasium.Env[Array, Any]):
    """With `ale` and `get_action_meanings`, which wrappers for Atari expect."""

    def __init__(self, emulator: AtariEnv) -> None:
        self._emulator, self.ale = emulator, emulator.ale
        self.observation_space = spaces.Box(0, 255, emulator.task.frame_shape, np.uint8)
        self.action_space = spaces.Discrete(len(emulator.task.actions))
        self.snapshot: bytes | None = None  # for the next reset

    def get_action_meanings(self) -> list[str]:
        return list(self._emulator.task.actions)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, Any]:
        super().reset(seed=seed)
        snapshot, self.snapshot = self.snapshot, None
        first = self._emulator.reset(int(self.np_random.integers(2**63)), snapshot)
        return first.frame, {"lives": first.lives}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Any]:
        result = self._emulator.step(int(action))
        return result.frame, result.reward, result.terminated, False, {"lives": result.lives}


class WrappedAtariEnv:
    snapshot = b""  # until the first reset

    def __init__(self, settings: EnvSettings) -> None:
        self._name, self._emulator = settings.name, AtariEnv(settings)
        self._game, self.watchers = _Game(self._emulator), self._emulator.watchers
        try:
            self._env = wrapped(self._game, settings)
        except TaskError as error:
            raise TaskError(
                f"{error}\nenv.wrappers get frames already skipped and resized."
            ) from error
        self._actions, seen = (
            Actions.of(self._env.action_space, settings),
            self._env.observation_space,
        )
        shape = seen.shape if isinstance(seen, spaces.Box) else ()
        if not 1 <= len(shape) <= 3 or (len(shape) == 3 and shape[0] < shape[2]):
            raise UsageError(
                f"On Atari, env.wrappers must leave a Box of up to three axes, with any channels "
                f"last, and not {seen}. Frames are stacked by env.frame_stack."
            )
        if self._env.has_wrapper_attr("update_running_mean"):
            raise UsageError(
                "On Atari, a wrapper that normalises would make evaluations differ from training. "
                "Leave it out of env.wrappers: screens are scaled, and rewards clipped, anyway."
            )
        self.task = self._emulator.task._replace(
            frame_shape=shape, dtype="uint8" if seen.dtype == np.uint8 else "float32"
        )
        if self._env.action_space is not self._game.action_space:
            self.task = self.task._replace(
                actions=self._actions.names, choices=self._actions.choices
            )

    def reset(self, seed: int, snapshot: bytes | None = None) -> TimeStep:
        self._game.snapshot = snapshot
        with blamed_on_task(self._name):
            obs, info = self._env.reset(seed=seed)
            self.snapshot = self._emulator.snapshot
            return self._time_step(obs, 0.0, False, False, info)

    def step(self, action: int) -> TimeStep:
        with blamed_on_task(self._name):
            return self._time_step(*self._env.step(self._actions[action]))

    def close(self) -> None:
        self._env.close()

    def _time_step(self, obs: Any, reward: Any, over: bool, cut: bool, info: Any) -> TimeStep:
        frame, reward = np.array(obs, self.task.dtype, order="C"), as_reward(reward, self._name)
        if frame.shape != self.task.frame_shape:
            raise TaskError(
                f"env.wrappers gave an observation of shape {frame.shape}, and declare "
                f"{self.task.frame_shape}. Correct their observation_space."
            )
        if not (self.task.is_finite(frame) and np.isfinite(reward)):
            raise TaskError("env.wrappers gave an observation or a reward that is not finite.")
        return TimeStep(frame, reward, bool(over), bool(cut), self._game.ale.lives(), None, info)

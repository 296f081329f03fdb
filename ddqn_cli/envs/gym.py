"""One instance of a Gymnasium task."""

import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from ddqn_cli import plugins
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.actions import Actions, mask_in
from ddqn_cli.envs.base import TimeStep, Watcher, enlarged
from ddqn_cli.envs.pictures import as_picture
from ddqn_cli.envs.registry import GymnasiumEnv, blamed_on_task, make_gym_env
from ddqn_cli.envs.spaces import view_of
from ddqn_cli.errors import TaskError, UsageError
from ddqn_cli.types import Array

_LARGEST_REWARD = float(np.finfo(np.float32).max)


class GymEnv:
    snapshot = b""  # a task that repeats does so from its seed alone

    def __init__(self, settings: EnvSettings, watched: bool = False) -> None:
        self._settings, self._more = settings, dict[str, Any]()
        self.watchers: list[Watcher] = []
        self._open()
        if watched and "rgb_array" in self.env.metadata.get("render_modes", ()):
            self.close()
            self._more = {"render_mode": "rgb_array"}
            self._open()
        self.rate = float(self.env.metadata.get("render_fps") or 10)
        self._actions = Actions(self.env.action_space)
        self._view = view_of(self.env.observation_space, settings)
        self.task = self._view.spec(settings.frame_stack, self._actions.names, settings.action_mask)
        self._seen = self._view.parts[0] if self._view.parts else self._view
        if watched and self.env.render_mode != "rgb_array" and len(self._seen.shape) == 1:
            raise UsageError(
                f"{settings.name} has no picture to show. Give it the render mode rgb_array."
            )

    def _open(self) -> None:
        self.env = make_gym_env(self._settings, **self._more)
        self._closer = weakref.finalize(self, self.env.close)

    def close(self) -> None:
        with blamed_on_task(self._settings.name):
            self._closer()

    def definitions(self) -> tuple[object, type]:
        """The module that the id names, and the task's class."""
        module = plugins.load(self._settings.name.rpartition(":")[0], "env.id")
        return module, type(self.env.unwrapped)

    def reset(self, seed: int, snapshot: bytes | None = None) -> TimeStep:
        if not self._closer.alive:
            self._open()
        self._rng = np.random.default_rng(seed) if self._settings.sticky_prob else None
        self._held: int | None = None
        with blamed_on_task(self._settings.name):
            self._note(*self.env.reset(seed=seed % 2**31))  # older generators take no more
            return self._time_step(0.0, False, False)

    def step(self, action: int) -> TimeStep:
        with blamed_on_task(self._settings.name):
            return self._step(action)

    def _step(self, action: int) -> TimeStep:
        """An action is repeated, or sticks, only while it is legal."""
        total = 0.0
        for _ in range(self._settings.frame_skip):
            sticks = self._rng is not None and self._rng.random() < self._settings.sticky_prob
            if self._held is None or not (sticks and self._is_legal(self._held)):
                self._held = action
            obs, reward, terminated, truncated, info = self.env.step(self._actions[self._held])
            total += as_reward(reward, self._settings.name)
            self._note(obs, info)
            for watcher in self.watchers:
                watcher(self)
            if terminated or truncated or not self._is_legal(action):
                break
        return self._time_step(total, bool(terminated), bool(truncated))

    def _note(self, obs: Any, info: Any) -> None:
        self._obs, self._mask = obs, None
        if self.task.is_masked:
            self._mask = self._actions.legal(offered_mask(self.env, obs, info))
        self._success = None
        if isinstance(info, Mapping):
            self._success = info.get("is_success", info.get("success"))

    def _is_legal(self, action: int) -> bool:
        return self._mask is None or bool(self._mask[action])

    def picture(self) -> Array:
        """What the task renders, or if it renders nothing, what it shows the agent."""
        if self.env.render_mode == "rgb_array":
            return enlarged(as_picture(np.asarray(self.env.render())))
        seen = self._obs if isinstance(self._obs, np.ndarray) else None
        is_rgb = seen is not None and seen.shape[2:] == (3,) and self._settings.view == "screen"
        return enlarged(as_picture(self._obs if is_rgb else self._seen.frame(self._obs)))

    def _time_step(self, reward: float, terminated: bool, truncated: bool) -> TimeStep:
        frame, name = self._view.frame(self._obs), self._settings.name
        if frame.shape != self._view.shape:
            raise TaskError(
                f"{name} gave an observation that does not fit its observation_space, "
                f"{self.env.observation_space}."
            )
        if not abs(reward) <= _LARGEST_REWARD:
            raise TaskError(f"{name} gave the reward {reward}, which is not finite in 32 bits.")
        if not self.task.is_finite(frame[None]):
            raise TaskError(f"{name} gave an observation that is not finite.")
        success = None if self._success is None else bool(np.all(self._success))
        return TimeStep(frame, reward, terminated, truncated, 0, self._mask, success)


def offered_mask(env: GymnasiumEnv, obs: Any, info: Any) -> Any:
    """The mask in `info` or in a Dict, or else what `action_masks()` gives; None without any."""
    mask = mask_in(obs, info)
    if mask is None and env.has_wrapper_attr("action_masks"):
        return env.get_wrapper_attr("action_masks")()
    return mask


def as_reward(reward: Any, name: str) -> float:
    """One number, also from an array or a tensor that holds only it."""
    if isinstance(reward, float | int | np.generic):
        return float(reward)
    values = np.ravel(list(reward.values()) if isinstance(reward, Mapping) else reward)
    if len(values) != 1 or values[0] is None:
        raise TaskError(
            f"{name} gave the reward {' '.join(str(reward).split())}, and a DQN maximises one "
            "number. Return one, such as a weighted sum, from a gymnasium.RewardWrapper, and name "
            "that in env.wrappers."
        )
    return float(values[0])

"""A Gymnasium task as an environment: frames, numbered actions and checked rewards."""

from collections.abc import Mapping
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from ddqn_cli import plugins
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.actions import Actions, mask_in
from ddqn_cli.envs.base import TimeStep, Watcher, enlarged
from ddqn_cli.envs.instance import Instance, statistics_keepers
from ddqn_cli.envs.pictures import as_picture
from ddqn_cli.envs.registry import GymnasiumEnv, blamed_on_task
from ddqn_cli.envs.spaces import view_of
from ddqn_cli.errors import TaskError, UsageError
from ddqn_cli.types import Action, Array

_LARGEST_REWARD = float(np.finfo(np.float32).max)
_STEPS_FOR_STATISTICS = 1000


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
        self._actions = Actions.of(self.env.action_space, settings)
        self._view = view_of(self.env.observation_space, settings)
        self.task = self._view.spec(settings.frame_stack, self._actions, settings.action_mask)
        self._seen = self._view.parts[0] if self._view.parts else self._view
        if watched and self.env.render_mode != "rgb_array" and len(self._seen.shape) == 1:
            raise UsageError(
                f"{settings.name} has no picture to show. Give it the render mode rgb_array."
            )

    def _open(self) -> None:
        self._instance = Instance(self._settings, **self._more)
        self.env = self._instance.env
        is_seeded = self._settings.problem_seed is not None
        self._unsettled = statistics_keepers(self.env) if is_seeded else []
        self._scorer: _Scorer | None = None

    def close(self) -> None:
        with blamed_on_task(self._settings.name):
            self._instance.close()

    @property
    def obs(self) -> Any:
        """The newest observation, as the task gave it."""
        return self._obs

    def definitions(self) -> tuple[object, type]:
        """The module that the id names, and the task's class."""
        module = plugins.load(self._settings.name.rpartition(":")[0], "env.id")
        return module, type(self.env.unwrapped)

    def reset(self, seed: int, snapshot: bytes | None = None) -> TimeStep:
        if not self._instance.close.alive:
            self._open()
        if self._unsettled:
            self._settle_statistics()
        self._rng = np.random.default_rng(seed) if self._settings.sticky_prob else None
        self._held: Action | None = None
        with blamed_on_task(self._settings.name):
            self._note(*self._instance.reset(seed))
            return self._time_step(0.0, False, False)

    def _settle_statistics(self) -> None:
        """Give every copy the same statistics, those of some random play, and hold them there."""
        keepers, self._unsettled = self._unsettled, []
        watchers, self.watchers = self.watchers, []
        rng, result = np.random.default_rng(self._settings.problem_seed), None
        for _ in range(_STEPS_FOR_STATISTICS):
            if result is None or result.terminated or result.truncated:
                result = self.reset(int(rng.integers(2**31)))
            result = self.step(self.task.random_action(rng, result.mask))
        self.watchers = watchers
        for wrapper in keepers:
            if hasattr(wrapper, "update_running_mean"):
                wrapper.update_running_mean = False
        if on_rewards := [x for x in keepers if _changes_rewards(x)]:
            on_rewards[-1].env = self._scorer = _Scorer(on_rewards[-1].env)

    def step(self, action: Action) -> TimeStep:
        try:
            return self._step(action)
        except BaseException:  # a context around every step would cost more than many a task
            with blamed_on_task(self._settings.name):
                raise

    def _step(self, action: Action) -> TimeStep:
        """An action is repeated, or sticks, only while it is legal."""
        total = 0.0
        for _ in range(self._settings.frame_skip):
            sticks = self._rng is not None and self._rng.random() < self._settings.sticky_prob
            if self._held is None or not (sticks and self._is_legal(self._held)):
                self._held = action
            obs, reward, terminated, truncated, info = self.env.step(self._actions[self._held])
            total += as_reward(reward, self._settings.name)
            self._note(self._obs if terminated and obs is None else obs, info, terminated)
            for watcher in self.watchers:
                watcher(self)
            if terminated or truncated or not self._is_legal(action):
                break
        return self._time_step(total, bool(terminated), bool(truncated))

    def _note(self, obs: Any, info: Any, terminated: bool = False) -> None:
        self._obs, self._info, self._mask = obs, info, None
        if self.task.is_masked and not terminated:
            key = self._settings.mask_key
            self._mask = self._actions.legal(offered_mask(self.env, obs, info, key))

    def _is_legal(self, action: Action) -> bool:
        return self._mask is None or bool(self._mask[action].all())

    def picture(self) -> Array:
        """What the task renders, or if it renders nothing, what it shows the agent."""
        if self.env.render_mode == "rgb_array":
            return enlarged(as_picture(np.asarray(self.env.render())))
        seen = self._obs if isinstance(self._obs, np.ndarray) else None
        is_rgb = seen is not None and seen.shape[2:] == (3,) and self._settings.view == "screen"
        return enlarged(as_picture(self._obs if is_rgb else self._seen.frame(self._obs)))

    def _time_step(self, reward: float, terminated: bool, truncated: bool) -> TimeStep:
        if not terminated:  # nothing is learned from a terminal observation, so it may be anything
            self._frame = self._checked_frame()
        if not abs(reward) <= _LARGEST_REWARD:
            name = self._settings.name
            raise TaskError(f"{name} gave the reward {reward}, which is not finite in 32 bits.")
        score = self._scorer.pop() if self._scorer else None
        return TimeStep(
            self._frame, reward, terminated, truncated, 0, self._mask, self._info, score
        )

    def _checked_frame(self) -> Array:
        frame, name = self._view.frame(self._obs), self._settings.name
        if frame.shape != self._view.shape:
            raise TaskError(
                f"{name} gave an observation that does not fit its observation_space, "
                f"{self.env.observation_space}."
            )
        if not self.task.is_finite(frame):
            raise TaskError(f"{name} gave an observation that is not finite.")
        return frame


class _Scorer(gymnasium.RewardWrapper[Any, Any]):
    """Sums the rewards beneath a wrapper that normalises them, so that scores are the task's."""

    _total = 0.0

    def reward(self, reward: SupportsFloat) -> SupportsFloat:
        self._total += as_reward(reward, "The task")
        return reward

    def pop(self) -> float:
        total, self._total = self._total, 0.0
        return total


def _changes_rewards(wrapper: object) -> bool:
    return isinstance(wrapper, gymnasium.RewardWrapper) or "Reward" in type(wrapper).__name__


def offered_mask(env: GymnasiumEnv, obs: Any, info: Any, key: str) -> Any:
    """The mask in `info` or in a Dict, or else what `action_masks()` gives; None without any."""
    mask = mask_in(key, obs, info)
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

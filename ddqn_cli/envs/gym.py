"""One instance of a Gymnasium task."""

import importlib.metadata
import weakref
from contextlib import AbstractContextManager
from typing import Any

import gymnasium
import numpy as np

from ddqn_cli import plugins
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.base import TimeStep, Watcher, enlarged
from ddqn_cli.envs.spaces import actions_of, as_picture, task_of, view_of
from ddqn_cli.errors import TaskError, UsageError
from ddqn_cli.types import Array

_LARGEST_REWARD = float(np.finfo(np.float32).max)


class GymEnv:
    snapshot = b""  # a task that repeats does so from its seed alone

    def __init__(self, settings: EnvSettings, watched: bool = False) -> None:
        self._settings = settings
        self.watchers: list[Watcher] = []
        self.env = env = make_gym_env(settings.name, settings.kwargs)
        if watched and "rgb_array" in env.metadata.get("render_modes", ()):
            env.close()
            self.env = env = make_gym_env(
                settings.name, settings.kwargs | {"render_mode": "rgb_array"}
            )
        self.rate = float(env.metadata.get("render_fps") or 10)
        weakref.finalize(self, env.close)
        self._actions = actions_of(env.action_space)
        self.view = view_of(env.observation_space, settings.screen_size, settings.view)
        self.task = task_of(self.view, settings.frame_stack, self._actions)
        if watched and env.render_mode != "rgb_array" and len(self.view.shape) == 1:
            raise UsageError(
                f"{settings.name} has no picture to show. Give it the render mode rgb_array."
            )

    def fingerprint(self) -> str:
        """A hash of the module that the id names, and of the one that defines the task."""
        module = plugins.load(self._settings.name.rpartition(":")[0], "env.id")
        return plugins.fingerprint(module, type(self.env.unwrapped))

    def reset(self, seed: int, snapshot: bytes | None = None) -> TimeStep:
        self._rng = np.random.default_rng(seed) if self._settings.sticky_prob else None
        self._held: int | None = None
        with _blamed(self._settings.name):
            obs, _ = self.env.reset(seed=seed % 2**31)  # older generators take no more
            return self._time_step(obs, 0.0, False, False)

    def step(self, action: int) -> TimeStep:
        with _blamed(self._settings.name):
            return self._step(action)

    def _step(self, action: int) -> TimeStep:
        total = 0.0
        for _ in range(self._settings.frame_skip):
            sticks = self._rng is not None and self._rng.random() < self._settings.sticky_prob
            if self._held is None or not sticks:
                self._held = action
            obs, reward, terminated, truncated, _ = self.env.step(self._actions[self._held])
            total += float(reward)
            self._obs = obs
            for watcher in self.watchers:
                watcher(self)
            if terminated or truncated:
                break
        return self._time_step(obs, total, bool(terminated), bool(truncated))

    def picture(self) -> Array:
        """What the task renders, or if it renders nothing, what it shows the agent."""
        if self.env.render_mode == "rgb_array":
            return enlarged(as_picture(np.asarray(self.env.render())))
        seen = self._obs if isinstance(self._obs, np.ndarray) else None
        is_rgb = seen is not None and seen.shape[2:] == (3,) and self._settings.view == "screen"
        return enlarged(as_picture(self._obs if is_rgb else self.view.frame(self._obs)))

    def _time_step(self, obs: Any, reward: float, terminated: bool, truncated: bool) -> TimeStep:
        frame, name = self.view.frame(obs), self._settings.name
        if frame.shape != self.view.shape:
            raise TaskError(
                f"{name} gave an observation that does not fit its observation_space, "
                f"{self.env.observation_space}."
            )
        if not abs(reward) <= _LARGEST_REWARD:
            raise TaskError(f"{name} gave the reward {reward}, which is not finite in 32 bits.")
        if not np.isfinite(frame).all():
            raise TaskError(f"{name} gave an observation that is not finite.")
        return TimeStep(frame, reward, terminated, truncated, lives=0)


def _blamed(name: str) -> AbstractContextManager[None]:
    return plugins.blamed(f"The task {name}", TaskError)


def has_time_limit(env: gymnasium.Env[Any, Any]) -> bool:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            return True
        env = env.env
    return False


def make_gym_env(name: str, kwargs: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    with _blamed(name):
        return _make_gym_env(name, kwargs)


def _make_gym_env(name: str, kwargs: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    module, _, task = name.rpartition(":")
    if module:
        plugins.load(module, "env.id")
    if task not in gymnasium.registry:
        _register_plugins(task)
    if module and task not in gymnasium.registry and task.isidentifier():
        maker = plugins.load(name, "env.id")  # a class or a function, not registered
        plugins.check_arguments(maker, "env", **kwargs)
        env = maker(**kwargs)
        if not isinstance(env, gymnasium.Env):
            raise UsageError(f"env.id={name} must give a gymnasium.Env.")
        return env
    try:
        return gymnasium.make(task, disable_env_checker=True, **kwargs)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        reason = str(error).partition(" was raised from the environment creator")[0]
        hint = ""
        if isinstance(error, gymnasium.error.UnregisteredEnv) and not module:
            hint = " Install its package, or if a module of yours registers it, write module:Id."
        raise UsageError(f"Cannot make env.id={name}: {reason.rstrip('.?')}.{hint}") from None
    except (LookupError, ValueError, AssertionError) as error:
        if not kwargs:
            raise
        raise UsageError(f"env.id={name} refuses env.kwargs={kwargs}: {error!r}.") from None


def _register_plugins(task: str) -> None:
    """Packages such as MinAtar announce their tasks in a way that Gymnasium no longer reads."""
    for plugin in importlib.metadata.entry_points(group="gymnasium.envs"):
        register = plugin.load() if task.startswith(f"{plugin.name}/") else None
        if callable(register):
            register()

"""Making the Gymnasium environment that `env.id`, `env.kwargs` and `env.wrappers` describe."""

import ast
import importlib.metadata
import re
from contextlib import AbstractContextManager, suppress
from typing import Any

import gymnasium

from ddqn_cli import plugins
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.errors import TaskError, UsageError

GymnasiumEnv = gymnasium.Env[Any, Any]


def blamed_on_task(name: str) -> AbstractContextManager[None]:
    return plugins.blamed(f"The task {name}", TaskError)


def make_gym_env(settings: EnvSettings, **more: Any) -> GymnasiumEnv:
    """`more` are further arguments of the task."""
    with blamed_on_task(settings.name):
        try:
            env = _make(settings.name, _with_tuples(settings.kwargs) | more)
        except (TypeError, LookupError, ValueError, AssertionError) as error:
            if not settings.kwargs:
                raise
            reason = str(error).partition(" was raised from the environment creator")[0]
            hint = " Write a tuple as (3, 4), not [3, 4]." if "[" in str(settings.kwargs) else ""
            raise UsageError(
                f"env.id={settings.name} refuses its env.kwargs with a {type(error).__name__}: "
                f"{reason.rstrip('.')}.{hint}"
            ) from None
    return wrapped(env, settings)


def wrapped(env: GymnasiumEnv, settings: EnvSettings) -> GymnasiumEnv:
    with blamed_on_task(settings.name):
        for wrapper in settings.wrappers:
            wrap, kwargs = plugins.load(wrapper.path, "env.wrappers"), _with_tuples(wrapper.kwargs)
            plugins.check_arguments(wrap, "env.wrappers", env, **kwargs)
            env = _checked(wrap(env, **kwargs), f"env.wrappers: {wrapper.path}")
    return env


def _make(name: str, kwargs: dict[str, Any]) -> GymnasiumEnv:
    module, _, task = name.rpartition(":")
    if module:
        plugins.load(module, "env.id")
    if task not in gymnasium.registry:
        _register_plugins(task)
    if module and task not in gymnasium.registry and task.isidentifier():
        maker = plugins.load(name, "env.id")  # a class or a function, not registered
        plugins.check_arguments(maker, "env", **kwargs)
        return _checked(maker(**kwargs), f"env.id={name}")
    try:
        return gymnasium.make(task, disable_env_checker=True, **kwargs)
    except (gymnasium.error.Error, ImportError) as error:
        hint = ""
        if isinstance(error, gymnasium.error.UnregisteredEnv) and not module:
            hint = " If a package or a module of yours registers it, write module:Id."
        raise UsageError(f"Cannot make env.id={name}: {str(error).rstrip('.?')}.{hint}") from None


def _checked(env: object, source: str) -> GymnasiumEnv:
    if not isinstance(env, gymnasium.Env):
        raise UsageError(
            f"{source} must give a gymnasium.Env. A task for the old Gym must subclass that in "
            "place of gym.Env, and use gymnasium.spaces."
        )
    return env


def _with_tuples(value: Any) -> Any:
    """YAML has no tuples, and reads `(3, 4)` as text."""
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_tuples(item) for item in value]
    if isinstance(value, str) and re.fullmatch(r"\(.*,.*\)", value):
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(value)
    return value


def _register_plugins(task: str) -> None:
    """Packages such as MinAtar announce their tasks in a way that Gymnasium no longer reads."""
    for plugin in importlib.metadata.entry_points(group="gymnasium.envs"):
        register = plugin.load() if task.startswith(f"{plugin.name}/") else None
        if callable(register):
            register()


def reward_threshold(settings: EnvSettings) -> float | None:
    """The score that solves a task which has been made, if it is played as it was registered."""
    spec = gymnasium.registry.get(settings.name.rpartition(":")[2])
    if spec is None or spec.reward_threshold is None:
        return None
    is_cut = 0 < settings.max_episode_frames < (spec.max_episode_steps or 0)
    changes = (settings.kwargs, settings.wrappers, settings.sticky_prob, settings.frame_skip > 1)
    return None if is_cut or any(changes) else float(spec.reward_threshold)

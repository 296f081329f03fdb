"""Making the Gymnasium environment that `env.id`, `env.kwargs` and `env.wrappers` describe."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium

from ddqn_cli import plugins
from ddqn_cli.config.arguments import find_task, kinds_of_task
from ddqn_cli.config.secrets import scrubbed, variables_in
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.logged import AsLogged, LogTask
from ddqn_cli.envs.two_player import Game, is_pettingzoo
from ddqn_cli.errors import TaskError, UsageError, require_extra

GymnasiumEnv = gymnasium.Env[Any, Any]
_OF_MAKE = ("max_episode_steps", "disable_env_checker")  # `gymnasium.make` keeps these
_OF_PETTINGZOO = ("classic/", "atari/", "butterfly/", "sisl/")


@contextmanager
def blamed_on_task(name: str) -> Iterator[None]:
    try:
        with plugins.blamed(f"The task {name}", TaskError):
            yield
    except TaskError as error:
        error.args = (scrubbed(str(error)),)
        raise


def make_gym_env(settings: EnvSettings, **more: Any) -> GymnasiumEnv:
    """`more` are further arguments of the task."""
    name = settings.name
    if settings.is_log:
        return LogTask(str(settings.spaces))
    try:
        with blamed_on_task(name + plugins.given_names("env", settings.kwargs)):
            kinds = kinds_of_task(name) if variables_in(settings.kwargs) else {}
            env = _make(name, plugins.arguments_for(kinds, "env", settings.kwargs) | more)
            env = Game(env, settings) if is_pettingzoo(env) else env
            _check_kind(env, f"env.id={name}")
    except TaskError as error:
        cause = str(error.__cause__)
        for key, value in settings.kwargs.items():
            if isinstance(value, str) and repr(value) in cause:
                raise UsageError(f"{error}\nThat names the value of env.kwargs.{key}.") from error
        raise
    env = wrapped(env, settings)
    return AsLogged(env, settings.spaces) if settings.spaces else env


def wrapped(env: GymnasiumEnv, settings: EnvSettings) -> GymnasiumEnv:
    with blamed_on_task(settings.name):
        for wrapper in settings.wrappers:
            wrap = plugins.load(wrapper.path, "env.wrappers")
            env = plugins.bound(wrap, "env.wrappers", [env], wrapper.kwargs)(env)
            _check_kind(env, f"env.wrappers: {wrapper.path}")
    for name in ("observation_space", "action_space"):
        if _is_of_old_gym(type(getattr(env, name, None))):
            raise UsageError(
                f"{settings.name} takes its {name} from the old Gym. Use gymnasium.spaces in place "
                "of gym.spaces."
            )
    return env


def reset_options(settings: EnvSettings) -> dict[str, Any] | None:
    """What `reset(options=...)` is given. Each call makes a new one, which the task may change."""
    return plugins.looked_up(settings.options, "env.options") or None


def _make(name: str, kwargs: dict[str, Any]) -> Any:
    maker, spec = find_task(name)
    if _is_of_old_gym(maker) and spec:
        raise _old_class(f"env.id={name}")
    if maker and not spec:
        plugins.check_arguments(maker, "env", **kwargs)
        return maker(**kwargs)
    if spec:
        own = {key: value for key, value in kwargs.items() if key not in _OF_MAKE}
        plugins.check_arguments(maker, "env", **spec.kwargs | own)
    module, _, task = name.rpartition(":")
    registered_games = getattr(sys.modules.get("pettingzoo"), "aec_registry", ())
    if not spec and (task.startswith(_OF_PETTINGZOO) or task in registered_games):
        return _make_game(task, kwargs)
    try:
        return gymnasium.make(task, **{"disable_env_checker": True} | kwargs)
    except TypeError as error:
        if "was raised from the environment creator" in str(error) and error.__context__:
            raise error.__context__ from None  # the task's own, without a list of all arguments
        raise
    except (gymnasium.error.Error, ImportError) as error:
        if not spec and task in _old_registry():
            raise UsageError(
                f"env.id={name} is registered with the old Gym. Port it to gymnasium.Env, and "
                "register it with gymnasium.register."
            ) from None
        hint = ""
        if isinstance(error, gymnasium.error.UnregisteredEnv) and not module:
            hint = " If a package or a module of yours registers it, write module:Id."
            hint += " A PettingZoo game is named as in classic/connect_four-v3." * ("_v" in task)
        reason = scrubbed(str(error)).rstrip(".?")
        raise UsageError(f"Cannot make env.id={name}: {reason}.{hint}") from None


def _make_game(name: str, kwargs: dict[str, Any]) -> Any:
    require_extra("games", f"env.id={name}")
    import pettingzoo
    from pettingzoo.env_registry.exceptions import PettingZooRegistryError

    try:
        return pettingzoo.make("aec", name, **kwargs)
    except PettingZooRegistryError as error:
        raise UsageError(f"Cannot make env.id={name}: {error}") from None


def _check_kind(env: object, source: str) -> None:
    if not isinstance(env, gymnasium.Env):
        raise _old_class(source)


def _old_class(source: str) -> UsageError:
    return UsageError(
        f"{source} must give a gymnasium.Env. A task for the old Gym must subclass that in "
        "place of gym.Env, and use gymnasium.spaces."
    )


def _is_of_old_gym(kind: object) -> bool:
    packages = {base.__module__.partition(".")[0] for base in getattr(kind, "__mro__", ())}
    return "gym" in packages and "gymnasium" not in packages


def _old_registry() -> Any:
    """Empty unless the task's module has imported the old Gym."""
    registry = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
    return getattr(registry, "env_specs", registry)  # before Gym 0.24


def reward_threshold(settings: EnvSettings) -> float | None:
    """The score that solves a task which has been made, if it is played as it was registered."""
    spec = gymnasium.registry.get(settings.name.rpartition(":")[2])
    if spec is None or spec.reward_threshold is None:
        return None
    is_cut = 0 < settings.max_episode_frames < (spec.max_episode_steps or 0)
    changes = (settings.kwargs, settings.options, settings.wrappers, settings.sticky_prob)
    is_changed = is_cut or any(changes) or settings.frame_skip > 1
    return None if is_changed else float(spec.reward_threshold)

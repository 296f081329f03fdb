"""A first look at a Gymnasium task: what its `auto` settings depend on, and whether it can work."""

from typing import Any, NamedTuple

import gymnasium

from ddqn_cli.config.settings import EnvSettings, ViewKind
from ddqn_cli.envs.actions import Actions
from ddqn_cli.envs.gym import as_reward, offered_mask
from ddqn_cli.envs.registry import GymnasiumEnv, blamed_on_task, make_gym_env
from ddqn_cli.envs.spaces import Space, kind_of, main_layout, without_mask
from ddqn_cli.errors import DdqnError, TaskError, UsageError


class Traits(NamedTuple):
    view: ViewKind
    aspect: float  # a picture's height over its width
    is_stacked: bool  # the picture is several frames already
    is_masked: bool
    has_time_limit: bool = False
    single_instance: bool = False


def traits_of_space(space: Space, is_masked: bool) -> Traits:
    space = without_mask(space) if is_masked else space
    frames, height, width, _ = main_layout(space) or (1, 1, 1, 1)
    return Traits(kind_of(space), height / width, frames > 1, is_masked)


def traits_of_task(settings: EnvSettings, tries_two: bool) -> Traits:
    """It plays one step. Unless a second instance is tried, the task may allow only one."""
    env = make_gym_env(settings)
    with blamed_on_task(settings.name):
        try:
            traits = traits_of_space(env.observation_space, _first_step(env, settings))
            single = settings.single_instance and not (tries_two and _opens_twice(settings))
        finally:
            env.close()
    return traits._replace(has_time_limit=_has_time_limit(env), single_instance=single)


def _first_step(env: GymnasiumEnv, settings: EnvSettings) -> bool:
    """Returns whether the task has a mask that is to be used."""
    actions = Actions(env.action_space)
    obs, info = _reset(env, settings.name)
    mask = offered_mask(env, obs, info) if settings.action_mask else None
    try:
        action = actions[int(actions.legal(mask).argmax())]
        obs, reward, _, _, info = env.step(action)
        as_reward(reward, settings.name)
    except TaskError as error:
        raise UsageError(str(error)) from None
    except ValueError as error:
        if "(expected 5, got 4)" in str(error):
            raise _old_interface(settings.name, "its step returns four values") from None
        raise
    return settings.action_mask and not (mask is None and offered_mask(env, obs, info) is None)


def _reset(env: GymnasiumEnv, name: str) -> tuple[Any, Any]:
    try:
        first = env.reset(seed=0)
    except TypeError as error:
        for argument in ("seed", "options"):
            if f"unexpected keyword argument '{argument}'" in str(error):
                raise _old_interface(name, f"its reset takes no {argument}") from None
        raise
    if not (isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], dict | None)):
        raise _old_interface(name, "its reset returns no info")
    return first


def _old_interface(name: str, sign: str) -> UsageError:
    return UsageError(
        f"{name} has the old Gym interface: {sign}. Make reset(self, *, seed=None, options=None) "
        "return (obs, info), and step return (obs, reward, terminated, truncated, info)."
    )


def _opens_twice(settings: EnvSettings) -> bool:
    """While another instance is open. Some simulators start only in their first reset."""
    try:
        with blamed_on_task(settings.name), make_gym_env(settings) as second:
            second.reset(seed=0)
    except DdqnError:
        return False
    return True


def _has_time_limit(env: GymnasiumEnv) -> bool:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            return True
        env = env.env
    return False

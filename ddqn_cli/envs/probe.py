"""A first look at a Gymnasium task: what its `auto` settings depend on, and whether it can work."""

import copy
import inspect
import re
from collections.abc import Mapping
from contextlib import closing
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from ddqn_cli.config.settings import EnvSettings, ViewKind
from ddqn_cli.envs.actions import Actions
from ddqn_cli.envs.gym import as_reward, offered_mask
from ddqn_cli.envs.instance import Instance, layers
from ddqn_cli.envs.registry import GymnasiumEnv, blamed_on_task
from ddqn_cli.envs.rewards import Rewards, rewards_of
from ddqn_cli.envs.self_play import Survey, survey
from ddqn_cli.envs.spaces import (
    Space,
    arrays_in,
    entry_at,
    kind_of,
    main_layout,
    spatial_among,
    without_mask,
)
from ddqn_cli.envs.two_player import Game
from ddqn_cli.errors import DdqnError, TaskError, UsageError

_LIKE_A_MASK = re.compile("mask|legal|valid_?(action|move)|avail.*action", re.I)
_CATEGORIES = 16


class Traits(NamedTuple):
    view: ViewKind
    aspect: float  # a picture's height over its width
    is_stacked: bool  # the picture is several frames already
    mask_key: str
    is_masked: bool
    possible_mask: str | None = None  # an entry with a flag for each action, under another name
    has_time_limit: bool = False
    single_instance: bool = False
    has_categories: bool = False  # a grid's numbers seem to be names
    combinations: int = 0  # of its actions, if they are several choices at once
    is_binned: bool = False
    rewards: Rewards = Rewards()
    game: Survey | None = None  # if two players take turns


def traits_of_spaces(space: Space, actions: Space, settings: EnvSettings) -> Traits:
    key = _mask_key(settings, space.spaces if isinstance(space, spaces.Dict) else {}, {})
    return _traits(space, Actions.of(actions, settings), key, settings.action_mask)


def _traits(space: Space, actions: Actions, mask_key: str, is_masked: bool) -> Traits:
    space = without_mask(space, mask_key) if is_masked else space
    frames, height, width, _ = main_layout(space) or (1, 1, 1, 1)
    traits = Traits(kind_of(space), height / width, frames > 1, mask_key, is_masked)
    return traits._replace(combinations=actions.combinations, is_binned=actions.is_binned)


def traits_of_task(settings: EnvSettings, tries_two: bool, plays: bool) -> Traits:
    """It takes one step, or if it `plays`, a few short episodes.

    Unless a second instance is tried, the task may allow only one.
    """
    if settings.is_log:
        task = Instance(settings).env
        return traits_of_spaces(task.observation_space, task.action_space, settings)
    with blamed_on_task(settings.name):
        with closing(Instance(settings)) as first:
            traits = _first_step(first, settings)
            if plays:
                mask_key = traits.mask_key if traits.is_masked else None
                traits = traits._replace(rewards=rewards_of(first, settings, mask_key))
            single = settings.single_instance and not (tries_two and _opens(settings))
        if single and tries_two:  # a task that cannot open again either has a fault of its own
            _open_and_reset(settings)
        if isinstance(first.env.unwrapped, Game):
            found = {"mask_key": traits.mask_key, "action_mask": traits.is_masked}
            traits = traits._replace(game=survey(settings.model_copy(update=found)))
    limited = any(isinstance(x, gymnasium.wrappers.TimeLimit) for x in layers(first.env))
    return traits._replace(has_time_limit=limited, single_instance=single)


def _first_step(instance: Instance, settings: EnvSettings) -> Traits:
    env, actions = instance.env, Actions.of(instance.env.action_space, settings)
    obs, info = _reset(instance, settings)
    first_obs = copy.deepcopy(obs)
    entries, told = (x if isinstance(x, Mapping) else {} for x in (obs, info))
    key = _mask_key(settings, entries, told)
    mask = offered_mask(env, obs, info, key) if settings.action_mask else None
    flags = (name for name, x in {**told, **entries}.items() if _fits(name, x, actions))
    possible_mask = next(flags, None)
    try:
        obs, reward, _, _, info = _step(env, actions[actions.first(mask)], settings)
        as_reward(reward, settings.name)
    except TaskError as error:
        raise UsageError(str(error)) from None
    is_offered = mask is not None or offered_mask(env, obs, info, key) is not None
    traits = _traits(env.observation_space, actions, key, settings.action_mask and is_offered)
    has_categories = traits.view == "grid" and _has_categories(env.observation_space, first_obs)
    return traits._replace(possible_mask=possible_mask, has_categories=has_categories)


def _has_categories(space: Space, obs: Any) -> bool:
    """Whole numbers that may exceed 1, and are all small, are more likely names than sizes."""
    ((path, grid),) = spatial_among(arrays_in(space), "grid").items()
    if not isinstance(grid, spaces.Box) or grid.dtype.kind not in "iu" or grid.high.max() < 2:
        return False
    return bool(np.abs(entry_at(obs, path)).max() < _CATEGORIES)


def _mask_key(settings: EnvSettings, entries: Mapping[str, Any], info: Mapping[str, Any]) -> str:
    """Tianshou's tasks keep a mask beside `obs`. Elsewhere, `mask` may mean something else."""
    if settings.mask_key != "auto":
        return settings.mask_key
    names = ["action_mask", "action_masks", *["mask"] * ("obs" in entries)]
    return next((name for name in names if name in entries or name in info), names[0])


def _fits(name: object, value: Any, actions: Actions) -> bool:
    is_list = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
    return bool(_LIKE_A_MASK.search(str(name))) and is_list and len(value) == len(actions.names)


def _reset(instance: Instance, settings: EnvSettings) -> tuple[Any, Any]:
    for layer in layers(instance.env):
        taken = inspect.signature(layer.reset).parameters
        if "seed" not in taken and not any(x.kind is x.VAR_KEYWORD for x in taken.values()):
            raise _old_interface(settings.name, "its reset takes no seed")
    first = instance.reset(0)
    if not (isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], dict | None)):
        raise _old_interface(settings.name, "its reset returns no info")
    return first


def _step(env: GymnasiumEnv, action: Any, settings: EnvSettings) -> tuple[Any, ...]:
    """The task's own result is looked at, since a wrapper would fail on four values."""
    *_, task = layers(env)
    own_step = task.step

    def checked_step(action: Any) -> Any:
        if len(result := own_step(action)) != 5:
            raise _old_interface(settings.name, f"its step returns {len(result)} values")
        return result

    task.step = checked_step  # type: ignore[method-assign]
    return env.step(action)


def _old_interface(name: str, sign: str) -> UsageError:
    return UsageError(
        f"{name} has the old Gym interface: {sign}. Make reset(self, *, seed=None, options=None) "
        "return (obs, info), and step return (obs, reward, terminated, truncated, info)."
    )


def _opens(settings: EnvSettings) -> bool:
    try:
        _open_and_reset(settings)
    except DdqnError:
        return False
    return True


def _open_and_reset(settings: EnvSettings) -> None:
    """Some simulators start only in their first reset."""
    with blamed_on_task(settings.name), closing(Instance(settings)) as instance:
        instance.reset(0)

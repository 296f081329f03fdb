"""A finite action space as a numbered list, and a task's mask as a flag for each number."""

import copy
import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from ddqn_cli.envs.spaces import Space
from ddqn_cli.errors import TaskError, UsageError
from ddqn_cli.types import Array

_MOST_COMBINATIONS = 4096
_DISCRETIZE = "'env.wrappers=[{path:gymnasium.wrappers:DiscretizeAction,kwargs:{bins:5}}]'"


class Actions:
    """Several choices at once give every combination, with the last choice changing fastest."""

    def __init__(self, space: Space) -> None:
        self._sizes = _sizes_of(space)  # of each single choice
        count = math.prod(self._sizes)
        if not isinstance(space, spaces.Discrete) and count > _MOST_COMBINATIONS:
            raise UsageError(
                f"{space} combines to {count:,} actions; the limit is {_MOST_COMBINATIONS:,}. "
                "Offer fewer through an ActionWrapper, and name that in env.wrappers."
            )
        self._all = _enumerated(space)
        self.names = tuple(map(str, self._all))
        self._legal_by_bytes = functools.lru_cache(1024)(self._read_bytes)  # masks often recur

    def __getitem__(self, number: int) -> Any:
        """The action as the task takes it. It is a copy, since a task may change it."""
        action = self._all[number]
        return action if isinstance(action, int) else copy.deepcopy(action)

    def number_of(self, action: Any) -> int | None:
        return self._numbers.get(_key(action))

    @functools.cached_property
    def _numbers(self) -> dict[Any, int]:
        return {_key(action): number for number, action in enumerate(self._all)}

    def legal(self, mask: Any) -> Array:
        """A flag for each action, from one for each action or for each option of each choice.

        Without a mask all are legal, and so they are where none is, as after an episode's end.
        """
        if isinstance(mask, np.ndarray) and mask.dtype != object:
            return self._legal_by_bytes(mask.tobytes(), mask.dtype)
        return self._read(mask)

    def _read_bytes(self, data: bytes, dtype: np.dtype[Any]) -> Array:
        return self._read(np.frombuffer(data, dtype))

    def _read(self, mask: Any) -> Array:
        count = len(self.names)
        if mask is None:
            return np.ones(count, bool)
        flags, sizes = _flags(mask), self._sizes
        if len(sizes) > 1 and len(flags) == sum(sizes):
            each_choice = np.split(flags, np.cumsum(sizes)[:-1])
            flags = np.all(np.meshgrid(*each_choice, indexing="ij"), axis=0).ravel()
        if len(flags) != count:
            raise TaskError(
                f"The action mask has {len(flags)} entries, and there are {count} actions. Give a "
                "flag for each, or ignore the mask with env.action_mask=false."
            )
        return flags if flags.any() else np.ones(count, bool)


def _key(action: Any) -> Any:
    """The same for an action in lists, tuples or arrays."""
    if isinstance(action, Mapping):
        return frozenset((name, _key(part)) for name, part in action.items())
    action = action.tolist() if hasattr(action, "tolist") else action
    return tuple(map(_key, action)) if isinstance(action, list | tuple) else action


def mask_in(key: str, obs: Any, info: Any = None) -> Any:
    """The mask that comes with an observation under that name, or None."""
    holders = (each for each in (info, obs) if isinstance(each, Mapping) and key in each)
    return next((holder[key] for holder in holders), None)


def _flags(mask: Any) -> Array:
    if isinstance(mask, Mapping):
        mask = list(mask.values())
    if isinstance(mask, list | tuple) and any(
        isinstance(x, list | tuple | np.ndarray) for x in mask
    ):
        return np.concatenate([_flags(each) for each in mask])
    given = np.ravel(mask)
    flags = given == 1
    if given.dtype != bool and not (flags | (given == 0)).all():
        raise TaskError(
            f"The action mask {given.tolist()} is not made of 0 and 1. Give 1 or True for a legal "
            "action and 0 or False for another, or ignore the mask with env.action_mask=false."
        )
    return flags


def _sizes_of(space: Space) -> list[int]:
    match space:
        case spaces.Discrete():
            return [int(space.n)]
        case spaces.MultiDiscrete():
            return space.nvec.ravel().tolist()
        case spaces.MultiBinary():
            return [2] * math.prod(space.shape)
        case spaces.Box() if np.dtype(space.dtype).kind in "biu":
            bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
            return [high - low + 1 for low, high in bounds]
        case spaces.Tuple():
            return [size for each in space.spaces for size in _sizes_of(each)]
        case spaces.Dict():
            return [size for each in space.values() for size in _sizes_of(each)]
        case spaces.OneOf():
            return [sum(math.prod(_sizes_of(each)) for each in space.spaces)]
        case spaces.Box():
            raise UsageError(
                f"The task has continuous actions, {space}, and a DQN chooses from a fixed list. "
                f"To divide their range, add {_DISCRETIZE}"
            )
    raise UsageError(
        f"The task has the actions {space}, and a DQN chooses from a fixed list. Offer one through "
        "an ActionWrapper, and name that in env.wrappers."
    )


def _enumerated(space: Any) -> list[Any]:
    match space:
        case spaces.Discrete():
            return list(range(space.start, space.start + space.n))
        case spaces.Tuple():
            return list(itertools.product(*map(_enumerated, space.spaces)))
        case spaces.Dict():
            combinations = itertools.product(*map(_enumerated, space.values()))
            return [dict(zip(space.keys(), each, strict=True)) for each in combinations]
        case spaces.OneOf():
            options = enumerate(map(_enumerated, space.spaces))
            return [(index, action) for index, actions in options for action in actions]
    first = space.low if isinstance(space, spaces.Box) else getattr(space, "start", 0)
    choices = np.ndindex(*_sizes_of(space))
    return [np.array(np.reshape(each, space.shape) + first, space.dtype) for each in choices]

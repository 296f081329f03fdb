"""A task's actions as numbers, and its mask as a flag for each number.

An action space is taken as a row of single choices. A continuous range is a choice among bins.
"""

import copy
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.category import Category
from ddqn_cli.errors import TaskError, UsageError
from ddqn_cli.types import Action, Array

Space = spaces.Space[Any]
_MOST_OPTIONS = 4096
_WIDEST = 1e30  # many spaces declare the largest float as their bound


class Actions:
    """Up to `most` combinations are numbered, with the last choice changing fastest.

    Beyond that, the options of all choices are numbered in turn, and an action is a list of them.
    """

    def __init__(self, space: Space, bins: int = 5, most: int = _MOST_OPTIONS) -> None:
        self._space, self.options = space, _options_of(space, bins)  # those of each choice
        self._bins, self._sizes = bins, (sizes := [len(options) for options in self.options])
        if len(sizes) > 1 or not isinstance(space, spaces.Discrete):
            _check_count(space, sum(sizes))
        self.combinations = math.prod(sizes) if len(sizes) > 1 else 0
        self.choices = tuple(sizes) if self.combinations > most else ()
        if self.choices:
            self._all = [option for options in self.options for option in options]
            self.names = tuple(f"{i}:{x}" for i, each in enumerate(self.options) for x in each)
        else:
            self._all = _combinations(space, self.options)
            self.names = tuple(map(str, self._all))
        self._legal_by_bytes = functools.lru_cache(1024)(self._read_bytes)  # masks often recur

    @classmethod
    def of(cls, space: Space, env: EnvSettings) -> Self:
        return cls(space, env.action_bins, env.most_combinations)

    @property
    def is_binned(self) -> bool:
        return any(isinstance(options[0], float) for options in self.options)

    def __getitem__(self, number: Any) -> Any:
        """The action as the task takes it. It is a copy, since a task may change it."""
        if self.choices:
            return _assembled(self._space, (copy.copy(self._all[each]) for each in number))
        action = self._all[number]
        return action if isinstance(action, int) else copy.deepcopy(action)

    def number_of(self, action: Any) -> Action | None:
        """A continuous value counts as its nearest bin."""
        try:
            given = zip(self.options, _taken_apart(self._space, action), strict=True)
            places = [_place(options, value) for options, value in given]
        except (LookupError, TypeError, ValueError):
            return None
        if self.choices:
            return (np.cumsum(self._sizes) - self._sizes + places).tolist()
        return int(np.ravel_multi_index(places, self._sizes))

    def first(self, mask: Any) -> Action:
        """The legal action with the lowest numbers."""
        legal = self.legal(mask)
        if not self.choices:
            return int(legal.argmax())
        starts = np.cumsum(self._sizes) - self._sizes
        return [int(start + legal[start:].argmax()) for start in starts]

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
        flags, sizes = _flags_for(self._space, mask, self._bins), self._sizes
        if len(sizes) > 1 and len(flags) == sum(sizes):
            each_choice = np.split(flags, np.cumsum(sizes)[:-1])
            if self.choices:
                return np.concatenate([each | ~each.any() for each in each_choice])
            flags = np.all(np.meshgrid(*each_choice, indexing="ij"), axis=0).ravel()
        if len(flags) != count:
            kind = "options in all choices" if self.choices else "actions"
            raise TaskError(
                f"The action mask has {len(flags)} entries, and there are {count} {kind}. Give a "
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


def _flags_for(space: Any, mask: Any, bins: int) -> Array:
    """A mask may have an entry for each of the space's. Where it has none, all is legal."""
    if mask is None:
        return np.ones(sum(map(len, _options_of(space, bins))), bool)
    entries = getattr(space, "spaces", ())
    if isinstance(space, spaces.Tuple):
        entries = dict(enumerate(entries))
        if isinstance(mask, list | tuple) and any(each is None for each in mask):
            mask = dict(enumerate(mask))
    if not (isinstance(mask, Mapping) and isinstance(entries, Mapping)):
        return _flags(mask)
    if unknown := mask.keys() - entries.keys():
        raise TaskError(
            f"The action mask has the entry {unknown.pop()!r}, and the actions have "
            f"{', '.join(map(repr, entries))}. Give the mask the same keys."
        )
    return np.concatenate([_flags_for(x, mask.get(key), bins) for key, x in entries.items()])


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


def _options_of(space: Space, bins: int) -> list[Sequence[Any]]:
    match space:
        case Category():
            return [space.values]
        case spaces.Discrete():
            return [range(space.start, space.start + space.n)]
        case spaces.MultiDiscrete():
            firsts, sizes = space.start.ravel().tolist(), space.nvec.ravel().tolist()
            return [range(first, first + size) for first, size in zip(firsts, sizes, strict=True)]
        case spaces.MultiBinary():
            return [range(2)] * math.prod(space.shape)
        case spaces.Box():
            bounds = list(zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True))
            if not space.is_bounded() or max(high - low for low, high in bounds) > _WIDEST:
                raise UsageError(
                    f"The actions {space} have no bounds to place bins between. Declare the range "
                    "that is worth trying, in the task or through an ActionWrapper in env.wrappers."
                )
            if np.dtype(space.dtype).kind == "f":
                return [np.unique(np.linspace(*each, bins)).tolist() for each in bounds]
            return [range(low, high + 1) for low, high in bounds]
        case spaces.Tuple() | spaces.Dict():
            return [options for each in _entries(space) for options in _options_of(each, bins)]
        case spaces.OneOf():
            each = [_options_of(entry, bins) for entry in space.spaces]
            _check_count(space, sum(math.prod(map(len, options)) for options in each))
            listed = enumerate(map(_combinations, space.spaces, each))
            return [[(index, action) for index, actions in listed for action in actions]]
    raise UsageError(
        f"The task has the actions {space}, and a DQN chooses from fixed lists. Offer those "
        "through an ActionWrapper, and name that in env.wrappers."
    )


def _check_count(space: Space, count: int) -> None:
    if count > _MOST_OPTIONS:
        raise UsageError(
            f"{space} has {count:,} options; the limit is {_MOST_OPTIONS:,}. "
            "Offer fewer through an ActionWrapper, and name that in env.wrappers."
        )


def _entries(space: Any) -> list[Space]:
    return list(space.values() if isinstance(space, spaces.Dict) else space.spaces)


def _combinations(space: Space, options: list[Sequence[Any]]) -> list[Any]:
    return [_assembled(space, iter(each)) for each in itertools.product(*options)]


def _assembled(space: Any, values: Iterator[Any]) -> Any:
    """The action whose single choices have the next of `values`."""
    match space:
        case spaces.Discrete() | spaces.OneOf():
            return next(values)
        case spaces.Tuple():
            return tuple(_assembled(each, values) for each in space.spaces)
        case spaces.Dict():
            return {key: _assembled(each, values) for key, each in space.items()}
    return np.fromiter(values, space.dtype, math.prod(space.shape)).reshape(space.shape)


def _taken_apart(space: Any, action: Any) -> list[Any]:
    match space:
        case spaces.OneOf():
            return [action]
        case spaces.Tuple():
            pairs = zip(space.spaces, action, strict=True)
            return [value for pair in pairs for value in _taken_apart(*pair)]
        case spaces.Dict():
            return [x for key, each in space.items() for x in _taken_apart(each, action[key])]
    if np.shape(action) != space.shape:
        raise ValueError
    return np.ravel(action).tolist()


def _place(options: Sequence[Any], value: Any) -> int:
    if isinstance(options[0], float):
        return int(np.nanargmin(np.abs(np.subtract(options, value))))
    if isinstance(options, range):
        return options.index(value)
    return [_key(option) for option in options].index(_key(value))

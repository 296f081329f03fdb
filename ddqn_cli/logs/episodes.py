"""The rows of tables, sorted into episodes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ddqn_cli.config.settings import DataSettings
from ddqn_cli.config.units import format_bytes
from ddqn_cli.envs.category import Category
from ddqn_cli.envs.spaces import Space
from ddqn_cli.errors import UsageError
from ddqn_cli.hardware import free_memory
from ddqn_cli.logs.roles import Roles, action_space, declared_range, find_roles, observation_space
from ddqn_cli.logs.steps import Steps
from ddqn_cli.logs.table import MOST_WORDS, Table, Words
from ddqn_cli.types import Array

_MOST_ACTIONS, _MOST_LEVELS = 4096, 100
_BYTES_PER_CELL = 30  # at the peak of reading
_BLUR = 1e-3  # the share of a column's deviation that 32 bits may lose
_LARGEST = float(np.finfo(np.float32).max)


def read_tables(files: Sequence[Path], data: DataSettings) -> Steps:
    tables = [Table(file, data.reward) for file in files]
    roles = find_roles(tables[0], data)
    for table in tables[1:]:
        if list(map(set, find_roles(table, data))) != list(map(set, roles)):
            raise UsageError(f"{table.file} has other columns than {files[0]}. Name those to use.")
    columns = _Columns(tables, roles, data)
    terminated = np.concatenate([table.flags(roles.terminated) for table in tables])
    ended = terminated | np.concatenate([table.flags(roles.truncated) for table in tables])
    order, last = _in_episodes(tables, roles, data, ended)
    observations, obs, following = columns.observations(order)
    actions, options, action = columns.actions(order)
    reward, terminated = columns.rewards(order), terminated[order]

    if following is not None:  # where the next row is not what followed, the record has a gap
        last[:-1] |= (following[:-1] != obs[1:]).any(axis=1)
    lengths = np.diff(np.flatnonzero(np.r_[True, last]))
    playable = terminated | ~last
    if following is not None:
        after = np.flatnonzero(~playable) + 1
        obs = np.insert(obs, after, following[after - 1], axis=0)
        action, reward, terminated, playable = (
            np.insert(x, after, 0) for x in (action, reward, terminated, np.ones_like(last))
        )
    if not playable.any():
        raise UsageError(f"No row of {files[0]} is followed by another. Check data.episode.")
    return Steps(observations, actions, obs, options, action, reward, terminated, playable, lengths)


def _in_episodes(
    tables: Sequence[Table], roles: Roles, data: DataSettings, ended: Array
) -> tuple[Array, Array]:
    """The rows' order, in which episodes begin as they do in the files, and which ends one."""
    labels = np.concatenate([table.labels(roles.episode) for table in tables])
    _, firsts, episode = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(firsts[episode], kind="stable")
    last = ended[order] | np.r_[np.diff(episode[order]) != 0, True]
    file = np.repeat(np.arange(len(tables)), [len(table) for table in tables])[order]
    crosses = np.r_[np.diff(file) != 0, False] & ~last
    if crosses.any() and data.continued is None and not roles.next_observation:
        before, after = (tables[x].file for x in file[crosses.argmax() :][:2])
        raise UsageError(
            f"Does an episode of {before} go on in {after}? Add data.continued=true if so, or "
            "data.continued=false if each file has episodes of its own."
        )
    return order, last | (crosses & (data.continued is False))


class _Columns:
    """The values of all files. Each column is handed over once, so that its memory is free."""

    def __init__(self, tables: Sequence[Table], roles: Roles, data: DataSettings) -> None:
        self._tables, self._roles, self._data = tables, roles, data
        names = [*roles.observation, *roles.next_observation, *roles.action, data.reward]
        rows = sum(map(len, tables))
        if (needed := rows * (len(names) + 3) * _BYTES_PER_CELL) > (free := free_memory()):
            raise UsageError(
                f"Reading {rows:,} rows of {len(names)} columns needs {format_bytes(needed)} of "
                f"memory, but {format_bytes(free)} is free. Use fewer episodes."
            )
        pairs = zip(roles.observation, roles.next_observation, strict=False)
        categories = [*data.categories, *(b for a, b in pairs if a in data.categories)]
        self._values = [table.values(names, categories) for table in tables]

    def _take(self, *names: str) -> tuple[Array, list[str]]:
        """These columns end to end. If they are words, each is its place in the list of all."""
        pairs = zip(self._tables, self._values, strict=True)
        found = [(table, name, own.pop(name)) for table, own in pairs for name in names]
        found.sort(key=lambda each: names.index(each[1]))
        words = sorted(
            {x for *_, values in found if isinstance(values, Words) for x in values.words}
        )
        parts = []
        for table, name, values in found:
            if isinstance(values, Words):
                parts.append(np.searchsorted(words, values.words)[values.codes])
            elif words:
                table.refuse(name, values == values[0], f"is no word like {words[0]!r}.")
            elif (is_huge := np.abs(values) > _LARGEST).any():
                table.refuse(name, is_huge, "is too large for 32 bits.")
            else:
                parts.append(values)
        return np.concatenate(parts), words

    def observations(self, order: Array) -> tuple[Space, Array, Array | None]:
        """Their space, the observations [R, columns], and those that followed, if known."""
        roles, kinds, columns = self._roles, {}, []
        for at, name in enumerate(roles.observation):
            values, words = self._take(name, *roles.next_observation[at : at + 1])
            kinds[name] = Category(words) if words else self._kind_of(name, values)
            dtype = np.float64 if kinds[name].dtype == np.float64 else np.float32
            columns.append(values.astype(dtype).reshape(-1, len(order))[:, order])
        obs, *following = np.stack(columns, axis=-1)
        return observation_space(kinds), obs, following[0] if following else None

    def _kind_of(self, name: str, values: Array) -> Space:
        low, high = values.min(), values.max()
        kind = declared_range(name)
        if name in self._data.categories and not kind:
            kind = spaces.Discrete(int(min(high - low, MOST_WORDS)) + 1, start=int(low))
        if isinstance(kind, spaces.Discrete):
            if (values % 1).any() or low < kind.start or high >= kind.start + kind.n:
                raise UsageError(
                    f"{self._tables[0].file}, column {name}: as categories, its numbers must be "
                    f"whole, and from {kind.start} to {kind.start + kind.n - 1}."
                )
            return kind
        is_blurred = np.spacing(np.float32(max(-low, high))) > _BLUR * values.std() > 0
        return spaces.Box(-np.inf, np.inf, (), np.float64 if is_blurred else np.float32)

    def actions(self, order: Array) -> tuple[Space, list[tuple[Any, ...]], Array]:
        """Their space, the different ones, and each row's place among those."""
        kinds, codes = {}, []
        for name in self._roles.action:
            values, words = self._take(name)
            numbers, code = np.unique(values, return_inverse=True)
            is_whole = not (numbers % 1).any()
            if not is_whole and len(numbers) > _MOST_LEVELS:
                raise UsageError(
                    f"The action {name} has {len(numbers):,} different values, and a DQN chooses "
                    "among a few. Round them to the levels that matter."
                )
            kinds[name] = Category(words or (numbers.astype(int) if is_whole else numbers).tolist())
            codes.append(code)
        sizes = [len(kind.values) for kind in kinds.values()]
        if math.prod(sizes) > _MOST_ACTIONS:
            raise UsageError(
                f"The values of {', '.join(kinds)} combine to {math.prod(sizes):,} actions, and "
                f"the limit is {_MOST_ACTIONS:,}. Round them to a few levels."
            )
        taken, action = np.unique(np.ravel_multi_index(codes, sizes), return_inverse=True)
        each = zip(kinds.values(), np.unravel_index(taken, sizes), strict=True)
        options = zip(*([kind.values[x] for x in places] for kind, places in each), strict=True)
        return action_space(kinds), list(options), action.astype(np.int32)[order]

    def rewards(self, order: Array) -> Array:
        name = self._data.reward
        for table, own in zip(self._tables, self._values, strict=True):
            if isinstance(own[name], Words):
                table.refuse(name, np.ones(1, bool), "is not a number, which a reward must be.")
        return self._take(name)[0].astype(np.float32)[order]

"""Which columns are the observation, the action and so on, and the spaces that they make."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from ddqn_cli.config.settings import DataSettings
from ddqn_cli.envs.spaces import Space
from ddqn_cli.errors import UsageError
from ddqn_cli.logs.table import Table

_USUAL = {
    "observation": r"(observation|obs)([\W_\d].*)?",
    "next_observation": r"next_(observation|obs)([\W_\d].*)?",
    "action": r"action([.\[].*|_?\d+)?",
    "episode": r"episode(_id)?",
    "terminated": "terminated",
    "truncated": "truncated",
}
_AN_END = re.compile("(is_)?(dones?|terminals?|timeouts?|terminations?|truncations?)", re.I)
# As in observation.stock[2][0] or observation.weekday{0..6}
_NAME = re.compile(
    r"(?:observation(?:\.|$|(?=[\[{])))?(.*?)((?:\[\d+\])*)(?:\{(-?\d+)\.\.(-?\d+)\})?\Z", re.S
)


class Roles(NamedTuple):
    observation: Sequence[str]
    next_observation: Sequence[str]
    action: Sequence[str]
    episode: Sequence[str]
    terminated: Sequence[str]
    truncated: Sequence[str]


def find_roles(table: Table, data: DataSettings) -> Roles:
    """A key that is not set takes the columns with its own name. All else is asked for."""
    given = {key: getattr(data, key) for key in _USUAL if getattr(data, key) is not None}
    named = {data.reward, *(name for names in given.values() for name in names)}
    free = [name for name in table.names if name not in named]
    usual = {key: [x for x in free if re.fullmatch(rule, x)] for key, rule in _USUAL.items()}
    if "observation" in given:  # which of them follows which cannot be told
        follows = [f"next_{name}" for name in given["observation"]]
        usual["next_observation"] = follows if set(follows) <= set(free) else []
    roles = Roles(**usual | given)
    for key, names in {"reward": [data.reward], **roles._asdict()}.items():
        for name in names:
            table.require(name, f"data.{key}")
    spare = [name for name in free if not any(name in names for names in roles)]
    if problem := _open_question(roles, data, spare):
        raise UsageError(f"{table.file}: {problem}")
    return roles


def _open_question(roles: Roles, data: DataSettings, spare: Sequence[str]) -> str | None:
    among = f"Its other columns are: {', '.join(spare[:50]) or 'none'}."
    for key in ("observation", "action"):
        if not getattr(roles, key):
            return f"which columns are the {key}? Name them, as in 'data.{key}=[a,b]'. {among}"
    used = [*roles.observation, *roles.action, data.reward]
    if twice := [name for name in used if used.count(name) > 1]:
        return f"{twice[0]} is named twice among the observation, the action and the reward."
    if stray := [name for name in data.categories if name not in used[:-1]]:
        return f"data.categories names {stray[0]}, which is no observation or action."
    if len(roles.next_observation) not in (0, len(roles.observation)):
        return "data.next_observation needs a column for each of data.observation, in its order."
    ends = [name for name in spare if _AN_END.fullmatch(name)]
    if ends and data.terminated is None and data.truncated is None:
        return (
            f"what does {ends[0]} mean? Add data.terminated={ends[0]} if nothing can follow such a "
            f"row, or data.truncated={ends[0]} if the record only stops there."
        )
    has_ends = roles.episode or roles.terminated or roles.truncated or roles.next_observation
    if not has_ends and data.episode is None:
        return (
            "which rows belong together? Name the column that tells episodes apart in "
            f"data.episode, or add 'data.episode=[]' if all rows follow each other. {among}"
        )
    return None


def declared_range(name: str) -> Space | None:
    low, high = _parts(name)[2:]
    return None if low is None else spaces.Discrete(int(high) - int(low) + 1, start=int(low))


def _parts(name: str) -> tuple[str, ...]:
    """The entry, its indexes, and the ends of its range."""
    return next(_NAME.finditer(name)).groups()


def observation_space(columns: Mapping[str, Space]) -> Space:
    """An entry for each column, but one array for `x[0]`, `x[1]` and so on in their order."""
    groups: dict[str, list[str]] = {}
    for name in columns:
        groups.setdefault(_parts(name)[0], []).append(name)
    entries = {key: _joined(names, columns) for key, names in groups.items()}
    in_order = [name for names in groups.values() for name in names] == list(columns)
    if not in_order or None in entries.values():
        return spaces.Dict(list(columns.items()))
    if list(entries) == [str(index) for index in range(len(entries))]:
        return spaces.Tuple(entries.values())  # type: ignore[arg-type]
    return entries[""] if list(entries) == [""] else spaces.Dict(list(entries.items()))  # type: ignore[arg-type,return-value]


def _joined(names: Sequence[str], columns: Mapping[str, Space]) -> Space | None:
    indexes = [tuple(map(int, re.findall(r"\d+", _parts(name)[1]))) for name in names]
    each, shape = [columns[name] for name in names], tuple(at + 1 for at in indexes[-1])
    if math.prod(shape) != len(names) or indexes != list(np.ndindex(shape)):
        return None
    if not shape:
        return each[0]
    if all(isinstance(x, spaces.Box) for x in each):
        return spaces.Box(-np.inf, np.inf, shape, np.result_type(*(x.dtype for x in each)).type)
    if discrete := [x for x in each if type(x) is spaces.Discrete]:
        sizes, starts = np.array([(x.n, x.start) for x in discrete]).T
        if len(discrete) == len(each):
            return spaces.MultiDiscrete(sizes.reshape(shape), start=starts.reshape(shape))
    return None


def action_space(columns: Mapping[str, Space]) -> Space:
    """One column is the action itself. Several are a dict, or if they are numbered, a tuple."""
    if list(columns) == [f"action[{index}]" for index in range(len(columns))]:
        return spaces.Tuple(columns.values())
    if len(columns) == 1:
        return next(iter(columns.values()))
    return spaces.Dict([(name.removeprefix("action."), x) for name, x in columns.items()])

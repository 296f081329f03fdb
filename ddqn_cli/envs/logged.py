"""The task of a log: its spaces, kept with a run's settings, and no simulator behind them."""

import json
from collections.abc import Mapping
from typing import Any, NoReturn

import gymnasium
import numpy as np
from gymnasium import spaces

from ddqn_cli.envs.category import Category
from ddqn_cli.envs.saved_spaces import pack_space, unpack_space
from ddqn_cli.envs.spaces import Path, Space, arrays_in
from ddqn_cli.errors import UsageError
from ddqn_cli.types import Array

Sizes = dict[str, int]  # how many numbers each entry holds, by its dotted name


class LogTask(gymnasium.Env[Any, Any]):
    def __init__(self, saved: str) -> None:
        self.observation_space, self.action_space = spaces_from(saved)

    def reset(self, *, seed: int | None = None, options: Any = None) -> NoReturn:
        raise UsageError(
            "This run learned from a log, and has no simulator to play. Name one with env.id=ID."
        )

    def step(self, action: Any) -> NoReturn:
        self.reset()


def as_text(*both: Space) -> str:
    """JSON in which no setting's notation for a variable or a share can occur."""

    def plain(array: Array) -> Any:
        values = array.flat[0].item() if (array == array.flat[0]).all() else array.tolist()
        return {"full": [array.shape, values, array.dtype.name]}

    text = json.dumps([pack_space(space) for space in both], default=plain, separators=(",", ":"))
    return text.replace("$", r"\u0024").replace("%", r"\u0025")


def spaces_from(text: str) -> list[Space]:
    def array(found: dict[str, Any]) -> Any:
        return np.full(*found["full"]) if "full" in found else found

    return [unpack_space(each) for each in json.loads(text, object_hook=array)]


def sizes_of(space: Space) -> Sizes:
    return {dotted(path): int(np.prod(x.shape or ())) for path, x in arrays_in(space).items()}


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def flat(space: Space, value: Any) -> list[Any]:
    """The numbers or words of an observation or an action, entry after entry."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = dict.fromkeys(path[0] for path in arrays_in(space))
        return [each for key in keys for each in flat(space[key], value[key])]
    return np.ravel(value).tolist()


def nested(space: Space, entries: Mapping[Path, Any], path: Path = ()) -> Any:
    """An observation or an action, from its entries."""
    if isinstance(space, spaces.Dict):
        return {key: nested(each, entries, (*path, key)) for key, each in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nested(x, entries, (*path, key)) for key, x in enumerate(space.spaces))
    return entries.get(path)


def split(space: Space, rows: Array) -> dict[Path, Array]:
    """Each entry [N, ...] of flat rows [N, numbers]."""
    pieces = np.split(rows, np.cumsum([*sizes_of(space).values()])[:-1], axis=1)
    pairs = zip(arrays_in(space).items(), pieces, strict=True)
    return {path: piece.reshape(len(rows), *entry.shape or ()) for (path, entry), piece in pairs}


def places(logged: Space, task: Space, key: str) -> list[int]:
    """For each of the task's numbers, where it is among the log's.

    A column goes to the entry whose name it has or begins with. If one entry is left, the
    other columns fill it in order.
    """
    for path, entry in arrays_in(logged).items():
        if isinstance(entry, Category) and entry.has_words:
            raise UsageError(
                f"The log's {dotted(path) or key} has words, such as {entry.values[0]!r}, and the "
                "task has numbers. Write the task's numbers in that column."
            )
    columns = [name for name, size in sizes_of(logged).items() for _ in range(size)]
    entries, rest = sizes_of(task), list(range(len(columns)))
    if len(columns) != sum(entries.values()):
        raise UsageError(
            f"{key} gives {len(columns)} numbers, and the task has {sum(entries.values())}: "
            f"{task}. List a column for each, in that order."
        )
    found: dict[str, list[int]] = {}
    for fits in (str.__eq__, str.startswith):
        for name in sorted(entries.keys() - found.keys(), key=lambda x: (-len(x), x)):
            if (
                len(own := [at for at in rest if fits(columns[at].lower(), name.lower())])
                == entries[name]
            ):
                found[name], rest = own, sorted({*rest} - {*own})
    left = [name for name in entries if name not in found]
    if len(left) > 1 and isinstance(task, spaces.Dict):  # whose order is seldom the one written
        raise UsageError(
            f"{key} has no columns named for the task's {' and '.join(left)}, so it is not clear "
            "which is which. Begin each column's name with that of its entry."
        )
    for name, size in entries.items():
        if name not in found:
            found[name], rest = rest[:size], rest[size:]
    return [at for name in entries for at in found[name]]


class AsLogged(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A simulator, with the observations and the actions of the log that a run learned from."""

    def __init__(self, env: gymnasium.Env[Any, Any], saved: str) -> None:
        super().__init__(env)
        self.observation_space, self.action_space = spaces_from(saved)
        seen = places(self.observation_space, env.observation_space, "data.observation")
        self._seen = np.argsort(seen)
        self._done = places(self.action_space, env.action_space, "data.action")

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**arguments)
        return self._observation(obs), info

    def step(self, action: Any) -> Any:
        obs, reward, terminated, *rest = self.env.step(self.own_action(action))
        return None if terminated else self._observation(obs), reward, terminated, *rest

    def own_action(self, action: Any) -> Any:
        """The simulator's, for one of the log's."""
        return _unflat(self.env.action_space, np.array(flat(self.action_space, action))[self._done])

    def _observation(self, obs: Any) -> Any:
        self.own_obs = obs
        numbers = np.array(flat(self.env.observation_space, obs))
        return _unflat(self.observation_space, numbers[self._seen])


def _unflat(space: Space, numbers: Array) -> Any:
    entries, kinds = split(space, numbers[None]), arrays_in(space)
    return nested(space, {at: x.astype(kinds[at].dtype)[0] for at, x in entries.items()})

"""`ddqn evaluate record=FILE`: episodes as a log that `data.path` reads with no other key."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from gymnasium import spaces

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.batch import Lane
from ddqn_cli.envs.logged import dotted
from ddqn_cli.envs.spaces import Space, arrays_in
from ddqn_cli.errors import UsageError, require_extra
from ddqn_cli.files import PARTIAL, check_writable, rename
from ddqn_cli.logs.steps import Steps
from ddqn_cli.logs.tape import Tape
from ddqn_cli.types import Array, TaskSpec

_MOST_NUMBERS = 2000  # in an observation


def check_recording(file: Path, env: EnvSettings, task: TaskSpec) -> None:
    require_extra("data", "record")
    if file.suffix.lower() not in (".csv", ".parquet"):
        raise UsageError(f"record={file} must end in .csv or .parquet.")
    if os.path.lexists(file):
        raise UsageError(f"record={file} exists, and a log is never overwritten. Name a new file.")
    if not env.id or env.view in ("screen", "planes") or np.prod(task.frame_shape) > _MOST_NUMBERS:
        raise UsageError(
            f"record writes a table of up to {_MOST_NUMBERS:,} numbers for each observation of a "
            "Gymnasium task, and no pictures. For those, start a run with init.replay."
        )
    check_writable(file.parent, "record")


@contextmanager
def recorded(lanes: Sequence[Lane], file: str | None) -> Iterator[None]:
    """What these lanes play within is written to `file`, if there is one."""
    tape = Tape(lanes) if file else None
    yield
    if file and tape:
        _write(Path(file), tape.steps())


def _write(file: Path, steps: Steps) -> None:
    from ddqn_cli.logs.table import connect

    rows = np.flatnonzero(steps.playable)
    following = np.where(steps.terminated[rows], rows, rows + 1)
    seen = list(_names("observation", steps.observation_space, ranges=True))
    kinds = [x.dtype for x in arrays_in(steps.observation_space).values() for _ in _places(x)]
    options = [np.array(values) for values in zip(*steps.options, strict=True)]

    def observed(prefix: str, at: Array) -> dict[str, Array]:
        columns = zip(seen, steps.obs[at].T, kinds, strict=True)
        return {prefix + name: values.astype(kind) for name, values, kind in columns}

    done = _names("action", steps.action_space, ranges=False)
    columns = {
        "episode": np.repeat(np.arange(len(steps.lengths)), steps.lengths),
        **observed("", rows),
        **{name: x[steps.action[rows]] for name, x in zip(done, options, strict=True)},
        "reward": steps.reward[rows],
        "terminated": steps.terminated[rows],
        "truncated": ~steps.playable[following],
        **observed("next_", following),
    }
    connection, partial = connect(), file.with_name(file.name + PARTIAL)
    connection.register("log", columns)
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        connection.execute(f"copy log to ? (format {file.suffix[1:]})", [str(partial)])
        rename(partial, file)
    finally:
        partial.unlink(missing_ok=True)


def _names(role: str, space: Space, ranges: bool) -> Iterator[str]:
    """Such as observation.stock[1], or with the range of a category, observation.weekday{0..6}."""
    for path, entry in arrays_in(space).items():
        for at in _places(entry):
            name = dotted((role, *path)) + "".join(f"[{index}]" for index in at)
            if ranges and isinstance(entry, spaces.Discrete | spaces.MultiDiscrete):
                count = entry.n if isinstance(entry, spaces.Discrete) else entry.nvec[at]
                first = np.asarray(entry.start)[at]
                name += f"{{{first}..{first + count - 1}}}"
            yield name


def _places(entry: Space) -> list[tuple[int, ...]]:
    return list(np.ndindex(entry.shape or ()))

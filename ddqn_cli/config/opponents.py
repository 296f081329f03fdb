"""The names of a game's opponents: `random`, `search:DEPTH`, a rule's import path, or a run."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from ddqn_cli.config.fields import import_path

RANDOM, SEARCH = "random", "search:"
_DEEPEST = 12


def is_rule(name: str) -> bool:
    return not name.startswith(SEARCH) and bool(re.fullmatch(r"[\w./]+:[\w.]+", name))


def _checked(name: str) -> str:
    if name.startswith(SEARCH) or name == "search":
        depth = name.removeprefix(SEARCH)
        if not (depth.isdecimal() and 1 <= int(depth) <= _DEEPEST):
            raise ValueError(f"expected search:DEPTH, with a depth from 1 to {_DEEPEST}")
        return name
    if is_rule(name):
        return import_path(name)
    path = Path(name).expanduser()  # a run's files hold no absolute path
    return os.path.relpath(path) if path.is_absolute() and path.drive == Path.cwd().drive else name


def _listed(given: Any) -> list[str]:
    """Where the task is no game, `auto` stays as it is, and means none."""
    if isinstance(given, str) and given.startswith("["):
        given = given.strip("[]").split(",")
    names = [str(x).strip() for x in (given if isinstance(given, list | tuple) else [given])]
    return [_checked(x) for x in dict.fromkeys(names) if x not in ("", "auto", "null", "None")]


Opponents = Annotated[tuple[str, ...], BeforeValidator(_listed)]

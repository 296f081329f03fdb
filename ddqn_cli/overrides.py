"""`key=value` as people type it in a shell, made ready for Hydra's stricter grammar."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ddqn_cli.errors import UsageError
from ddqn_cli.games import find_game

GROUPS = ("env", "recipe", "model", "buffer", "schedule", "optim")
PATH_KEYS = ("run.dir", "output", "init.weights", "init.replay")
_OPEN_ENDED = ("eval.env.", "optim.kwargs.")  # keys under these need not exist beforehand
_OTHER_LENGTH = {"eval.episodes": "eval.frames", "eval.frames": "eval.episodes"}


def split(override: str) -> tuple[str, str]:
    """The key, without Hydra's `+` or `~`, and the value as typed."""
    key, equals, value = override.partition("=")
    if not key or not (equals or key.startswith("~")):
        raise UsageError(f"{override!r} is not of the form key=value, as in env=pong or seed=1.")
    return key.lstrip("+~"), value


def with_implied(overrides: Sequence[str]) -> list[str]:
    """An evaluation lasts for episodes or for frames, so typing one turns the other off."""
    match [pair for pair in map(split, overrides) if pair[0] in _OTHER_LENGTH]:
        case [(key, value)] if value != "0":
            return [*overrides, f"{_OTHER_LENGTH[key]}=0"]
    return list(overrides)


def for_hydra(override: str, env_options: Collection[str]) -> str:
    key, value = split(override)
    if key in ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir"):
        raise UsageError(f"{key} has no effect here. Use run.dir, for a sweep too.")
    if key in PATH_KEYS and (path := typed_path(key, value)):
        return f"++{key}={literal(path)}"
    if key == "env" and value[:1] != "{" and "(" not in value:  # not a dict, choice() or glob()
        names = (name if name in env_options else find_game(name) for name in value.split(","))
        return f"env={','.join(names)}"
    if override.startswith(_OPEN_ENDED):
        return f"++{override}"
    return override


def typed_path(key: str, value: str) -> str | None:
    if not value:
        raise UsageError(f"{key}= is empty. Give a path, or leave the key out.")
    # A shell does not expand the ~ in run.dir=~/runs.
    return None if value == "null" else os.path.expanduser(value)  # noqa: PTH111


def literal(text: str | Path) -> str:
    """`text` quoted so that neither Hydra nor OmegaConf reads anything into it."""
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", str(text))
    text = re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), text)
    return f"'{text}'"

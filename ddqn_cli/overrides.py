"""`key=value` as people type it in a shell, made ready for Hydra's stricter grammar."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ddqn_cli.errors import UsageError
from ddqn_cli.games import find_game

GROUPS = ("env", "recipe", "model", "buffer", "schedule", "optim")
PATH_KEYS = ("run.dir", "output", "init.weights", "init.replay")
OPEN_ENDED = re.compile(r"(eval\.env|\w+\.kwargs)\b")  # keys here need not exist beforehand
_OTHER_LENGTH = {"eval.episodes": "eval.frames", "eval.frames": "eval.episodes"}


def split(override: str) -> tuple[str, str]:
    """The key, without Hydra's `+` or `~`, and the value as typed."""
    key, equals, value = override.partition("=")
    if not key or not (equals or key.startswith("~")):
        raise UsageError(f"{override!r} is not of the form key=value, as in env=pong or seed=1.")
    return key.lstrip("+~"), value


def with_implied(overrides: Sequence[str]) -> list[str]:
    """The overrides, and those that go without saying."""
    typed, implied = dict(map(split, overrides)), {}
    for key, other in _OTHER_LENGTH.items():  # an evaluation lasts for one or for the other
        if typed.get(key, "0") != "0":
            implied[other] = "0"
    if typed.get("optim.lr", "").startswith("["):  # a recipe's decay must not bend a typed curve
        implied["optim.lr_factor"] = "1"
    if any(key.startswith("schedule.epsilon.") for key in typed):  # or a recipe's curve would win
        implied["schedule.epsilon.points"] = "null"
    return [*overrides, *(f"{key}={text}" for key, text in implied.items() if key not in typed)]


def with_task(overrides: Sequence[str]) -> list[str]:
    """For a new run, `env.id` alone means a Gymnasium task."""
    typed = dict(map(split, overrides))
    return ["env=gym", *overrides] if "env.id" in typed and "env" not in typed else list(overrides)


def for_hydra(override: str, env_options: Collection[str]) -> str:
    key, value = split(override)
    if key in ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir"):
        raise UsageError(f"{key} has no effect here. Use run.dir, for a sweep too.")
    if key in PATH_KEYS and (path := typed_path(key, value)):
        return f"++{key}={literal(path)}"
    if key == "env" and value[:1] != "{" and "(" not in value:  # not a dict, choice() or glob()
        names = (name if name in env_options else find_game(name) for name in value.split(","))
        return f"env={','.join(names)}"
    if key == "schedule.epsilon" and value[:1] != "{":
        return f"schedule.epsilon.points={value}"
    if OPEN_ENDED.match(override):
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

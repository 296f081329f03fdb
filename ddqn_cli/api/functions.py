"""The commands as functions. They return results, and raise `DdqnError` where a command exits."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ddqn_cli.commands.evaluate import evaluate as evaluate_command
from ddqn_cli.commands.resume import resume as resume_command
from ddqn_cli.commands.train import train as train_command
from ddqn_cli.config.compose import composer
from ddqn_cli.config.fields import is_argument, leaves
from ddqn_cli.config.overrides import quoted
from ddqn_cli.errors import UsageError
from ddqn_cli.plugins import looked_up
from ddqn_cli.training.callbacks import Callback
from ddqn_cli.training.session import TrainResult

Overrides = str | Sequence[str] | Mapping[str, Any]
PathLike = str | os.PathLike[str]


def train(
    overrides: Overrides = (),
    callbacks: Sequence[Callback] = (),
    *,
    config_dir: PathLike | None = None,
    config_name: PathLike = "train",
) -> TrainResult:
    """`ddqn train`. Returns the run's `folder`, `frames` and `score`.

    `overrides` is `["env=pong", "seed=1"]`, `"env=pong seed=1"` or `{"env": "pong", "seed": 1}`.
    An interrupt saves the run, and then raises `KeyboardInterrupt`.
    """
    folder = os.fspath(config_dir) if config_dir else None
    with composer(as_typed(overrides), folder, os.fspath(config_name)) as config:
        job = config.job()
    return train_command(job, _listed(callbacks))


def resume(
    run: PathLike, overrides: Overrides = (), callbacks: Sequence[Callback] = ()
) -> TrainResult:
    """`ddqn resume`. New instances of the run's `callbacks` get their state back."""
    return resume_command(Path(run).expanduser(), as_typed(overrides), _listed(callbacks))


def evaluate(run_or_weights: PathLike, overrides: Overrides = ()) -> dict[str, Any]:
    """`ddqn evaluate`. Returns what its JSON holds: `scores`, `mean`, `std` and more."""
    return evaluate_command(Path(run_or_weights).expanduser(), as_typed(overrides))


def as_typed(overrides: Overrides) -> list[str]:
    if isinstance(overrides, str):
        return _words(overrides)
    if isinstance(overrides, Mapping):
        pairs = ((key, _text(key, value)) for key, value in leaves(overrides))
        return [f"{key}={text}" for key, text in pairs if text != "{}" or is_argument(key)]
    return [str(each) for each in overrides]


def _words(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = "" if os.sep == "\\" else "\\"  # on Windows, a backslash is part of a path
    return list(lexer)


def _text(key: str, value: Any) -> str:
    """A declared key's text is read as if typed, so that "1M" is a count. An argument's stays."""
    if isinstance(value, str | os.PathLike) and not is_argument(key):
        return os.fspath(value)
    return _in_grammar(key, value)


def _in_grammar(key: str, value: Any) -> str:
    """Any value as Hydra reads it back."""
    value = value.tolist() if hasattr(value, "tolist") else value
    match value:
        case str() | os.PathLike():
            return quoted(os.fspath(value))
        case None | bool():
            return "null" if value is None else str(value).lower()
        case int() | float():
            return str(value + 0)  # a member of an IntEnum as its number
        case tuple() if is_argument(key) and looked_up(text := _tuple_text(value), key) == value:
            return quoted(text)
        case list() | tuple():
            return f"[{','.join(_in_grammar(key, item) for item in value)}]"
        case Mapping():
            names = (re.sub(r"[\\()\[\]{}:=, ]", r"\\\g<0>", str(name)) for name in value)
            items = (_in_grammar(f"{key}.{name}", item) for name, item in value.items())
            return "{" + ",".join(map(":".join, zip(names, items, strict=True))) + "}"
    raise UsageError(
        f"{key}={value!r} cannot be saved as a setting. Name code by its import path, "
        "module:Name; what a script or a notebook defines is __main__:Name."
    )


def _tuple_text(items: tuple[Any, ...]) -> str:
    return repr(tuple(item.tolist() if hasattr(item, "tolist") else item for item in items))


def _listed(callbacks: Any) -> list[Callback]:
    return list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]

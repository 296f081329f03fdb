"""The commands as functions. They return results, and raise `DdqnError` where a command exits."""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ddqn_cli.commands.evaluate import evaluate as evaluate_command
from ddqn_cli.commands.resume import resume as resume_command
from ddqn_cli.commands.train import train as train_command
from ddqn_cli.config.compose import composer
from ddqn_cli.config.fields import flatten
from ddqn_cli.errors import UsageError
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
        return [f"{key}={_text(key, value)}" for key, value in flatten(overrides).items()]
    return [str(each) for each in overrides]


def _words(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = "" if os.sep == "\\" else "\\"  # on Windows, a backslash is part of a path
    return list(lexer)


def _text(key: str, value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    try:
        return json.dumps(value, default=lambda numbers: numbers.tolist(), ensure_ascii=False)
    except AttributeError:
        raise UsageError(
            f"{key}={value!r} cannot be saved as a setting. Name code by its import path, "
            "module:Name; what a script or a notebook defines is __main__:Name."
        ) from None


def _listed(callbacks: Any) -> list[Callback]:
    return list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]

"""The ways a command ends early. Each carries a message for the user and an exit status."""

import difflib
import importlib.util
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

_EXTRAS = {
    "joblib": ("hydra_plugins", "hydra_plugins.hydra_joblib_launcher"),
    "slurm": ("hydra_plugins", "hydra_plugins.hydra_submitit_launcher"),
    "video": ("av", "pygame"),
    "export": ("onnx", "onnxscript", "onnxruntime"),
    "data": ("duckdb",),
    "minari": ("minari", "h5py"),
    "explain": ("sklearn",),
    "tune": ("optuna",),
    "games": ("pettingzoo", "pygame"),
    "wandb": ("wandb",),
    "mlflow": ("mlflow",),
}


class DdqnError(Exception):
    """A failure that needs no traceback: the message names the cause and the remedy."""

    exit_status = 1


class UsageError(DdqnError):
    """The user's mistake."""

    exit_status = 2


class DamagedFileError(UsageError):
    """A saved file is missing, corrupt, or not the one that belongs there."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{self.path} {self.problem}."


class DivergedError(DdqnError):
    """The network's values are no longer finite."""


class CodeError(DdqnError):
    """The user's own code has raised an exception, which is this one's cause."""


class TaskError(CodeError):
    """A task has failed or given what cannot be learned from, or its worker process has died."""


class Stopped(KeyboardInterrupt):
    """A signal ended the work at a safe point. As an interrupt, it also ends a sweep."""

    def __init__(self, signal: int) -> None:
        super().__init__(signal)
        self.signal = signal
        self.exit_status = 128 + signal


class Abandoned(Stopped):
    """A repeated signal ended the work wherever it stood."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, with a leading space; empty if none is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def require_extra(extra: str, purpose: str) -> None:
    if all(importlib.util.find_spec(module) for module in _EXTRAS[extra]):
        return
    from importlib.metadata import requires  # slow to load, and every command loads this module

    listed = (each.partition(";") for each in requires("ddqn") or ())
    packages = [package for package, _, marker in listed if f'"{extra}"' in marker]
    install = shlex.join([sys.executable, "-m", "pip", "install", *packages])
    raise UsageError(f"{purpose} needs the extra [{extra}]. To install it:\n  {install}")

"""The ways a command ends early. Each carries a message for the user and an exit status."""

import difflib
from collections.abc import Iterable
from pathlib import Path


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

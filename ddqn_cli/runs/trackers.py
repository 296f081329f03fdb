"""Experiment trackers. Each has a process of its own, `tracker_process`, which reads the run's
files. So a library that fails, hangs or draws random numbers cannot touch the run.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from ddqn_cli.runs.directory import RECORD_FILE
from ddqn_cli.runs.terminal import quote

_SECONDS_TO_END = 60  # for all of them together: Slurm's warning leaves 120
_DEFAULTS = {
    # Neither library reports on its own use.
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # MLflow would retry in silence for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
}


def asking_for(names: Sequence[str]) -> str:
    """What a command must add to start these trackers."""
    return quote(f"log.trackers=[{','.join(names)}]")


@contextmanager
def tracked(run: Path, names: Sequence[str], warn: Callable[[str], None]) -> Iterator[None]:
    followers = [_Follower(run, name, warn) for name in dict.fromkeys(names)]
    try:
        yield
    finally:
        deadline = time.monotonic() + _SECONDS_TO_END
        for follower in followers:
            follower.ask_to_end()
        for follower in followers:
            follower.wait(deadline)


class _Follower:
    def __init__(self, run: Path, name: str, warn: Callable[[str], None]) -> None:
        self._name, self._warn = name, warn
        record = str(run.absolute() / RECORD_FILE)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ddqn_cli.runs.tracker_process", name, record],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=_DEFAULTS | os.environ | {"PYTHONUTF8": "1"},
            encoding="utf-8",
            start_new_session=True,  # or Ctrl-C would reach it before it can ignore that
        )
        self._listener = threading.Thread(target=self._pass_on_problems, daemon=True)
        self._listener.start()

    def _pass_on_problems(self) -> None:
        for line in self._process.stdout or ():
            self._warn(f"The tracker {self._name} failed, and will be tried again: {line.strip()}")

    def ask_to_end(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()

    def wait(self, deadline: float) -> None:
        try:
            self._process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            with suppress(psutil.NoSuchProcess):  # W&B's helper would go on trying for hours
                for helper in psutil.Process(self._process.pid).children(recursive=True):
                    helper.kill()
            self._process.kill()
        self._listener.join(1)
        if self._process.wait():
            self._warn(
                f"The tracker {self._name} did not get all metrics. To send them later, resume "
                f"the run with {asking_for([self._name])}, even if it has finished."
            )

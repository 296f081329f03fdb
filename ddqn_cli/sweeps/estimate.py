"""How long a sweep will take, at the speed of the first job that shows one."""

import csv
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from ddqn_cli.config.units import counted, format_duration
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.sweeps.job_files import JobFiles
from ddqn_cli.sweeps.monitor import meanwhile

_POLL_SECONDS = 1


def estimating(
    sweep: Path, left: Mapping[str, range], at_once: int | None
) -> AbstractContextManager[None]:
    """`left` are the frames that each job has yet to play. A cluster's `at_once` is unknown."""

    def watch(ended: threading.Event) -> None:
        while not ended.wait(_POLL_SECONDS):
            for files in JobFiles.all_of(sweep):
                if files.name in left and (speed := _speed(files, left[files.name])):
                    Terminal().info(estimate([len(x) for x in left.values()], speed, at_once))
                    return

    return meanwhile(watch)


def estimate(frames: list[int], speed: float, at_once: int | None) -> str:
    longest, total = max(frames) / speed, sum(frames) / speed
    pace = f"At the first job's {speed:,.0f} frames a second, {counted(len(frames), 'job')}"
    if at_once is None:
        times = f"{format_duration(total)} in all, and the longest {format_duration(longest)}"
        return f"{pace} will train for {times}. Evaluations and the queue may add to that."
    rounds = -(-len(frames) // at_once)
    seconds = max(longest, total / len(frames) * rounds)
    return f"{pace} will train for about {format_duration(seconds)}. Evaluations may add to that."


def _speed(files: JobFiles, frames: range) -> float | None:
    """Between two new rows of metrics after the warm-up, or over a job too short to have those."""
    with suppress(OSError, ValueError, KeyError, ZeroDivisionError):
        rows = csv.DictReader((files.run / "metrics.csv").read_text("utf-8").split("\n")[:-1])
        learning = [x for x in rows if int(x["frames"]) > frames.start and int(x["updates"])]
        if len(learning) > 1:
            return float(learning[-1]["frames_per_second"])
        if (result := files.result()) and not result.status:
            began, ended = (files.file(kind).stat().st_mtime for kind in ("job", "outcome"))
            return len(frames) / (ended - began)
    return None

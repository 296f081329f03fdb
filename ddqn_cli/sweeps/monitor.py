"""What a sweep says while its jobs run in other processes."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ddqn_cli.config.units import counted, format_score
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.sweeps.job_files import JobFiles, JobResult

_POLL_SECONDS = 0.5


@contextmanager
def watching(sweep: Path, frames: int, on_poll: Callable[[], None]) -> Iterator[None]:
    """Report starts, warnings and ends, and progress towards `frames` unless that is 0."""
    watch, terminal = _Watch(sweep), Terminal()

    def keep_watch(ended: threading.Event) -> None:
        with terminal.progress(frames, "frames") as progress:
            while not ended.wait(_POLL_SECONDS):
                on_poll()
                with suppress(OSError):  # a network file system may falter
                    watch.report(terminal)
                    if frames:
                        progress.show(min(watch.frames, frames), watch.tally)

    try:
        with meanwhile(keep_watch):
            yield
    finally:
        watch.report(terminal)


@contextmanager
def meanwhile(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """Run `work` in a thread. It must return once the event that it is given is set."""
    ended = threading.Event()
    thread = threading.Thread(target=work, args=[ended], daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def announce(files: JobFiles, result: JobResult, terminal: Terminal) -> None:
    if result.status:
        terminal.error(f"Job {files.name} failed: {result.message}")
    else:
        score = "" if result.score is None else f", with a score of {format_score(result.score)}"
        terminal.info(f"Job {files.name} has finished{score}.")


class _Watch:
    def __init__(self, sweep: Path) -> None:
        self._sweep = sweep
        self._frames: dict[JobFiles, int] = {}
        self._lines_shown: dict[JobFiles, int] = {}  # of each job that has started
        self._ended: set[JobFiles] = set()

    @property
    def frames(self) -> int:
        return sum(self._frames.values())

    @property
    def tally(self) -> str:
        return f"{counted(len(self._ended), 'job')} done"

    def report(self, terminal: Terminal) -> None:
        for files in JobFiles.all_of(self._sweep):
            if files in self._ended:
                continue
            result = files.result()  # first, so that no line written before it is missed
            self._frames[files] = _frames_logged(files.run)
            if result and not result.status:  # its last frames need not have a row of metrics
                self._frames[files] = files.job().settings.schedule.frames
            self._pass_on_log(files, terminal)
            if result:
                self._ended.add(files)
                announce(files, result, terminal)

    def _pass_on_log(self, files: JobFiles, terminal: Terminal) -> None:
        log = files.file("log")
        if not log.exists():
            return
        if files not in self._lines_shown:
            terminal.info(f"Job {files.name} has started.")
        lines = log.read_text("utf-8", errors="replace").split("\n")[:-1]
        for line in lines[self._lines_shown.get(files, 0) :]:
            terminal.error(f"[{files.name}] {line}")
        self._lines_shown[files] = len(lines)


def _frames_logged(run: Path) -> int:
    with suppress(OSError, ValueError, IndexError), (run / "metrics.csv").open("rb") as table:
        table.seek(max(0, table.seek(0, os.SEEK_END) - 4096))
        return int(table.read().split(b"\n")[-2].partition(b",")[0])
    return 0

"""What a sweep says while its jobs run: how they fare, and how long they will take."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from ddqn_cli.config.units import counted, format_duration, format_score
from ddqn_cli.runs.live_table import LiveTable, Row
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.sweeps.job_files import JobFiles, JobResult

FramesLeft = Mapping[str, range]  # by job. A search's are unknown.
_POLL_SECONDS = 0.5


@contextmanager
def watching(
    sweep: Path,
    left: FramesLeft,
    at_once: int | None,
    on_poll: Callable[[], None] = lambda: None,
    only_estimates: bool = False,
    is_quiet: bool = False,
) -> Iterator[None]:
    """Report starts, warnings, ends and progress. A cluster's `at_once` is unknown."""
    terminal, ended = Terminal(), threading.Event()
    watch = Watch(sweep, left, at_once, terminal, only_estimates, is_quiet)
    frames = 0 if only_estimates else sum(map(len, left.values()))

    def keep_watch() -> None:
        with terminal.progress(frames, "frames") if frames else nullcontext() as progress:
            while not ended.wait(_POLL_SECONDS):
                on_poll()
                with suppress(OSError):  # a network file system may falter
                    watch.poll()
                if progress:
                    progress.show(watch.frames, watch.tally, warming_up=not watch.is_learning)

    thread = threading.Thread(target=keep_watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        if not only_estimates:
            watch.poll(estimates=False)


def announce(files: JobFiles, result: JobResult, terminal: Terminal) -> None:
    if result.status:
        terminal.error(f"Job {files.name} failed: {result.message}")
    else:
        score = "" if result.score is None else f", with a score of {format_score(result.score)}"
        terminal.info(f"Job {files.name} has finished{score}.")


def estimate(frames: Sequence[int], speed: float, at_once: int | None) -> str:
    longest, total = max(frames) / speed, sum(frames) / speed
    pace = f"At the first job's {speed:,.0f} frames a second, {counted(len(frames), 'job')}"
    if at_once is None:
        times = f"{format_duration(total)} in all, and the longest {format_duration(longest)}"
        return f"{pace} will train for {times}. Evaluations and the queue may add to that."
    rounds = -(-len(frames) // at_once)
    seconds = max(longest, total / len(frames) * rounds)
    return f"{pace} will train for about {format_duration(seconds)}. Evaluations may add to that."


class _WatchedJob:
    """One whose turn has come."""

    def __init__(self, files: JobFiles, left: range) -> None:
        self.files, self.left = files, left
        self.result: JobResult | None = None
        self._metrics = LiveTable(files.run / "metrics.csv")
        self._rows: list[Row] = [{"frames": 0, "updates": 0}]  # the last three
        self._lines_shown: int | None = None

    def look(self) -> None:
        self.result = self.files.result()  # first, so that no line written before it is missed
        self._rows = [*self._rows, *self._metrics.new_rows()][-3:]

    @property
    def has_finished(self) -> bool:
        return self.result is not None and not self.result.status

    @property
    def frames(self) -> int:
        """Its last frames need not have a row of metrics."""
        played = int(self._rows[-1]["frames"]) - self.left.start
        return len(self.left) if self.has_finished else min(max(played, 0), len(self.left))

    @property
    def learning_speed(self) -> float | None:
        """Of its last row, if updates had begun before that: a warm-up is many times faster."""
        updates = [row.get("updates", 0) for row in self._rows]
        if len(updates) == 3 and updates[0] < updates[1] < updates[2] and self.frames:
            return self._rows[-1].get("frames_per_second")
        return None

    def overall_speed(self) -> float:
        began, ended = (self.files.file(kind).stat().st_mtime for kind in ("job", "outcome"))
        return len(self.left) / max(ended - began, _POLL_SECONDS)

    def report(self, terminal: Terminal, is_quiet: bool) -> None:
        if not is_quiet and (log := self.files.file("log")).exists():
            if self._lines_shown is None:
                terminal.info(f"Job {self.files.name} has started.")
            lines = log.read_text("utf-8", errors="replace").split("\n")[:-1]
            for line in lines[self._lines_shown :]:
                terminal.error(f"[{self.files.name}] {line}")
            self._lines_shown = len(lines)
        if self.result:
            announce(self.files, self.result, terminal)


class Watch:
    def __init__(
        self,
        sweep: Path,
        left: FramesLeft,
        at_once: int | None,
        terminal: Terminal,
        only_estimates: bool,
        is_quiet: bool = False,
    ) -> None:
        self._sweep, self._left, self._at_once = sweep, left, at_once
        self._terminal, self._only_estimates = terminal, only_estimates
        self._jobs: dict[str, _WatchedJob] = {}
        self._has_estimated, self._is_quiet = not left, is_quiet

    @property
    def frames(self) -> int:
        return sum(job.frames for job in self._jobs.values())

    @property
    def tally(self) -> str:
        return f"{counted(sum(bool(job.result) for job in self._jobs.values()), 'job')} done"

    @property
    def is_learning(self) -> bool:
        return any(job.learning_speed and not job.result for job in self._jobs.values())

    def poll(self, estimates: bool = True) -> None:
        if self._only_estimates and self._has_estimated:
            return
        for files in JobFiles.all_of(self._sweep):
            if files.name not in self._jobs:
                self._jobs[files.name] = _WatchedJob(files, self._left.get(files.name, range(0)))
            if (job := self._jobs[files.name]).result:
                continue
            job.look()
            if not self._only_estimates:
                job.report(self._terminal, self._is_quiet)
            if estimates and not self._has_estimated and (speed := self._speed_of(job)):
                frames = [len(each) for each in self._left.values()]
                self._terminal.info(estimate(frames, speed, self._at_once))
                self._has_estimated = True

    def _speed_of(self, job: _WatchedJob) -> float | None:
        """A job with too few rows counts as a whole, but says nothing about a longer one."""
        is_longest = job.has_finished and len(job.left) == max(map(len, self._left.values()))
        return job.learning_speed or (job.overall_speed() if is_longest else None)

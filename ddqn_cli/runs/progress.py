"""What the user is told: on the terminal, and again in the run's log."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from ddqn_cli.units import format_duration

_LINE_SECONDS = 15.0
_BAR_SECONDS = 0.25
_RATE_SECONDS = 5.0


def quote(word: str | Path) -> str:
    """`word` as this platform's shell must be given it."""
    if isinstance(word, Path) and str(word).startswith("-"):  # or it would be read as a flag
        word = f".{os.sep}{word}"
    word = str(word)
    return subprocess.list2cmdline([word]) if os.name == "nt" else shlex.quote(word)


def command(verb: str, *words: str | Path) -> str:
    """A command to type next, through the same launcher as the current one."""
    return " ".join([os.environ.get("DDQN_COMMAND", "ddqn"), verb, *map(quote, words)])


class Terminal:
    def __init__(self) -> None:
        self._console = Console()
        self._log: Path | None = None
        self._unlogged: list[str] = []

    def log_to(self, log: Path) -> None:
        """From now on, append to `log`, beginning with what has been said so far."""
        self._log = log
        self._record("\n".join(self._unlogged))

    def say(self, text: str) -> None:
        self._record(text)
        with suppress(OSError):  # a closed terminal or pipe must not cost the run
            print(text, flush=True)

    def warn(self, text: str) -> None:
        self._record(f"Warning: {text}")
        with suppress(OSError):
            print(f"Warning: {text}", file=sys.stderr, flush=True)

    def note_failure(self, error: BaseException) -> None:
        """Log an error that the caller will show."""
        self._record(f"Error: {error}")

    def _record(self, text: str) -> None:
        if self._log is None:
            self._unlogged.append(text)
            return
        if (run := self._log.parent).is_absolute():  # the folder must not know where it is
            text = text.replace(quote(run), ".").replace(str(run), ".")
        with suppress(OSError), self._log.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{text}\n" if text else "")

    @contextmanager
    def progress(self, total: int, unit: str) -> Iterator[Callable[[int, str], None]]:
        """A function that takes the amount done and a remark, and may be called at any rate.

        A terminal gets a bar. Anything else gets a line now and then, and so does the log.
        """
        bar = Progress(
            BarColumn(bar_width=None),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            auto_refresh=False,
            transient=True,
            expand=True,
            disable=not self._console.is_terminal,
        )
        task, pace = bar.add_task("", total=total), _Pace()
        bar_due = line_due = 0.0

        def show(done: int, remark: str) -> None:
            nonlocal bar_due, line_due
            if (now := time.monotonic()) < bar_due:
                return
            bar_due = now + _BAR_SECONDS
            parts = [f"{done:,}/{total:,} {unit}"]
            if rate := pace.rate(now, done):
                parts += [f"{rate:,.0f}/s"] if rate >= 10 else []
                parts += [f"{format_duration(max(total - done, 0) / rate)} left"]
            line = "  ".join([*parts, remark]).rstrip()
            bar.update(task, completed=done, description=line, refresh=True)
            if rate and now >= line_due:
                line_due = now + _LINE_SECONDS
                (self.say if bar.disable else self._record)(line)

        if not bar.disable:
            bar.start()
        try:
            yield show
        finally:
            if not bar.disable:
                with suppress(OSError):
                    bar.stop()


class _Pace:
    """The rate of progress, smoothed over the last several seconds."""

    def __init__(self) -> None:
        self._last: tuple[float, int] | None = None
        self._seconds = self._done = 0.0

    def rate(self, now: float, done: int) -> float:
        if self._last is not None:
            fading = 1 - _BAR_SECONDS / _RATE_SECONDS
            self._seconds = fading * self._seconds + now - self._last[0]
            self._done = fading * self._done + done - self._last[1]
        self._last = (now, done)
        return self._done / self._seconds if self._seconds else 0.0

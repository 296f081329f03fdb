"""How far the work has come, how fast, and how long is left."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import rich.progress
from rich.console import Console

from ddqn_cli.config.units import format_duration

_BAR_SECONDS = 0.25
_LINE_SECONDS = 15.0
_FADING = 0.99  # at each refresh, so the rate is that of about the last half minute


class Progress:
    """Writes a line now and then, and given a console, keeps a bar there while it is entered."""

    def __init__(
        self, total: int, unit: str, write_line: Callable[[str], None], console: Console | None
    ) -> None:
        self._total, self._unit, self._write_line = total, unit, write_line
        self._bar = console and rich.progress.Progress(
            rich.progress.BarColumn(bar_width=None),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=console,
            auto_refresh=False,
            transient=True,
            expand=True,
        )
        self._last: tuple[float, int] | None = None
        self._recent_seconds = self._recent_work = 0.0
        self._bar_due = self._line_due = 0.0

    def __enter__(self) -> Self:
        if self._bar:
            self._task = self._bar.add_task("", total=self._total)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            with suppress(OSError):
                self._bar.stop()

    def show(
        self, done: int, remark: str = "", paused: bool = False, warming_up: bool = False
    ) -> None:
        """Call it at any rate. Time spent `paused` does not count against the rate.

        While `warming_up`, the rate says nothing of the rest, and it is measured anew afterwards.
        """
        now = time.monotonic()
        is_line_due = done > 0 and now >= self._line_due
        if now < self._bar_due and not is_line_due:
            return
        self._bar_due = now + _BAR_SECONDS
        if warming_up:
            self._recent_seconds = self._recent_work = 0.0
        elif self._last and not paused:
            self._recent_seconds = _FADING * self._recent_seconds + now - self._last[0]
            self._recent_work = _FADING * self._recent_work + done - self._last[1]
        self._last = None if warming_up else (now, done)

        pace = ["warming up"] if warming_up else self._pace(done)
        line = "  ".join([f"{done:,}/{self._total:,} {self._unit}", *pace, remark])
        if self._bar:
            with suppress(OSError):  # a closed terminal must not cost the run
                self._bar.update(self._task, completed=done, description=line, refresh=True)
        if is_line_due:
            self._line_due = now + _LINE_SECONDS
            self._write_line(line.rstrip())

    def _pace(self, done: int) -> list[str]:
        if not self._recent_work or self._recent_seconds < _BAR_SECONDS:
            return []
        rate = self._recent_work / self._recent_seconds
        left = f"{format_duration(max(self._total - done, 0) / rate)} left"
        return [f"{rate:,.0f}/s", left] if rate >= 10 else [left]

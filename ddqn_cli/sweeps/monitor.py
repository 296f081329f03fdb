"""What a sweep says while its jobs run in other processes."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ddqn_cli.config.units import counted, format_score
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.sweeps.job_files import Outcome, Ticket

_POLL_SECONDS = 0.5


@contextmanager
def watching(sweep: Path, frames: int, on_poll: Callable[[], None]) -> Iterator[None]:
    """Report starts, warnings and ends, and progress towards `frames` unless that is 0."""
    watch, ended, terminal = _Watch(sweep), threading.Event(), Terminal()

    def keep_watch() -> None:
        with terminal.progress(frames, "frames") as progress:
            while not ended.wait(_POLL_SECONDS):
                on_poll()
                with suppress(OSError):  # a network file system may falter
                    watch.report(terminal)
                    if frames:
                        progress.show(min(watch.frames, frames), watch.tally)

    (thread := threading.Thread(target=keep_watch, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        watch.report(terminal)


def announce(ticket: Ticket, outcome: Outcome, terminal: Terminal) -> None:
    if outcome.status:
        terminal.complain(f"Job {ticket.name} failed: {outcome.message}")
    else:
        score = "" if outcome.score is None else f", with a score of {format_score(outcome.score)}"
        terminal.say(f"Job {ticket.name} has finished{score}.")


class _Watch:
    def __init__(self, sweep: Path) -> None:
        self._sweep = sweep
        self._frames: dict[Ticket, int] = {}
        self._lines_shown: dict[Ticket, int] = {}  # of each job that has started
        self._ended: set[Ticket] = set()

    @property
    def frames(self) -> int:
        return sum(self._frames.values())

    @property
    def tally(self) -> str:
        return f"{counted(len(self._ended), 'job')} done"

    def report(self, terminal: Terminal) -> None:
        for ticket in Ticket.all_of(self._sweep):
            if ticket in self._ended:
                continue
            outcome = ticket.outcome()  # first, so that no line written before it is missed
            self._frames[ticket] = _frames_logged(ticket.run)
            self._pass_on_log(ticket, terminal)
            if outcome:
                self._ended.add(ticket)
                announce(ticket, outcome, terminal)

    def _pass_on_log(self, ticket: Ticket, terminal: Terminal) -> None:
        if not (log := ticket.file("log")).exists():
            return
        if ticket not in self._lines_shown:
            terminal.say(f"Job {ticket.name} has started.")
        lines = log.read_text("utf-8", errors="replace").split("\n")[:-1]
        for line in lines[self._lines_shown.get(ticket, 0) :]:
            terminal.complain(f"[{ticket.name}] {line}")
        self._lines_shown[ticket] = len(lines)


def _frames_logged(run: Path) -> int:
    with suppress(OSError, ValueError, IndexError), (run / "metrics.csv").open("rb") as table:
        table.seek(max(0, table.seek(0, os.SEEK_END) - 4096))
        return int(table.read().split(b"\n")[-2].partition(b",")[0])
    return 0

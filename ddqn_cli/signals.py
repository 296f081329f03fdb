"""Signals become a request to stop, which the work honours at its next safe point."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import FrameType

from ddqn_cli.errors import Abandoned, Stopped

_NAMES = ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGHUP", "SIGBREAK")
STOPPING = tuple(signal.Signals[name] for name in _NAMES if hasattr(signal, name))
# Wrappers such as `timeout` deliver one interrupt twice, to the child and to its group.
_ECHO_SECONDS = 0.05
# A job gets a signal from its scheduler and another from its supervisor, and must still save.
_PATIENCE_SECONDS = 5.0


class StopRequest:
    """The first signal asks. A later one ends work that has not answered, as a hung task won't."""

    def __init__(self) -> None:
        self._signal: int | None = None
        self._since = 0.0
        self.repeated = False
        self._patience = _PATIENCE_SECONDS

    @property
    def requested(self) -> bool:
        return self._signal is not None

    def check(self) -> None:
        """Raise `Stopped` if a signal has come. Call it only where the state can be saved."""
        if self._signal is not None:
            raise Stopped(self._signal)

    def interruptible(self) -> AbstractContextManager[None]:
        """For work that can be dropped at any point, with the state still fit to be saved."""
        return self._waiting(_ECHO_SECONDS)

    def shielded(self) -> AbstractContextManager[None]:
        """For a save, which only a second Ctrl-C ends."""
        return self._waiting(math.inf)

    @contextmanager
    def _waiting(self, seconds: float) -> Iterator[None]:
        before, self._patience = self._patience, seconds
        try:
            yield
        finally:
            self._patience = before

    def receive(self, number: int, _frame: FrameType | None = None) -> None:
        if self._signal is None:
            self._signal, self._since = number, time.monotonic()
            return
        self.repeated |= time.monotonic() - self._since > _ECHO_SECONDS
        patience = _ECHO_SECONDS if number == signal.SIGINT else self._patience
        if time.monotonic() - self._since > patience:
            self._since = time.monotonic()  # the echo of this one must not end the save
            raise Abandoned(number)


@contextmanager
def stop_on_signals() -> Iterator[StopRequest]:
    """Catch the stopping signals that this platform has, and put the old handlers back after."""
    request = StopRequest()
    earlier = {}
    if threading.current_thread() is threading.main_thread():
        for number in STOPPING:
            under_nohup = number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
            if not under_nohup:
                earlier[number] = signal.signal(number, request.receive)
    try:
        yield request
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def when_input_closes(react: Callable[[], None]) -> None:
    """Call `react` from another thread. It is how a parent process asks a child to end."""
    # While a read waits on the standard input itself, Windows lets no library load or child start.
    pipe = os.dup(0)
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)

    def wait() -> None:
        os.read(pipe, 1)
        react()

    threading.Thread(target=wait, daemon=True).start()

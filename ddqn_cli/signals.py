"""Signals become a request to stop, which the work honours at its next safe point."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from ddqn_cli.errors import Stopped

_NAMES = ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGHUP", "SIGBREAK")
STOPPING = tuple(signal.Signals[name] for name in _NAMES if hasattr(signal, name))
# Wrappers such as `timeout` deliver one interrupt twice, to the child and to its group.
_ECHO_SECONDS = 0.05


class StopRequest:
    def __init__(self) -> None:
        self._signal: int | None = None
        self._since = 0.0

    @property
    def requested(self) -> bool:
        return self._signal is not None

    def check(self) -> None:
        """Raise `Stopped` if a signal has come. Call it only where the state can be saved."""
        if self._signal is not None:
            raise Stopped(self._signal)

    def receive(self, number: int, _frame: FrameType | None = None) -> None:
        if self._signal is None:
            self._signal, self._since = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._since > _ECHO_SECONDS:
            raise KeyboardInterrupt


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

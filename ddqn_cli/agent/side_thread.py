"""A second thread, for work whose result is the same whether or not it runs beside the caller's."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

_First = TypeVar("_First")
_Second = TypeVar("_Second")


class SideThread:
    """Work is done in the order in which it was given. Unless `enabled`, it is done at once."""

    def __init__(self, enabled: bool = False) -> None:
        self.is_paused = False  # it may change only while nothing is left to do
        self._pool = None
        if enabled:  # each thread has its own rule for denormals
            self._pool = ThreadPoolExecutor(1, "ddqn", lambda: torch.set_flush_denormal(True))

    def start(self, work: Callable[..., _First], *arguments: object) -> Future[_First]:
        if self._pool and not self.is_paused:
            return self._pool.submit(work, *arguments)
        done = Future[_First]()
        done.set_result(work(*arguments))
        return done

    def both(
        self, first: Callable[[], _First], second: Callable[[], _Second]
    ) -> tuple[_First, _Second]:
        if not self._pool or self.is_paused:
            return first(), second()
        is_cast = torch.is_autocast_enabled("cpu")  # which also holds for one thread alone
        cast = torch.autocast("cpu", torch.bfloat16, enabled=is_cast, cache_enabled=False)
        other = self._pool.submit(cast(second))
        return first(), other.result()

    def wait(self) -> None:
        """Until all that was started is done."""
        self.start(lambda: None).result()

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()

"""How PyTorch's threads wait for one another, on Linux. None of this changes a result.

Between operations, an OpenMP thread spins for milliseconds before it sleeps. That is the fastest
way on cores of its own. On shared ones it spins where its partner could work, and both runs crawl.
GNU's runtime reads its spin count only as it loads, but it hardly spins while it has more threads
than there are cores. So a team of sleeping threads shortens the spin for as long as it exists.
"""

import ctypes
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from threading import Thread, get_ident
from time import sleep

import numpy as np
import torch

from ddqn_cli.types import Array

_CHECKED_EVERY = 0.25  # seconds
_CROWDED = 0.25  # seconds of waiting for a core, for each second of running
# For each thread that leads a team, the core that the team leaves to it.
_leaders = ContextVar[dict[int, int] | None]("leaders", default=None)


def spin_only_on_free_cores() -> None:
    """From now on, for the whole process."""
    if _has_team():
        _start_watching()


@functools.cache
def _start_watching() -> None:
    Thread(target=_watch, args=[_crowding(_times)], name="ddqn-cores", daemon=True).start()


def _watch(crowding: Iterator[bool]) -> None:
    def keep_idle_team() -> None:  # a team ends with the thread that began it
        _on_team(_openmp().omp_get_num_procs(), lambda member: None)
        while next(crowding):
            pass

    for is_crowded in crowding:
        if is_crowded:
            leader = Thread(target=keep_idle_team, daemon=True)
            leader.start()
            leader.join()


def _crowding(times: Callable[[], dict[Path, Array]]) -> Iterator[bool]:
    """For each stretch of this process's work, whether it had to share its cores."""
    before = times()
    while True:
        sleep(_CHECKED_EVERY)
        now = times()
        running, queued = sum((now[x] - before.get(x, 0) for x in now), np.zeros(2))
        if not now:  # the kernel keeps no count, and to spin on shared cores costs far more
            yield True
        elif running > _CHECKED_EVERY:
            yield queued > _CROWDED * running
            before = now


def _times() -> dict[Path, Array]:
    """The seconds for which each thread has run, and has waited for a core."""
    found = {}
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # it has just ended, or the kernel keeps no count
            found[thread] = np.array((thread / "schedstat").read_text().split()[:2], float) / 1e9
    return found


@contextmanager
def placing_threads() -> Iterator[None]:
    """Only within does `threads_kept_apart` act. Afterwards, any thread may take any core again."""
    if not _has_team():
        yield
        return
    cores, before = os.sched_getaffinity(0), _leaders.set({})
    try:
        yield
    finally:
        _leaders.reset(before)
        _on_team(torch.get_num_threads(), lambda member: _run_on(cores))


@contextmanager
def threads_kept_apart() -> Iterator[None]:
    """In bf16, oneDNN's gradients spin by themselves, and so stall if two threads share a core.

    Within, this thread stays on its core, and the rest of its team share out the others.
    Afterwards it may move again, so that two runs' busiest threads settle on different cores.
    """
    if (leaders := _leaders.get()) is None:
        yield
        return
    cores, own = os.sched_getaffinity(0), _openmp().sched_getcpu()
    if leaders.get(get_ident()) != own:
        others, helpers = sorted(cores - {own}), torch.get_num_threads() - 1
        parts = [cores, *(others[helper::helpers] or cores for helper in range(helpers))]
        _on_team(len(parts), lambda member: _run_on(parts[member]))
        leaders[get_ident()] = own
    if torch.get_num_threads() == 2:  # a larger team replaces threads, which would inherit the core
        _run_on(cores & {own} or cores)
    try:
        yield
    finally:
        _run_on(cores)


def _run_on(cores: Iterable[int]) -> None:
    with suppress(OSError):  # a sandbox may refuse
        os.sched_setaffinity(0, cores)


def _has_team() -> bool:
    is_gnu = sys.platform == "linux" and hasattr(_openmp(), "GOMP_parallel")
    return is_gnu and torch.get_num_threads() > 1


def _on_team(size: int, work: Callable[[int], None]) -> None:
    """Call `work` in each thread of this one's OpenMP team, with that member's number."""
    openmp = _openmp()
    call = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: work(openmp.omp_get_thread_num()))
    openmp.GOMP_parallel(call, None, size, 0)


@functools.cache
def _openmp() -> ctypes.CDLL:
    """Whichever runtime PyTorch is linked to."""
    return ctypes.CDLL(torch._C.__file__)

"""What the benchmarks share: the work that they time, and ways to watch it."""

import io
import multiprocessing
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from ddqn_cli import cli

# Nature CNN, batch 32, Adam, an update for every 16 frames. The peer clips gradients, so we do.
CLASSIC = ["recipe=double_dqn", "optim=adam", "env.num_envs=8", "buffer.capacity=100k"]
CLASSIC += ["optim.clip_norm=10"]
GAMES = ("pong", "breakout", "seaquest", "ms_pacman", "beam_rider", "enduro")


def watch(owner: type, name: str, report: Callable[[Any, float], None]) -> None:
    """After each call of a method, report its object and how long it took."""
    method = getattr(owner, name)

    def timed(self: Any, *args: Any, **kwargs: Any) -> Any:
        began = time.perf_counter()
        result = method(self, *args, **kwargs)
        report(self, time.perf_counter() - began)
        return result

    setattr(owner, name, timed)


def ddqn(*arguments: str) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as said:
        if cli.main(arguments):
            raise SystemExit(said.getvalue())


def peak_memory() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def in_new_process(work: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *args).result()


def timed(*arguments: str, status: int = 0) -> float:
    """The seconds that a whole `ddqn` command takes."""
    began, command = time.perf_counter(), [sys.executable, "-m", "ddqn_cli", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parent)
    if done.returncode != status:
        raise SystemExit(done.stderr)
    return time.perf_counter() - began


def spread(values: Sequence[float], form: str = ",.0f") -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"

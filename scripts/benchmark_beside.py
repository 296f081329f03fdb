"""The parts of `scripts/benchmark` that time this checkout beside an earlier commit.

Both are run as commands, and timed by their own `metrics.csv`, so any release can take part.
"""

import csv
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import benchmark_peer as peer
from benchmark_tools import CLASSIC, in_new_process
from write_results import speed_table

from ddqn_cli.files import as_csv

ROOT = Path(__file__).parents[1]
SMALL_TASKS = ("CartPole-v1", "Taxi-v4", "LunarLander-v3")
ATARI = {"The default on Pong": ["env=pong"], "Nature DQN on Pong": ["env=pong", *CLASSIC]}
_QUIET = ["device=cpu", "eval.every=0", "checkpoint.every=0", "checkpoint.replay=false"]
_STEADY = ["schedule.warmup=4000", "schedule.epsilon.frames=0", "log.every=640"]

Rivals = Mapping[str, Callable[[], float]]  # each gives frames a second


@contextmanager
def checked_out(commit: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        shutil.move(Path(folder, "configs"), Path(folder, "ddqn_cli"))
        yield Path(folder)


def rate(source: Path | None, keys: Sequence[str], seconds: float) -> float:
    """Frames a second from shortly after the warm-up. `source` is a checkout other than this."""
    environment = {k: x for k, x in os.environ.items() if not k.startswith(("GOMP_", "KMP_"))}
    environment |= {"PYTHONPATH": str(source)} if source else {}
    with tempfile.TemporaryDirectory() as folder:
        limits = [f"schedule.max_seconds={seconds + 3}", "schedule.frames=2M", "run.dir=run"]
        command = [sys.executable, "-m", "ddqn_cli", "train", *_QUIET, *_STEADY, *limits, *keys]
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        rows = list(csv.DictReader(Path(folder, "run/metrics.csv").read_text().splitlines()))
    _, first, *_, last = (row for row in rows if row["loss"])
    frames, spent = (float(last[name]) - float(first[name]) for name in ("frames", "seconds"))
    return frames / spent


def slower_of_two(source: Path | None, keys: Sequence[str], seconds: float) -> float:
    with ThreadPoolExecutor(2) as pool:
        return min(pool.map(partial(rate, source, keys), [seconds] * 2))


def small(
    commit: str, extra: Sequence[str], seconds: float, repeats: int, out: Path | None
) -> None:
    with checked_out(commit) as earlier:
        races: dict[str, Rivals] = {}
        for task in SMALL_TASKS:
            keys = [f"env.id={task}", *extra]
            races[task] = {
                commit: partial(rate, earlier, keys, seconds),
                "ddqn": partial(rate, None, keys, seconds),
                "Stable-Baselines3": partial(in_new_process, peer.small_rate, task, seconds),
            }
        _race(races, repeats, out)


def atari(
    commit: str, extra: Sequence[str], seconds: float, repeats: int, out: Path | None
) -> None:
    with checked_out(commit) as earlier:
        races: dict[str, Rivals] = {
            name: {
                commit: partial(rate, earlier, [*keys, *extra], seconds),
                "ddqn": partial(rate, None, [*keys, *extra], seconds),
                "ddqn, two at once": partial(slower_of_two, None, [*keys, *extra], seconds),
            }
            for name, keys in ATARI.items()
        }
        _race(races, repeats, out)


def _race(races: Mapping[str, Rivals], repeats: int, out: Path | None) -> None:
    """The rivals take turns, to share the noise."""
    rows = [
        {"work": work, "trainer": name, "turn": str(turn), "rate": f"{measure():.0f}"}
        for work, rivals in races.items()
        for turn in range(repeats)
        for name, measure in rivals.items()
    ]
    print(speed_table(rows), end="")
    if out:
        out.write_bytes(as_csv(rows[0], rows))

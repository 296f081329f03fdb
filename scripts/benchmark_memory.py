"""The parts of `scripts/benchmark` that fill a replay."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil
from benchmark_tools import CLASSIC, ddqn, in_new_process, peak_memory, watch

from ddqn_cli.training.run import Run

RANDOM_PLAY = ["schedule.update_every=0", "schedule.epsilon.end=1", "schedule.warmup=0"]


def watch_memory() -> list[tuple[int, int]]:
    """A list that gains the transitions held and the resident bytes at each row of metrics."""
    process, marks = psutil.Process(), []

    def mark(run: Run, _: float) -> None:
        marks.append((len(run._agent.replay), process.memory_info().rss))

    watch(Run, "_log_metrics", mark)
    return marks


def bytes_per_transition(game: str, transitions: int, extra: Sequence[str]) -> float:
    """How much the process grows while the last nine tenths of the ring fill."""
    marks = watch_memory()
    with tempfile.TemporaryDirectory() as run:
        ddqn(
            "train",
            *CLASSIC,
            f"env={game}",
            "buffer=prioritized",
            *RANDOM_PLAY,
            f"buffer.capacity={transitions}",
            f"schedule.frames={transitions}steps",
            "log.every=10%",
            "eval.every=0",
            "checkpoint.every=0",
            *extra,
            f"run.dir={run}",
        )
    return (marks[-1][1] - marks[0][1]) / (marks[-1][0] - marks[0][0])


def frames(extra: Sequence[str], games: Sequence[str]) -> None:
    for game in games:
        size = in_new_process(bytes_per_transition, game, 20_000, extra)
        print(f"{game:<20}{size:>7,.0f} bytes a transition", flush=True)


def fill_replay(run: Path, capacity: int, extra: Sequence[str]) -> dict[str, Any]:
    """Play at random until the ring has wrapped by a quarter, with an update now and then."""
    pauses, resident = [], watch_memory()
    watch(Run, "save", lambda _, seconds: pauses.append(seconds))
    ddqn(
        "train",
        *CLASSIC,
        "buffer=prioritized",
        f"buffer.capacity={capacity}",
        f"schedule.frames={5 * capacity}",
        "schedule.warmup=4000",
        "schedule.update_every=4000",
        "schedule.epsilon.end=1",
        "eval.every=0",
        "checkpoint.every=20%",
        "log.every=2%",
        *extra,
        f"run.dir={run}",
    )
    return {"pauses": pauses, "resident": resident, "peak": peak_memory()}


def resume_briefly(run: Path, frames: int) -> dict[str, float]:
    waits: list[float] = []
    born = psutil.Process().create_time()
    watch(Run, "after_step", lambda *_: waits.append(time.time() - born))
    ddqn("resume", str(run), f"schedule.frames={frames + 8000}")
    return {"wait": waits[0], "peak": peak_memory()}


def replay(extra: Sequence[str], capacity: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder)
        filled = in_new_process(fill_replay, run, capacity, extra)
        files = (file for part in ("checkpoints", "replay") for file in (run / part).rglob("*.*"))
        on_disk = sum(file.stat().st_size for file in files)
        resumed = in_new_process(resume_briefly, run, 5 * capacity)

    held, base = filled["resident"][0]
    wrapped = [memory for size, memory in filled["resident"] if size >= capacity]
    training = max(memory for _, memory in filled["resident"])
    pauses = ", ".join(f"{seconds:.1f}" for seconds in filled["pauses"])
    lines = {
        "bytes per transition, at the peak": f"{(filled['peak'] - base) / (capacity - held):,.0f}",
        "memory once the ring has wrapped": f"{wrapped[0] / 1e6:,.0f} MB, "
        f"and {wrapped[-1] / 1e6:,.0f} MB at the end",
        "peak, saves included": f"{filled['peak'] / training - 1:+.1%} on training's",
        "peak of a resume": f"{resumed['peak'] / training - 1:+.1%} on training's",
        "pause for each save": f"{pauses} s",
        "resume, from launch to first step": f"{resumed['wait']:.1f} s",
        "checkpoints and replay on disk": f"{on_disk / 1e6:,.0f} MB",
    }
    print("\n".join(f"{label:<36}{figure}" for label, figure in lines.items()))

"""Speed and memory of real runs on Pong, each in a new process. Run nothing beside it.

scripts/benchmark [speed]    frames per second, where the time goes, and peak memory
scripts/benchmark replay     a replay of 1M frames of 84x84: memory, saves and a resume (8 GB)
scripts/benchmark sweep      two jobs in turn and through joblib; memory and files over many jobs
scripts/benchmark report     a report on 300 made-up runs of 200M frames (1 GB of disk)

Further key=value arguments go to every run, such as device=cuda.
"""

import argparse
import contextlib
import functools
import io
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import benchmark_sweeps
import psutil

from ddqn_cli import cli, hardware
from ddqn_cli.agent.actor import Actor
from ddqn_cli.agent.learner import Learner
from ddqn_cli.envs.lanes import Lanes
from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.training import Trainer

# Every case starts with a short warm-up, and then acts on its network nearly always.
STEADY = ["schedule.warmup=4000", "schedule.epsilon.frames=0", "eval.every=0", "checkpoint.every=0"]
CASES = {
    "quick": ["recipe=quick"],
    # The classic work: Nature CNN, batch 32, Adam, an update per 16 frames.
    "classic": ["recipe=double_dqn", "optim=adam", "env.num_envs=8", "buffer.capacity=100k"],
}
PHASES: dict[str, list[tuple[type, str]]] = {
    "emulator": [(Lanes, "step")],
    "acting": [(Lanes, "observations"), (Actor, "act")],
    "sampling": [(ReplayBuffer, name) for name in ("add", "sample", "prioritize")],
    "update": [(Learner, "update"), (Learner, "sync_target")],
}
UNTIMED_UPDATES = 20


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
    with contextlib.redirect_stdout(io.StringIO()):
        if status := cli.main(arguments):
            raise SystemExit(status)


def peak_memory() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def in_new_process(work: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *args).result()


def time_phases(overrides: Sequence[str]) -> dict[str, float]:
    spent: Counter[str] = Counter()

    def add(phase: str, _: Any, seconds: float) -> None:
        spent.update({phase: seconds})

    def after_pass(trainer: Trainer, seconds: float) -> None:
        spent.update({"total": seconds, "frames": trainer._settings.frames_per_pass})
        if trainer._ledger.updates <= UNTIMED_UPDATES:
            spent.clear()

    for phase, methods in PHASES.items():
        for owner, name in methods:
            watch(owner, name, functools.partial(add, phase))
    watch(Trainer, "_advance", after_pass)
    with tempfile.TemporaryDirectory() as run:
        ddqn("train", *overrides, f"run.dir={run}")
    return {**spent, "memory": peak_memory()}


def speed(extra: Sequence[str], seconds: float, repeats: int) -> None:
    cores = hardware.usable_cores()
    counts = sorted({count for count in (1, 2, 4, 8) if count < cores} | {cores})
    print("case     threads  frames/s (range)      " + "".join(f"{p:>10}" for p in PHASES), end="")
    print("      peak")
    for case, overrides in CASES.items():
        runs: dict[int, list[dict[str, float]]] = {threads: [] for threads in counts}
        for threads in counts * repeats:  # alternating, so that a noisy minute hits them alike
            limits = [f"threads={threads}", f"schedule.max_seconds={seconds}"]
            runs[threads].append(
                in_new_process(time_phases, [*overrides, *STEADY, *limits, *extra])
            )
        for threads, results in runs.items():
            rates = [each["frames"] / each["total"] for each in results]
            rate = f"{statistics.median(rates):,.0f} ({min(rates):,.0f} to {max(rates):,.0f})"
            shares = (statistics.fmean(r[phase] / r["total"] for r in results) for phase in PHASES)
            peak = max(each["memory"] for each in results) / 1e6
            split = "".join(f"{share:>10.0%}" for share in shares)
            print(f"{case:<9}{threads:>7}  {rate:<22}{split}{peak:>7,.0f} MB", flush=True)


def fill_replay(run: Path, capacity: int, extra: Sequence[str]) -> dict[str, Any]:
    """Play at random until the ring has wrapped by a quarter, with an update now and then."""
    process, pauses, resident = psutil.Process(), [], []

    def note_memory(trainer: Trainer, _: float) -> None:
        resident.append((len(trainer._parts.replay), process.memory_info().rss))

    watch(Trainer, "save", lambda _, seconds: pauses.append(seconds))
    watch(Trainer, "_log_metrics", note_memory)
    ddqn(
        *("train", *CASES["classic"], "buffer=prioritized", f"buffer.capacity={capacity}"),
        *(f"schedule.frames={5 * capacity}", "schedule.warmup=4000", "schedule.update_every=4000"),
        *("schedule.epsilon.end=1", "eval.every=0", "checkpoint.every=20%", "log.every=2%"),
        *(*extra, f"run.dir={run}"),
    )
    return {"pauses": pauses, "resident": resident, "peak": peak_memory()}


def resume_briefly(run: Path, frames: int) -> dict[str, float]:
    waits: list[float] = []
    born = psutil.Process().create_time()
    watch(Trainer, "_advance", lambda *_: waits.append(time.time() - born))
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


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("--seconds", type=float, default=12, help="length of each speed run")
    parser.add_argument("--repeats", type=int, default=3, help="speed runs for each row")
    parser.add_argument("--capacity", type=int, default=1_000_000, help="for `replay`")
    flags = parser.parse_intermixed_args()
    extra = [word for word in flags.words if word not in ("speed", "replay", "sweep", "report")]

    found = hardware.describe(hardware.choose_runtime("auto", "auto", "auto"))
    print(*found["hardware"].values(), f"{hardware.usable_cores()} cores", sep=", ")
    print(*(f"{name} {version}" for name, version in found["packages"].items()), sep=", ")
    if "replay" in flags.words:
        replay(extra, flags.capacity)
    elif "sweep" in flags.words:
        benchmark_sweeps.sweep(extra, flags.repeats)
    elif "report" in flags.words:
        benchmark_sweeps.report()
    else:
        speed(extra, flags.seconds, flags.repeats)


if __name__ == "__main__":
    main()

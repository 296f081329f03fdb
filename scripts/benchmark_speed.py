"""The parts of `scripts/benchmark` that time training. Rivals alternate, to share the noise."""

import functools
import math
import statistics
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import benchmark_peer as peer
from benchmark_tools import CLASSIC, ddqn, in_new_process, peak_memory, spread, timed, watch

from ddqn_cli import evaluate, hardware
from ddqn_cli.agent.actor import Actor
from ddqn_cli.agent.engines import Engine
from ddqn_cli.envs.batch import EnvBatch
from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.runs.directory import read_record, stamped
from ddqn_cli.training import runtime
from ddqn_cli.training.evaluation import describe_scores
from ddqn_cli.training.run import Run

# A short warm-up, and then the network chooses nearly every action.
STEADY = ["schedule.warmup=4000", "schedule.epsilon.frames=0", "eval.every=0", "checkpoint.every=0"]
PHASES: dict[str, list[tuple[type, str]]] = {
    "emulator": [(EnvBatch, "step_async"), (EnvBatch, "step_wait")],
    "acting": [(EnvBatch, "observations"), (Actor, "act")],
    "replay": [(ReplayBuffer, name) for name in ("add", "sample", "update_priorities")],
    "update": [(Engine, "update"), (Engine, "sync_target")],
}
UNTIMED_FRAMES = 640  # after the warm-up
GFLOP_PER_FRAME = 2.85 / 16  # of the Nature DQN work: a double update, and acting

Timing = dict[str, float]


def time_phases(overrides: Sequence[str], seconds: float) -> Timing:
    """A real run, timed for `seconds` from shortly after its warm-up."""
    spent: Counter[str] = Counter()
    clock = [0.0]

    def add(phase: str, _: Any, seconds: float) -> None:
        spent.update({phase: seconds})

    def after_pass(run: Run, _: float) -> None:
        state = run.state
        spent.update({"total": state.seconds - clock[0], "frames": run.settings.frames_per_step})
        clock[0] = state.seconds
        if state.frames <= state.learning_starts + UNTIMED_FRAMES:
            spent.clear()
        if spent["total"] >= seconds:
            state.finish_requested_at = run.settings.schedule.frames

    for phase, methods in PHASES.items():
        for owner, name in methods:
            watch(owner, name, functools.partial(add, phase))
    watch(Run, "after_step", after_pass)
    with tempfile.TemporaryDirectory() as run:
        ddqn("train", *STEADY, "checkpoint.replay=false", *overrides, f"run.dir={run}")
    return {**spent, "rate": spent["frames"] / spent["total"], "memory": peak_memory()}


def race(cases: Mapping[str, Sequence[str]], seconds: float, repeats: int) -> None:
    runs: dict[str, list[Timing]] = {case: [] for case in cases}
    for case in [*cases] * repeats:
        runs[case].append(in_new_process(time_phases, cases[case], seconds))
    show(runs)


def show(runs: Mapping[str, Sequence[Timing]]) -> None:
    print(f"{'':<34}{'frames/s (range)':<26}{''.join(f'{p:>10}' for p in PHASES)}      peak")
    for case, results in runs.items():
        shares = (statistics.fmean(r.get(p, 0) / r["total"] for r in results) for p in PHASES)
        split, peak = "".join(f"{x:>10.0%}" for x in shares), max(r["memory"] for r in results)
        print(f"{case:<34}{spread([r['rate'] for r in results]):<26}{split}{peak / 1e6:>7,.0f} MB")


def best_peer(threads: int, seconds: float) -> int:
    rates = {n: in_new_process(peer.peer_rate, n, threads, seconds) for n in peer.LANE_COUNTS}
    print("The peer, by environments:", ", ".join(f"{n}: {x:.0f}" for n, x in rates.items()))
    return max(rates, key=rates.__getitem__)


def classic(extra: Sequence[str], seconds: float, repeats: int) -> None:
    threads = runtime.choose_runtime("cpu", "auto").threads
    lanes, precisions = best_peer(threads, seconds), ["fp32", *["bf16"] * hardware.has_bf16()]
    cases = {name: ["device=cpu", f"precision={name}"] for name in precisions}
    cases["fp32, plain store"] = [*cases["fp32"], "buffer.store=plain"]
    theirs, bare, runs = [], [], {case: list[Timing]() for case in cases}
    matrix: dict[str, list[float]] = {name: [] for name in precisions}
    for _ in range(repeats):
        theirs.append(in_new_process(peer.peer_rate, lanes, threads, seconds))
        for case, keys in cases.items():
            runs[case].append(in_new_process(time_phases, [*CLASSIC, *keys, *extra], seconds))
        bare.append(peer.emulator_rate("pong", 1))
        for name, rates in matrix.items():
            rates.append(in_new_process(peer.matrix_rate, threads, name))

    show(runs)
    print(f"The peer, with {lanes} environments: {spread(theirs)} frames/s")
    print(f"A bare emulator: {spread(bare)} frames/s")
    for name, rates in matrix.items():
        ours = [run["rate"] for run in runs[name]]
        limit = 1 / (GFLOP_PER_FRAME / statistics.median(rates) + 1 / statistics.median(bare))
        ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
        print(
            f"{name}: {spread(ratios, '.2f')} times the peer. Matrices reach {spread(rates)} "
            f"GFLOP/s, which allows {limit:,.0f} frames/s, and we reach "
            f"{statistics.median(ours) / limit:.0%} of that."
        )


def cores(extra: Sequence[str], seconds: float, repeats: int) -> None:
    count = hardware.usable_cores()
    splits = [(threads, 0) for threads in sorted({1, min(2, count), min(4, count), count})]
    splits += [(threads, count - threads) for threads in (1, 2, 4) if threads < count]
    cases = {
        f"{name}, threads={t}, workers={w}": [*keys, f"threads={t}", f"env.workers={w}", *extra]
        for name, keys in {"quick": ["recipe=quick"], "classic": CLASSIC}.items()
        for t, w in splits
    }
    cases["quick, overlap=false"] = ["recipe=quick", "overlap=false", *extra]
    race(cases, seconds, repeats)


def emulation(extra: Sequence[str], games: Sequence[str], seconds: float, repeats: int) -> None:
    """Whole passes of the loop at 84x84, with random actions and no updates."""
    idle = [*CLASSIC, "schedule.update_every=0", "schedule.epsilon.end=1", "env.num_envs=16"]
    for game in games:
        shares: dict[int, list[float]] = {0: [], hardware.usable_cores(): []}
        for workers in [*shares] * repeats:
            keys = [*idle, f"env={game}", "threads=1", f"env.workers={workers}", *extra]
            ours = in_new_process(time_phases, keys, seconds / 4)["rate"]
            shares[workers].append(ours / peer.emulators_rate(game, seconds / 4, max(workers, 1)))
        found = (f"workers={n}: {spread(each, '.0%')}" for n, each in shares.items())
        print(f"{game:<12}of the bare rate with", "; ".join(found), flush=True)


def scale(extra: Sequence[str], seconds: float, repeats: int) -> None:
    """Each replay is full before the clock starts."""
    cases = {
        f"classic, {size:,} transitions": [
            *CLASSIC,
            "buffer=prioritized",
            f"buffer.capacity={size}",
            f"schedule.warmup={size}steps",
            *extra,
        ]
        for size in (10_000, 100_000)
    }
    race(cases, seconds, repeats)


def pong(extra: Sequence[str], seeds: Sequence[str]) -> None:
    """A run stops by its own short evaluation, which may be lucky, so 30 new episodes judge it."""
    folder, times = stamped("benchmark").absolute(), []
    print(f"The runs are kept in {folder}")
    for seed in seeds:
        keys = "env=pong", "device=cpu", f"seed={seed}", "schedule.stop_score=18", *extra
        took = timed("train", *keys, f"run.dir={folder / seed}")
        end, fresh = read_record(folder / seed), evaluate(folder / seed, ["num_envs=15"])
        times.append(took if fresh["mean"] >= 18 else math.inf)
        print(
            f"seed {seed}: {end.frames:,} frames, {took:.0f} s, {describe_scores(fresh)}",
            flush=True,
        )
    print(f"{sum(map(math.isfinite, times))} of {len(times)} seeds reached +18: {spread(times)} s.")

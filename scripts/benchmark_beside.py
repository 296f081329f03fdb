"""The parts of `scripts/benchmark` that time this checkout beside an earlier commit.

A shared machine's speed drifts from second to second. So the trainers run at once and take turns,
a quarter of a second each, while the others are suspended. Each is timed by its own clock.
"""

import csv
import io
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmark_tools import CLASSIC
from write_results import speed_table

from ddqn_cli.files import as_csv

ROOT = Path(__file__).parents[1]
SMALL_TASKS = ("CartPole-v1", "Taxi-v4", "LunarLander-v3")
_FIRST_RELEASE = "f5256c3"  # its threads always spin, which is the fastest way for a run alone
_QUIET = ["device=cpu", "eval.every=0", "checkpoint.every=0", "checkpoint.replay=false"]
_STEADY = ["schedule.warmup=4000", "schedule.epsilon.frames=0", "log.every=640"]
_AS_RELEASED = ["agent.curiosity=0", "buffer=uniform", "agent.average_updates=0"]

_TURN_SECONDS = 0.25


class Trainer(NamedTuple):
    keys: Sequence[str]
    source: Path | None = None  # a checkout other than this
    copies: int = 1  # that run at once; the slowest counts
    peer_task: str | None = None  # for Stable-Baselines3, in place of ddqn

    def start(self, folder: Path, seconds: float) -> subprocess.Popen[bytes]:
        limits = [f"schedule.max_seconds={seconds}", "schedule.frames=2M", "run.dir=run"]
        words, source = (
            ["-m", "ddqn_cli", "train", *_QUIET, *_STEADY, *limits, *self.keys],
            self.source,
        )
        if self.peer_task:
            call = f"print(benchmark_peer.small_rate({self.peer_task!r}, {seconds * 0.8}))"
            words, source = ["-c", f"import benchmark_peer; {call}"], ROOT / "scripts"
        variables = {k: x for k, x in os.environ.items() if not k.startswith(("GOMP_", "KMP_"))}
        variables |= {"PYTHONPATH": str(source)} if source else {}
        with (folder / "output").open("w") as output:
            command = [sys.executable, *words]
            return subprocess.Popen(
                command, cwd=folder, env=variables, stdout=output, stderr=output
            )

    def rate(self, folder: Path) -> float:
        """Frames a second from shortly after the warm-up, with the pauses counted in."""
        if self.peer_task:
            return float((folder / "output").read_text().split()[-1])
        rows = csv.DictReader((folder / "run/metrics.csv").read_text().splitlines())
        _, first, *_, last, _ = (row for row in rows if row["loss"])
        frames, spent = (float(last[name]) - float(first[name]) for name in ("frames", "seconds"))
        return frames / spent


@contextmanager
def checked_out(commit: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        shutil.move(Path(folder, "configs"), Path(folder, "ddqn_cli"))
        yield Path(folder)


def rates(trainers: Sequence[Trainer], seconds: float) -> list[float]:
    """The frames that each trains in a second of its own turns."""
    with ExitStack() as stack:
        teams = []
        for trainer in trainers:
            team = {}
            for _ in range(trainer.copies):
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                team[folder] = process = trainer.start(folder, (seconds + 2) * len(trainers))
                stack.callback(process.kill)
                process.send_signal(signal.SIGSTOP)
            teams.append(team)
        for team in itertools.cycle(teams):  # one that has ended keeps its turn
            for process in team.values():
                process.send_signal(signal.SIGCONT)
            time.sleep(_TURN_SECONDS)
            for folder, process in team.items():
                process.send_signal(signal.SIGSTOP)
                if process.poll():
                    raise SystemExit((folder / "output").read_text())
            if all(process.poll() == 0 for each in teams for process in each.values()):
                break
        return [len(teams) * min(map(x.rate, y)) for x, y in zip(trainers, teams, strict=True)]


def small(
    commit: str, extra: Sequence[str], seconds: float, repeats: int, out: Path | None
) -> None:
    with checked_out(commit) as earlier:
        races = {}
        for task in SMALL_TASKS:
            keys = [f"env.id={task}", *extra]
            races[task] = {
                commit: Trainer(keys, earlier),
                "ddqn, with 0.2.0's settings": Trainer([*keys, *_AS_RELEASED]),
                "ddqn, `agent.curiosity=0`": Trainer([*keys, "agent.curiosity=0"]),
                "ddqn": Trainer(keys),
                "Stable-Baselines3": Trainer([], peer_task=task),
            }
        _race(races, seconds, repeats, out)


def atari(
    commit: str, extra: Sequence[str], seconds: float, repeats: int, out: Path | None
) -> None:
    pong, nature = ["env=pong", *extra], ["env=pong", *CLASSIC, "log.every=96", *extra]
    with checked_out(commit) as earlier, checked_out(_FIRST_RELEASE) as first:

        def race(keys: Sequence[str]) -> dict[str, Trainer]:
            return {
                commit: Trainer(keys, earlier),
                "ddqn": Trainer(keys),
                "ddqn, two at once": Trainer(keys, copies=2),
            }

        in_turn = {"ddqn, `overlap=false`": Trainer([*pong, "overlap=false"])}
        races = {"The default on Pong": race(pong) | in_turn}
        for name, keys in (("", nature), (", `precision=fp32`", [*nature, "precision=fp32"])):
            races[f"Nature DQN{name}"] = {_FIRST_RELEASE: Trainer(keys, first)} | race(keys)
        _race(races, seconds, repeats, out)


def _race(
    races: Mapping[str, Mapping[str, Trainer]], seconds: float, repeats: int, out: Path | None
) -> None:
    rows = [
        {"work": work, "trainer": name, "turn": str(turn), "rate": f"{rate:.0f}"}
        for work, trainers in races.items()
        for turn in range(repeats)
        for name, rate in zip(trainers, rates([*trainers.values()], seconds), strict=True)
    ]
    print(speed_table(rows), end="")
    if out:
        out.write_bytes(as_csv(rows[0], rows))

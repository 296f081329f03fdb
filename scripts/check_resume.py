"""Checks that an interrupted run equals the straight one. Every leg is a new process.

scripts/check_resume games [GAME ...]   on every ROM: stop by a signal twice, move, and resume
scripts/check_resume kills              kill one run at 100 random moments, saves included
scripts/check_resume                    both

Equal means every weights file, every CSV value that is not a timing, and every frame and row of
the replay. The runs have sticky actions, three lanes, prioritized replay and a ring that wraps.
"""

import argparse
import contextlib
import csv
import hashlib
import io
import multiprocessing
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ddqn_cli import cli
from ddqn_cli.config.games import all_games
from ddqn_cli.hardware import usable_cores
from ddqn_cli.runs.checkpoint import list_checkpoints, read_checkpoint
from ddqn_cli.runs.directory import read_record
from ddqn_cli.runs.metrics import FILES
from ddqn_cli.runs.writer import RunWriter
from ddqn_cli.training.run import Run

SETTINGS = [
    "recipe=smoke",
    "threads=1",
    "device=cpu",
    "env.sticky_prob=0.25",
    "env.num_envs=3",
    "buffer=prioritized",
    "buffer.capacity=1100",
    "env.screen_size=84",
    "eval.episodes=1",
    "model.convs=[[4,8,8]]",
    "model.hidden=[16]",
    "agent.batch_size=8",
    "schedule.update_every=64",
    "env.max_episode_frames=700",
    "eval.env.max_episode_frames=100",
    "schedule.epsilon.end=0.5",  # an untrained network alone would hardly touch the controls
]
GAME_FRAMES, KILL_FRAMES = 5000, 40_000
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)

# New processes are forked from one that has imported the libraries, and never made an emulator.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["ddqn_cli.commands.train", "torch._dynamo"])


class Leg:
    """One `ddqn` command in a process of its own, which shows how far it has come."""

    def __init__(self, arguments: Sequence[str], stop: tuple[int, int] | None = None) -> None:
        self.frames, self.saving, self.saved = (PROCESSES.RawValue("q", 0) for _ in range(3))
        shared = (self.frames, self.saving, self.saved)
        self.process = PROCESSES.Process(target=run_command, args=(arguments, stop, *shared))
        self.process.start()

    def wait_until(self, condition: Callable[[], object]) -> None:
        while self.process.is_alive() and not condition():
            time.sleep(0.001)

    def status(self) -> int | None:
        self.process.join()
        return self.process.exitcode


def run_command(
    arguments: Sequence[str], stop: tuple[int, int] | None, frames: Any, saving: Any, saved: Any
) -> None:
    advance, save = Run.after_step, RunWriter.save

    def watched_advance(run: Run, episodes: Any) -> None:
        advance(run, episodes)
        frames.value = run.state.frames
        if stop and frames.value >= stop[0]:
            signal.raise_signal(stop[1])

    def watched_save(writer: RunWriter, at: int, *rest: Any) -> None:
        saving.value = 1
        save(writer, at, *rest)
        saving.value, saved.value = 0, at

    with (
        patch.object(Run, "after_step", watched_advance),
        patch.object(RunWriter, "save", watched_save),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        sys.exit(cli.main(arguments))


def results(run: Path) -> dict[str, object]:
    found: dict[str, object] = {f.name: f.read_bytes() for f in run.glob("weights/*.safetensors")}
    for name in FILES:
        rows = csv.DictReader((run / name).read_text().splitlines())
        found[name] = [[cell for key, cell in row.items() if "second" not in key] for row in rows]
    checkpoint = read_checkpoint(list_checkpoints(run)[0])
    digest, oldest = hashlib.sha256(), checkpoint.state["replay"]["oldest"]
    for lane, start, frames, rows_held in checkpoint.blocks(by_lane=True):
        for number in range(max(0, oldest[lane] - start), len(frames)):
            digest.update(frames[number].tobytes() + rows_held[number].tobytes())
    return found | {"replay": digest.digest(), "exact": read_record(run).exact}


def compare(straight: Path, interrupted: Path) -> list[str]:
    ours, theirs = results(straight), results(interrupted)
    return [f"{name} differs" for name in ours | theirs if ours.get(name) != theirs.get(name)]


def check_game(game: str, seed: int) -> list[str]:
    rng = random.Random(f"{game} {seed}")
    train = ["train", *SETTINGS, f"env={game}", f"seed={seed}", f"schedule.frames={GAME_FRAMES}"]
    train += ["eval.every=100%", "checkpoint.every=2000"]
    first = rng.randrange(GAME_FRAMES // 10, GAME_FRAMES // 2)
    stops = [(at, rng.choice(STOPS)) for at in (first, first + rng.randrange(100, 2000))]
    with tempfile.TemporaryDirectory() as folder:
        straight, run = Path(folder, "straight"), Path(folder, "run")
        statuses = [Leg([*train, f"run.dir={straight}"]).status()]
        statuses.append(Leg([*train, f"run.dir={run}"], stops[0]).status())
        run = run.rename(Path(folder, "moved"))
        statuses += [Leg(["resume", str(run)], stop).status() for stop in (stops[1], None)]
        if statuses != [0, *(128 + number for _, number in stops), 0]:
            return [f"exit statuses {statuses}"]
        return compare(straight, run)


def check_games(games: Sequence[str], seed: int, jobs: int) -> bool:
    failed = 0
    with ThreadPoolExecutor(jobs) as pool:
        outcomes = pool.map(lambda game: check_game(game, seed), games)
        for game, problems in zip(games, outcomes, strict=True):
            print(f"{game:<22}{'; '.join(problems) or 'identical'}", flush=True)
            failed += bool(problems)
    print(f"{len(games) - failed} of {len(games)} games identical after two stops and a move")
    return not failed


def kill_once(train: Sequence[str], frames: int, rng: random.Random) -> tuple[Leg, str]:
    """Start the run, and kill it as it starts, some time after `frames`, or in the next save."""
    leg, aim = Leg(train), rng.choice(["start", "anywhere", "anywhere", "save"])
    if aim == "start":
        deadline = time.monotonic() + rng.uniform(0, 1.2)
        leg.wait_until(lambda: leg.frames.value or time.monotonic() > deadline)
    else:
        leg.wait_until(lambda: leg.frames.value >= frames)
        leg.wait_until(lambda: aim != "save" or leg.saving.value)
        time.sleep(rng.uniform(0, 0.02))
    leg.process.kill()
    leg.process.join()
    return leg, "saving" if leg.saving.value else "running" if leg.frames.value else "starting"


def check_kills(count: int, seed: int) -> bool:
    rng, problems = random.Random(seed), []
    moments: Counter[str] = Counter()
    train = ["train", *SETTINGS, f"seed={seed}", f"schedule.frames={KILL_FRAMES}"]
    train += ["checkpoint.every=300", "eval.every=2000"]
    with tempfile.TemporaryDirectory() as folder:
        straight, run = Path(folder, "straight"), Path(folder, "run")
        statuses, saved = [Leg([*train, f"run.dir={straight}"]).status()], 0
        for frames in sorted(rng.sample(range(1, KILL_FRAMES * 9 // 10), count)):
            leg, moment = kill_once([*train, f"run.dir={run}"], frames, rng)
            moments[moment] += 1
            if leg.status() != -signal.SIGKILL:
                problems.append(f"a leg ended by itself with status {leg.status()}")
            saved = max(saved, leg.saved.value)
            kept = [read_checkpoint(path) for path in list_checkpoints(run)]
            if saved and (not kept or kept[0].frames < saved):
                problems.append(f"the checkpoint at {saved} frames was lost")
            for checkpoint in kept[:2]:
                checkpoint.verify_replay()
        statuses.append(Leg([*train, f"run.dir={run}"]).status())
        problems += [f"exit statuses {statuses}"] if any(statuses) else compare(straight, run)
        problems += [f"{path.name} was set aside" for path in run.glob("damaged/*")]
    when = ", ".join(f"{number} while {moment}" for moment, number in moments.most_common())
    print(f"{count} kills ({when}): {'; '.join(problems) or 'identical, and nothing lost'}")
    return not problems


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=["games", "kills"], help=argparse.SUPPRESS)
    parser.add_argument("games", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the runs and of the moments")
    parser.add_argument("--jobs", type=int, default=usable_cores(), help="games checked at a time")
    flags = parser.parse_args()
    passed = True
    if flags.part != "kills":
        passed &= check_games(flags.games or all_games(), flags.seed, flags.jobs)
    if flags.part != "games":
        passed &= check_kills(flags.kills, flags.seed)
    sys.exit(not passed)


if __name__ == "__main__":
    main()

"""Speed and memory of real runs, each in a new process. Run nothing beside it.

scripts/benchmark [classic]  Nature DQN throughput beside Stable-Baselines3, and the CPU's limits
scripts/benchmark small      CartPole, Taxi and LunarLander beside an earlier commit and that peer
scripts/benchmark atari      the default and Nature DQN beside earlier commits, and two at once
scripts/benchmark pong       the default's time to +18 on ten seeds
scripts/benchmark cores      threads and workers: frames a second, and where the time goes
scripts/benchmark emulation  playing, preprocessing and storing, against bare emulators
scripts/benchmark frames     the replay's bytes for a transition of 84x84, game by game
scripts/benchmark scale      the speed with ten times the replay
scripts/benchmark replay     a replay of 1M transitions: memory, saves and a resume
scripts/benchmark start      --help, list, mistyped keys, first progress, and a sweep's first job
scripts/benchmark sweep      two jobs in turn and through joblib; memory and files over many jobs
scripts/benchmark report     a report on 300 made-up runs of 200M frames (1 GB of disk)

Several may be named. Further key=value arguments go to every run of ours.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import benchmark_beside as beside
import benchmark_memory as memory
import benchmark_speed as speed
import benchmark_start as start
import benchmark_sweeps as sweeps
from benchmark_tools import GAMES

from ddqn_cli import hardware
from ddqn_cli.training import runtime


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("--seconds", type=float, default=8, help="length of each timed run")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs for each row")
    parser.add_argument("--capacity", type=int, default=1_000_000, help="for `replay`")
    parser.add_argument("--games", default=",".join(GAMES), help="for `emulation` and `frames`")
    parser.add_argument("--seeds", default=",".join(map(str, range(30, 40))), help="for `pong`")
    parser.add_argument("--beside", default="91131b7", help="the commit for `small` and `atari`")
    parser.add_argument("--csv", type=Path, help="a file for every timing of `small` or `atari`")
    flags = parser.parse_intermixed_args()
    extra, games = [word for word in flags.words if "=" in word], flags.games.split(",")
    effort = flags.seconds, flags.repeats
    topics: dict[str, Callable[[], None]] = {
        "classic": lambda: speed.classic(extra, *effort),
        "small": lambda: beside.small(flags.beside, extra, *effort, flags.csv),
        "atari": lambda: beside.atari(flags.beside, extra, *effort, flags.csv),
        "pong": lambda: speed.pong(extra, flags.seeds.split(",")),
        "cores": lambda: speed.cores(extra, *effort),
        "emulation": lambda: speed.emulation(extra, games, *effort),
        "frames": lambda: memory.frames(extra, games),
        "scale": lambda: speed.scale(extra, *effort),
        "replay": lambda: memory.replay(extra, flags.capacity),
        "start": lambda: start.start_up(flags.repeats),
        "sweep": lambda: sweeps.sweep(extra, flags.repeats),
        "report": sweeps.report,
    }
    asked = [word for word in flags.words if "=" not in word] or ["classic"]
    if unknown := [word for word in asked if word not in topics]:
        parser.error(f"there is no benchmark {unknown[0]}. Choices: {', '.join(topics)}")

    found = runtime.describe(runtime.choose_runtime("auto", "auto"))
    print(*found["hardware"].values(), f"{hardware.usable_cores()} cores", sep=", ")
    print(*(f"{name} {version}" for name, version in found["packages"].items()), sep=", ")
    for topic in asked:
        print(f"\n{topic}", flush=True)
        topics[topic]()


if __name__ == "__main__":
    main()

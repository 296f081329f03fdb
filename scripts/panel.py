"""Compares settings on nine games, at equal time, through `ddqn train --multirun` and its report.

scripts/panel 'default=' 'longer returns=agent.n_step=10' --seconds 200 --seeds 100,101

Each candidate is LABEL=OVERRIDES, and the first is the baseline. Its budget is the frames that it
trains in that many seconds on one core. Typed again, the command continues. Keep a change only if
the IQM gains, and confirm the last choice on new seeds.
"""

import argparse
import shlex
import sys
from pathlib import Path

from benchmark_speed import time_phases
from benchmark_tools import in_new_process

from ddqn_cli.cli import main as ddqn
from ddqn_cli.runs.directory import folder_name, read_record, runs_in

GAMES = "pong,breakout,boxing,seaquest,freeway,space_invaders,ms_pacman,crazy_climber,enduro"
COMMON = ["threads=1", "env.sticky_prob=0.25", "eval.every=100%", "checkpoint.every=0"]
COMMON += ["checkpoint.replay=false"]


def budget(folder: Path, keys: list[str], seconds: float) -> int:
    """A candidate is timed once, on Pong, so that its seeds share one budget."""
    if runs := runs_in(folder):
        return read_record(runs[0]).settings.schedule.frames
    rate = in_new_process(time_phases, ["threads=1", *keys], 8)["rate"]
    return int(round(rate * seconds, -3))


def main() -> None:
    parser = argparse.ArgumentParser(
        "scripts/panel", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("candidates", nargs="+", metavar="LABEL=OVERRIDES")
    parser.add_argument("--seconds", type=float, default=200, help="for each run (%(default)s)")
    parser.add_argument("--seeds", default="100", help="separated by commas (%(default)s)")
    parser.add_argument("--games", default=GAMES, help="separated by commas (%(default)s)")
    parser.add_argument("--folder", type=Path, default="outputs/panel", help="(%(default)s)")
    flags = parser.parse_args()

    candidates = dict(each.partition("=")[::2] for each in flags.candidates)
    for label, overrides in candidates.items():
        folder, keys = flags.folder / folder_name(label), shlex.split(overrides)
        keys += [f"schedule.frames={budget(folder, keys, flags.seconds)}", f"run.label={label}"]
        jobs = [f"env={flags.games}", f"seed={flags.seeds}", "--multirun", "launcher=joblib"]
        if status := ddqn(["train", *jobs, *COMMON, *keys, f"run.dir={folder}"]):
            sys.exit(status)
    sys.exit(ddqn(["report", str(flags.folder), f"baseline={next(iter(candidates))}"]))


if __name__ == "__main__":
    main()

"""Runs `ddqn tune` on a task, and adds a row for each seed of its check to the manual's file.

python scripts/measure_tune.py outputs/tune 25k CartPole-v1 [KEY=VALUE ...]
"""

import csv
import resource
import subprocess
import sys
from pathlib import Path

from ddqn_cli.runs.directory import read_record, runs_in

DOCS = Path(__file__).parents[1] / "docs"
COLUMNS = ("task", "frames", "cpu_seconds", "winner", "seed", "tuned", "default")


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def rows_of(folder: Path, frames: str, task: str, *more: str) -> list[tuple[object, ...]]:
    keys = [f"env.id={task}", f"schedule.frames={frames}", "threads=1", f"run.dir={folder}"]
    before = cpu_seconds()
    subprocess.run([sys.executable, "-m", "ddqn_cli", "tune", *keys, *more], check=True)
    search = " ".join([task, *more]), frames, round(cpu_seconds() - before)
    records = {run.name: read_record(run) for run in runs_in(folder / "check")}
    rows = []
    for name, record in records.items():
        winner, _, seed = name.rpartition(",")
        if winner:
            scores = (round(x.score or 0, 2) for x in (record, records[seed]))
            rows.append((*search, winner.replace(",", " "), record.settings.seed, *scores))
    return rows or [(*search, "default", "", "", "")]


if __name__ == "__main__":
    rows = rows_of(Path(sys.argv[1]), *sys.argv[2:])
    with (DOCS / "measurements/tune.csv").open("a", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows if file.tell() else [COLUMNS, *rows])

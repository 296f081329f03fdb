"""Runs `ddqn tune` on tasks, and adds a row for each seed of its check to the manual's file.

python scripts/measure_tune.py outputs/tune 25k CartPole-v1 inventory:Shop
"""

import csv
import os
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


def rows_of(task: str, frames: str, folder: Path) -> list[tuple[object, ...]]:
    keys = [f"env.id={task}", f"schedule.frames={frames}", "threads=1", f"run.dir={folder}"]
    before, variables = cpu_seconds(), os.environ | {"PYTHONPATH": str(DOCS / "examples")}
    subprocess.run([sys.executable, "-m", "ddqn_cli", "tune", *keys], check=True, env=variables)
    search = task, frames, round(cpu_seconds() - before)
    records = {run.name: read_record(run) for run in runs_in(folder / "check")}
    rows = []
    for name, record in records.items():
        winner, _, seed = name.rpartition(",")
        if winner:
            scores = (round(x.score or 0, 2) for x in (record, records[seed]))
            rows.append((*search, winner.replace(",", " "), record.settings.seed, *scores))
    return rows or [(*search, "default", "", "", "")]


if __name__ == "__main__":
    folder, frames, *tasks = sys.argv[1:]
    for task in tasks:
        rows = rows_of(task, frames, Path(folder, task.replace(":", ".")))
        with (DOCS / "measurements/tune.csv").open("a", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(
                rows if file.tell() else [COLUMNS, *rows]
            )

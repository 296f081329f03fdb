"""Learn from each log of `log_tasks`, check the estimates, and set d3rlpy's scores beside that.

python scripts/logs_table.py FOLDER PYTHON_WITH_D3RLPY SEED...    # appends to FOLDER/logs.csv
"""

import contextlib
import csv
import itertools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from log_tasks import KINDS, RULES, play, write_log

import ddqn_cli

ESTIMATES = ("log_score", "estimate", "low", "high", "horizon", "agreement", "uncovered")
COLUMNS = ("task", "log", "seed", "method", "score", "seconds", "within_horizon", *ESTIMATES)
PEER_UPDATES = 3000


def ours(file: Path) -> dict[str, Any]:
    """No simulator is named in training. `within_horizon` is what the estimate is of."""
    (task, kind, seed), run, began = file.stem.split(","), file.with_suffix(""), time.process_time()
    keys = {"data.path": f"'{file}'", "seed": seed, "run.dir": run, "threads": 1}
    with contextlib.redirect_stdout(None):
        ddqn_cli.train(keys | {"eval.every": "100%", "checkpoint.every": "100%"})
    seconds = round(time.process_time() - began, 1)
    *_, last = csv.DictReader((run / "evaluations.csv").read_text().splitlines())
    row = {name: float(last[f"data.{name}"]) for name in ESTIMATES}
    episodes = play(task, ddqn_cli.load_policy(run).act)
    row["score"] = statistics.fmean(map(sum, episodes))
    row["within_horizon"] = statistics.fmean(sum(x[: int(row["horizon"])]) for x in episodes)
    names = {"task": task, "log": kind, "seed": seed, "method": "ddqn", "seconds": seconds}
    return names | {name: round(value, 2) for name, value in row.items()}


def measured(folder: Path, python: str, seed: int) -> Iterator[dict[str, Any]]:
    files = []
    for task, kind in itertools.product(RULES, KINDS):
        files.append(folder / f"{task},{kind},{seed}.csv")
        write_log(files[-1], task, kind, seed)
        yield ours(files[-1])
    script = Path(__file__).with_name("logs_peer.py")
    command = [python, str(script), str(PEER_UPDATES), "cloning,cql", *map(str, files)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as peer:
        yield from map(json.loads, peer.stdout or ())


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    with (folder / "logs.csv").open("a", 1) as stream:
        table = csv.DictWriter(stream, COLUMNS, lineterminator="\n")
        if not stream.tell():
            table.writeheader()
        for seed in sys.argv[3:]:
            table.writerows(measured(folder, sys.argv[2], int(seed)))

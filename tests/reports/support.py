"""Made-up runs, and the reports on them."""

import csv
import functools
from pathlib import Path

from ddqn_cli.config.compose import composer
from ddqn_cli.envs.published import published_scores
from ddqn_cli.runs.directory import RunRecord, write_record
from ddqn_cli.runs.metrics import COLUMNS


@functools.cache
def job_for(*overrides):
    with composer(overrides) as config:
        return config.job()


def made_up(name, score, *overrides, cells=None, **fields):
    """A run folder that ends with `score`, and has no weights. `cells` are in its evaluation."""
    job = job_for(*overrides)
    frames = job.settings.schedule.frames
    fields = {"status": "finished", "frames": frames, "score": score, **fields}
    (run := Path(name)).mkdir(parents=True)
    write_record(
        run, RunRecord(settings=job.settings, recipe=job.recipe, typed=job.typed, **fields)
    )
    rows = {
        "episodes": [{"frames": frames * i // 4, "score": i, "seconds": i} for i in range(1, 5)],
        "evaluations": [{"frames": frames, "seconds": 5, "mean": score, **(cells or {})}],
    }
    for table, content in rows.items():
        with (run / f"{table}.csv").open("w") as file:
            columns = list(dict.fromkeys([*COLUMNS[table], *content[0]]))
            writer = csv.DictWriter(file, columns, restval=0, lineterminator="\n")
            writer.writeheader()
            writer.writerows(content)
    return run


def points(game, normalized):
    row = published_scores(game)
    return row["random"] + normalized * (row["human"] - row["random"])


def sheet(name, folder="out"):
    with Path(folder, f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))

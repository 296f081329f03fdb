"""The parts of `scripts/benchmark` that time whole commands: sweeps and reports."""

import csv
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil
from benchmark_tools import timed

from ddqn_cli import Callback
from ddqn_cli.config.compose import composer
from ddqn_cli.config.games import all_games
from ddqn_cli.envs.published import published_scores
from ddqn_cli.runs.directory import RunRecord, write_record
from ddqn_cli.runs.metrics import COLUMNS

FRAMES, GAMES, EVALUATIONS, LOG_ROWS = 200_000_000, 60_000, 200, 20_000  # of each made-up run


class Footprint(Callback):
    def figures(self) -> dict[str, float]:
        process = psutil.Process()
        return {"memory": process.memory_info().rss, "files": process.num_fds()}


def sweep(extra: Sequence[str], repeats: int) -> None:
    pair = ["train", "seed=0,1", "--multirun", "schedule.frames=200k", "eval.every=0", *extra]
    with tempfile.TemporaryDirectory() as folder:
        for repeat in range(repeats):
            in_turn = timed(*pair, f"run.dir={folder}/turn{repeat}")
            at_once = timed(*pair, f"run.dir={folder}/joblib{repeat}", "launcher=joblib")
            times = f"{in_turn:.0f} s in turn, {at_once:.0f} s through joblib"
            print(f"two jobs: {times}, {in_turn / at_once:.2f} times sooner", flush=True)

        many = ["recipe=smoke", "seed=range(20)", "callback.path=benchmark_sweeps:Footprint"]
        timed("train", *many, "--multirun", *extra, f"run.dir={folder}/many")
        for seed in (1, 9, 19):
            table = Path(folder, f"many/seed={seed}/metrics.csv").read_text().splitlines()
            *_, row = csv.DictReader(table)
            memory, files = float(row["callback.memory"]) / 1e6, float(row["callback.files"])
            print(f"job {seed + 1} of 20, in turn: {memory:.0f} MB, {files:.0f} open files")


def report() -> None:
    """30 games, 2 settings and 5 seeds, each as long as a paper's run."""
    rng = np.random.default_rng(0)
    games = [game for game in all_games() if published_scores(game)][:30]
    with composer(
        ["recipe=dqn", f"env={','.join(games)}", "agent.double=true,false", "seed=range(5)"]
    ) as config:
        jobs = config.plan().jobs
    with tempfile.TemporaryDirectory() as folder:
        for name, job in jobs.items():
            run = Path(folder, name)
            run.mkdir()
            record = RunRecord(settings=job.settings, typed=job.typed, status="finished")
            write_record(run, record)
            for table, rows in zip(COLUMNS, (GAMES, LOG_ROWS, EVALUATIONS), strict=True):
                if table == "metrics" and (
                    earlier := next(Path(folder).glob("*/metrics.csv"), None)
                ):
                    (run / "metrics.csv").hardlink_to(earlier)
                    continue
                frames = np.linspace(FRAMES / rows, FRAMES, rows)
                noise = rng.uniform(0, 1e-5, (len(COLUMNS[table]) - 1, rows))
                cells = np.column_stack([frames, *(frames * noise)])
                header = ",".join(COLUMNS[table])
                np.savetxt(run / f"{table}.csv", cells, "%.9g", ",", header=header, comments="")
        print(f"a report on {len(jobs)} runs of {GAMES:,} games: {timed('report', folder):.1f} s")

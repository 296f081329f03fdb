"""What a report shows of two-player games: results against each opponent, and ratings."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ddqn_cli.errors import DamagedFileError
from ddqn_cli.games.tally import Tally, opponents_in
from ddqn_cli.reports.reading import RunData
from ddqn_cli.reports.study import Study
from ddqn_cli.reports.tables import Table, percent
from ddqn_cli.runs.archive import read_json
from ddqn_cli.runs.curves import curve_path, own_curve
from ddqn_cli.runs.live_table import LiveTable, Row
from ddqn_cli.types import Array

Lines = Sequence[tuple[Array, Array]]


def curves(study: Study) -> dict[str, tuple[str, str, str, Callable[[RunData], Lines]]]:
    """By a plot's name: its caption, the labels of its axes, and the lines of a run."""
    found: dict[str, tuple[str, str, str, Callable[[RunData], Lines]]] = {}
    names = (name for run in study.runs for row in _evaluations(run) for name in opponents_in(row))
    for number, name in enumerate(dict.fromkeys(names), start=1):
        caption = f"The shares of games won (solid) and lost (dashed) against {name}."
        label = f"wins, losses (dashed) against {name[-20:]}"
        found[f"games-{number}"] = caption, "frames", label, functools.partial(_shares, name)
    if any(run.record.settings.env.self_play for run in study.runs):
        caption = "Ratings of a run's saved weights against each other, with its oldest at 0."
        found["games-rating"] = caption, "frames", "Elo rating", _ratings
    return found


def opponents_table(study: Study) -> Table:
    rows = [
        [
            run.name,
            name,
            *map(str, Tally.read(last, name)),
            " to ".join(map(percent, Tally.read(last, name).interval)),
        ]
        for run in study.runs
        for last in _evaluations(run)[-1:]
        for name in opponents_in(last)
    ]
    columns = ["run", "opponent", ">wins", ">draws", ">losses", ">95% interval of wins"]
    return Table("The newest games against each opponent", columns, rows)


def _evaluations(run: RunData) -> list[Row]:
    if not run.record.settings.env.self_play:
        return []
    return LiveTable(run.folder / "evaluations.csv").new_rows() or own_curve(run.folder, run.record)


def _shares(name: str, run: RunData) -> Lines:
    rows = [row for row in _evaluations(run) if name in opponents_in(row)]
    counts = np.array([Tally.read(row, name) for row in rows]).reshape(-1, 3)
    wins, _, losses = counts.T / counts.sum(axis=1)
    frames = np.array([row["frames"] for row in rows])
    return [(frames, wins), (frames, losses)]


def _ratings(run: RunData) -> Lines:
    try:
        saved = read_json(curve_path(run.folder, "rating"), "rating")
    except (DamagedFileError, FileNotFoundError):  # it is written as a run finishes
        saved = {}
    points = saved["points"] if saved.get("run") == run.record.id else []
    frames, ratings = np.array([(x["frames"], x["rating"]) for x in points]).reshape(-1, 2).T
    return [(frames, ratings)]

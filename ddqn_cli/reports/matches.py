"""What a report shows of two-player games: results against each opponent, and ratings."""

import functools
import re
from collections.abc import Callable, Sequence

import numpy as np

from ddqn_cli.errors import DamagedFileError
from ddqn_cli.reports.reading import RunData
from ddqn_cli.reports.study import Study
from ddqn_cli.reports.tables import Table, percent
from ddqn_cli.runs.archive import read_json
from ddqn_cli.runs.curves import curve_path, own_curve
from ddqn_cli.runs.live_table import LiveTable, Row
from ddqn_cli.types import Array

Lines = Sequence[tuple[Array, Array]]
_COUNTS = ("wins", "draws", "losses")


def curves(study: Study) -> dict[str, tuple[str, str, str, Callable[[RunData], Lines]]]:
    """By a plot's name: its caption, the labels of its axes, and the lines of a run."""
    found: dict[str, tuple[str, str, str, Callable[[RunData], Lines]]] = {}
    names = (name for run in study.runs for row in _evaluations(run) for name in _opponents(row))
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
            *(f"{last[f'vs.{name}.{count}']:g}" for count in _COUNTS),
            " to ".join(percent(last[f"vs.{name}.{end}"]) for end in ("low", "high")),
        ]
        for run in study.runs
        for last in _evaluations(run)[-1:]
        for name in _opponents(last)
    ]
    columns = ["run", "opponent", *(f">{count}" for count in _COUNTS), ">95% interval of wins"]
    return Table("The newest games against each opponent", columns, rows)


def _evaluations(run: RunData) -> list[Row]:
    if not run.record.settings.env.self_play:
        return []
    return LiveTable(run.folder / "evaluations.csv").new_rows() or own_curve(run.folder, run.record)


def _opponents(row: Row) -> list[str]:
    return [found[1] for column in row if (found := re.fullmatch(r"vs\.(.+)\.low", column))]


def _shares(name: str, run: RunData) -> Lines:
    rows = [row for row in _evaluations(run) if name in _opponents(row)]
    counts = np.array([[row[f"vs.{name}.{x}"] for x in _COUNTS] for row in rows]).reshape(-1, 3)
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

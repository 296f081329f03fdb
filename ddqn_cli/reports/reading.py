"""Finding runs, and reading what a report needs of each. They may be live."""

import io
import os
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ddqn_cli.envs.published import published_scores
from ddqn_cli.errors import DamagedFileError, UsageError
from ddqn_cli.runs.baselines import mean_and_error, standard_error
from ddqn_cli.runs.curves import own_curve
from ddqn_cli.runs.directory import (
    CONFIG_FILE,
    OWN_FOLDERS,
    RunRecord,
    is_live,
    is_run,
    read_record,
)
from ddqn_cli.runs.live_table import LiveTable, Row, numbers_in
from ddqn_cli.runs.metrics import RECENT_EPISODES
from ddqn_cli.runs.names import without_secrets
from ddqn_cli.runs.paired import Lead
from ddqn_cli.types import Array

Columns = dict[str, Array]
_POINTS = 100  # of a training curve, each the mean of the episodes that ended in its stretch
_FEWEST_EPISODES = 5  # in a point, on average
_EVALUATED = ("frames", "seconds", "episodes", "mean", "std", "value_estimate", "value_return")


@dataclass(frozen=True)
class RunData:
    name: str
    folder: Path
    record: RunRecord
    status: str  # the record's, or `killed`
    frames: int
    seconds: float
    training: Columns  # frames, seconds and score
    millions: Columns  # frames and score: the training episodes of each whole million frames
    evaluations: Columns
    score: float | None
    score_error: float  # its standard error over the episodes
    scored_at: int  # frames
    scored_by: str | None  # `evaluation`, `curve` or `training`
    capped: int | None  # of the episodes behind the score; None if the run did not count them
    stuck: int | None  # of those that are capped
    info: dict[str, float]  # by column, the mean of each `log.info` over the same episodes
    baseline: str | None  # the rule or the run that played the episodes of `compared` too
    compared: Row  # the newest evaluation, if it had a baseline

    @property
    def game(self) -> str:
        return self.record.settings.env.name

    @property
    def is_published_game(self) -> bool:
        """Another mode, ROM or wrapper makes a game that the published scores are not of."""
        return bool(published_scores(self.record.settings.eval_env.published_game))

    @property
    def is_untrained(self) -> bool:
        """Its score would be that of a network's first, random weights."""
        settings = self.record.settings
        return not (settings.has_updated_by(self.frames) or settings.init.weights)

    @property
    def code_changed_at(self) -> list[int]:
        """The frame counts from which it went on with other code of the user's own."""
        resumes = self.record.resumes
        return [x["frames"] for x in resumes if any("the code of" in why for why in x["inexact"])]

    @property
    def versions(self) -> set[tuple[str, str]]:
        """Each piece of software that had a part in it, with its version or commit."""
        record = self.record
        found = {*record.packages.items(), ("ddqn", record.begun_by)}
        for stretch in (vars(record), *record.resumes):
            found |= {
                (f"commit of {x}", commit) for x, commit in stretch.get("commits", {}).items()
            }
            found |= {("python", stretch["python"])} if stretch.get("python") else set()
        return found

    @property
    def seed(self) -> int:
        return self.record.settings.seed


def find_runs(places: Iterable[Path]) -> list[Path]:
    """The run folders at or below `places`, each once."""
    found: dict[Path, Path] = {}
    for place in places:
        if not place.is_dir():
            raise UsageError(f"{place} is not a folder. Give the folder of a run or of a sweep.")
        if not (below := list(_walk(place))):
            raise UsageError(f"There is no run in {place}. Give the folder of a run or of a sweep.")
        found |= {run.resolve(): run for run in below}
    return list(found.values())


def _walk(place: Path) -> Iterator[Path]:
    seen = set()
    for name, inside, files in os.walk(place, followlinks=True):
        folder = Path(name)
        inside.sort()
        if folder.resolve() in seen:
            inside.clear()
        elif is_run(folder) or {CONFIG_FILE, "episodes.csv"} <= set(files):
            inside[:] = [name for name in inside if name not in OWN_FOLDERS]
            yield folder
        seen.add(folder.resolve())


def read_runs(
    folders: Sequence[Path], within: Path | None = None
) -> tuple[list[RunData], list[str]]:
    """The runs, named by their paths below `within`, and why any were skipped."""
    runs, skipped = [], []
    if folders:
        within = within or Path(os.path.commonpath([each.absolute().parent for each in folders]))
    for folder in folders:
        name = without_secrets(Path(os.path.relpath(folder, within)).as_posix())
        try:
            runs.append(_read_run(folder, name))
        except (UsageError, OSError) as error:
            skipped.append(f"Skipped {name}: {without_secrets(str(error))}")
    return runs, skipped


def _read_run(folder: Path, name: str) -> RunData:
    record = read_record(folder)
    status = "killed" if record.status == "running" and not is_live(folder) else record.status
    whole = status == "finished"
    episodes, recent = _read_table(folder / "episodes.csv", ("frames", "seconds", "score"), whole)
    names = _EVALUATED[:-2] if record.settings.env.is_log else _EVALUATED  # it collects no return
    evaluations, evaluated = _read_table(folder / "evaluations.csv", names, whole)
    if record.score is not None and record.score not in evaluations["mean"][-1:]:
        raise DamagedFileError(folder / "evaluations.csv", "does not end with the run's score")
    source, is_game = "evaluation", record.settings.env.self_play
    if not len(evaluations["mean"]) and (points := own_curve(folder, record)):
        source = "curve"
        evaluations = {key: np.array([p.get(key, 0) for p in points], float) for key in _EVALUATED}
        evaluated = points

    score, scored_at, scored_by, error = None, 0, None, 0.0
    behind: list[Row] = []  # the rows that the score rests on
    if len(evaluations["mean"]):
        error = standard_error(evaluations["std"][-1], evaluations["episodes"][-1])
        score, scored_at = float(evaluations["mean"][-1]), int(evaluations["frames"][-1])
        scored_by, behind = source, evaluated[-1:]
    elif len(episodes["score"]) and not is_game:
        score, error = mean_and_error(episodes["score"][-RECENT_EPISODES:].tolist())
        scored_at, scored_by = max(int(episodes["frames"][-1]), record.frames), "training"
        behind = recent
    if not (record.settings.has_updated_by(scored_at) or record.settings.init.weights):
        score, scored_by, behind = None, None, []
    frames = int(max([record.frames, *episodes["frames"][-1:], scored_at]))
    seconds = float(max([0, *episodes["seconds"][-1:], *evaluations["seconds"][-1:]]))
    if is_game:  # scores against itself say nothing
        episodes = {key: x[:0] for key, x in episodes.items()}
    return RunData(
        name=name,
        folder=folder,
        record=record,
        status=status,
        frames=frames,
        seconds=seconds,
        training=_condensed(episodes),
        millions=_by_million(episodes, frames),
        evaluations=evaluations,
        score=score,
        score_error=error,
        scored_at=scored_at,
        scored_by=scored_by,
        capped=_count(behind, "capped"),
        stuck=_count(behind, "stuck"),
        info=mean_info(behind),
        baseline=record.settings.eval.baseline,
        compared=behind[-1] if behind and Lead.in_row(behind[-1]) else {},
    )


def _count(rows: Sequence[Row], column: str) -> int | None:
    counts = [row[column] for row in rows if row.get(column) is not None]
    return int(sum(counts)) if counts else None


def mean_info(rows: Sequence[Row]) -> dict[str, float]:
    columns = dict.fromkeys(name for row in rows for name in row if name.startswith("info."))
    return {name: statistics.fmean(row[name] for row in rows if name in row) for name in columns}


def _read_table(path: Path, names: Sequence[str], whole: bool) -> tuple[Columns, list[Row]]:
    """The columns `names`, and all of the last rows, which a score may rest on.

    Unless the run is `whole`, its last row may be half written, and is left out if it is.
    """
    if not path.is_file():
        raise DamagedFileError(path, "is missing")
    try:
        header, _, rows = path.read_text("utf-8-sig").partition("\n")
        places = [header.split(",").index(name) for name in names]
        rows = rows if whole else rows.rpartition("\n")[0]
        values = np.empty((0, len(names)))
        if rows.strip():
            values = np.loadtxt(io.StringIO(rows), delimiter=",", usecols=places, ndmin=2)
        last = numbers_in([header, *rows.split()[-RECENT_EPISODES:]])
    except (ValueError, IndexError):
        problem = f"is damaged: it must have the columns {','.join(names)}, and numbers in them"
        raise DamagedFileError(path, problem) from None
    if not np.isfinite(values).all() or (np.diff(values[:, 0]) < 0).any():
        raise DamagedFileError(path, "is damaged: a value is not finite, or rows are out of order")
    return dict(zip(names, values.T, strict=True)), last


def read_metric(run: RunData, table: str, column: str) -> tuple[Array, Array]:
    """The frames and the values of the rows that have this column. The table may be damaged."""
    rows = LiveTable(run.folder / f"{table}.csv").new_rows()
    points = [(row["frames"], row[column]) for row in rows if column in row]
    frames, values = np.array(points).reshape(-1, 2).T
    return frames, values


def _condensed(episodes: Columns) -> Columns:
    frames = episodes["frames"]
    if not len(frames):
        return episodes
    points = int(np.clip(len(frames) // _FEWEST_EPISODES, min(len(frames), 10), _POINTS))
    stretch = np.ceil(frames * points / max(frames[-1], 1)).astype(int)
    counts = np.bincount(stretch)
    return {
        key: np.bincount(stretch, x)[counts > 0] / counts[counts > 0] for key, x in episodes.items()
    }


def _by_million(episodes: Columns, frames: int) -> Columns:
    """As Dopamine's curves are averaged."""
    million = np.ceil(episodes["frames"] / 1e6).astype(int)
    counts = np.bincount(million)[: frames // 10**6 + 1]
    (whole,) = counts.nonzero()
    means = np.bincount(million, episodes["score"])[whole] / counts[whole]
    return {"frames": whole * 1e6, "score": means}

"""A study as CSV files. Their columns are part of the interface: see docs/reports.md."""

import csv
import io
import statistics
from collections.abc import Iterable, Iterator, Sequence

from ddqn_cli.games import human_normalized, published_scores
from ddqn_cli.reports.study import Study

Row = Sequence[object]
COLUMNS = {
    "report": (
        *("game", "rank", "setting", "seeds", "score", "low", "high", "std", "human_normalized"),
        *("frames", "seconds", "published_dqn", "published_double_dqn"),
    ),
    "iqm": ("rank", "setting", "games", "runs", "iqm", "low", "high"),
    "effects": ("game", "key", "value", "against", "matched", "difference", "low", "high"),
    "runs": (
        *("run", "game", "setting", "seed", "status", "frames", "seconds"),
        *("score", "human_normalized", "scored_at", "scored_by"),
    ),
}


def sheets(study: Study) -> dict[str, bytes]:
    """By file name."""
    rows: dict[str, Iterable[Row]] = {
        "report": _results(study),
        "iqm": (
            (rank, setting.label, len({run.game for run in runs}), len(runs), *estimate)
            for _, rank, setting, runs, estimate in study.overall
        ),
        "effects": ((*effect[:-1], *effect.estimate) for effect in study.effects),
        "runs": _runs(study),
    }
    return {f"{name}.csv": _as_csv([COLUMNS[name], *rows[name]]) for name in COLUMNS}


def _results(study: Study) -> Iterator[Row]:
    for game, rank, setting, runs, estimate in study.results:
        scores, theirs = [run.score or 0.0 for run in runs], published_scores(game) or {}
        yield (
            *(game, rank, setting.label, len(runs), *estimate),
            statistics.stdev(scores) if len(runs) > 1 else None,
            human_normalized(game, estimate.value),
            round(statistics.fmean(run.scored_at for run in runs)),
            round(statistics.fmean(run.seconds for run in runs), 3),
            *(theirs.get("dqn"), theirs.get("double_dqn")),
        )


def _runs(study: Study) -> Iterator[Row]:
    labels = {
        run.name: setting.label
        for comparison in study.comparisons
        for setting in comparison.settings
        for seeds in setting.runs.values()
        for run in seeds
    }
    for run in study.runs:
        normalized = None if run.score is None else human_normalized(run.game, run.score)
        yield (
            *(run.name, run.game, labels.get(run.name), run.seed, run.status, run.frames),
            *(run.seconds, run.score, normalized, run.scored_at, run.scored_by),
        )


def _as_csv(rows: Iterable[Row]) -> bytes:
    csv.writer(text := io.StringIO()).writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value

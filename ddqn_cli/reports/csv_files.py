"""A study as CSV files. Their columns are part of the interface: see docs/reports.md."""

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence

from ddqn_cli.envs.published import human_normalized, published_scores
from ddqn_cli.files import as_csv
from ddqn_cli.reports.grouping import Variant
from ddqn_cli.reports.study import OVERALL, Study
from ddqn_cli.reports.tables import tasks_of

Row = tuple[Sequence[object], Variant | None]  # its cells, and whose keys follow them
COLUMNS = {
    "report": (
        "game",
        "rank",
        "setting",
        "seeds",
        "score",
        "ci_low",
        "ci_high",
        "seed_std",
        "human_normalized",
        "scored_frames",
        "seconds",
        "published_dqn",
        "published_double_dqn",
    ),
    "iqm": ("rank", "setting", "games", "runs", "iqm", "ci_low", "ci_high"),
    "aggregates": ("game", "setting", "aggregate", "against", "value", "ci_low", "ci_high"),
    "effects": (
        "game",
        "key",
        "value",
        "against",
        "matched",
        "difference",
        "ci_low",
        "ci_high",
        "unit",
        "also_differs",
    ),
    "runs": (
        "run",
        "game",
        "setting",
        "seed",
        "status",
        "frames",
        "seconds",
        "score",
        "human_normalized",
        "scored_frames",
        "scored_by",
        "untrained",
        "capped",
    ),
}
_FORMULA = re.compile(r"\s*([=+@]|-(?![\d.]+(e[+-]?\d+)?$))")


def sheets(study: Study) -> dict[str, bytes]:
    """By file name."""
    rows = {
        "report": _results,
        "iqm": _overall,
        "aggregates": _aggregates,
        "effects": _effects,
        "runs": _runs,
    }
    return {f"{name}.csv": _as_csv(COLUMNS[name], rows[name](study)) for name in COLUMNS}


def _results(study: Study) -> Iterator[Row]:
    for game, rank, variant, runs, estimate in study.results:
        scores, theirs = [run.score or 0.0 for run in runs], published_scores(game) or {}
        cells = (
            game,
            rank,
            variant.label,
            len(runs),
            *estimate,
            statistics.stdev(scores) if len(runs) > 1 else None,
            human_normalized(game, estimate.value),
            round(statistics.fmean(run.scored_at for run in runs)),
            round(statistics.fmean(run.seconds for run in runs), 3),
            theirs.get("dqn"),
            theirs.get("double_dqn"),
        )
        yield cells, variant


def _overall(study: Study) -> Iterator[Row]:
    for _, rank, variant, runs, estimate in study.overall:
        yield (rank, variant.label, len({run.game for run in runs}), len(runs), *estimate), variant


def _aggregates(study: Study) -> Iterator[Row]:
    for part in study.comparisons:
        for variant, estimates in part.aggregates.items():
            for name, estimate in estimates.items():
                yield (tasks_of(part), variant.label, name, None, *estimate), variant
        for variant, estimate in part.improvements.items():
            against = part.baseline and part.baseline.label
            yield (tasks_of(part), variant.label, "improvement", against, *estimate), variant


def _effects(study: Study) -> Iterator[Row]:
    for scope, key, value, base, also_differs, estimate in study.effects:
        unit = "iqm" if scope == OVERALL else "score"
        cells = scope, key, value, base, not also_differs, *estimate, unit, " ".join(also_differs)
        yield cells, None


def _runs(study: Study) -> Iterator[Row]:
    variants = {
        run.name: variant
        for comparison in study.comparisons
        for variant in comparison.variants
        for seeds in variant.runs.values()
        for run in seeds
    }
    for run in study.runs:
        variant = variants.get(run.name)
        normalized = None if run.score is None else human_normalized(run.game, run.score)
        cells = (
            run.name,
            run.game,
            variant and variant.label,
            run.seed,
            run.status,
            run.frames,
            run.seconds,
            run.score,
            normalized,
            run.scored_at,
            run.scored_by,
            run.is_untrained,
            run.capped,
        )
        yield cells, variant


def _as_csv(columns: Sequence[str], rows: Iterable[Row]) -> bytes:
    records = [
        dict(zip(columns, cells, strict=True)) | (variant.named | variant.values if variant else {})
        for cells, variant in rows
    ]
    names = dict.fromkeys([*columns, *(name for record in records for name in record)])
    return as_csv(names, ({name: _cell(x) for name, x in each.items()} for each in records))


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

"""A study as CSV files. Their columns are part of the interface: see docs/reports.md."""

import re
import statistics
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ddqn_cli.envs.published import published_scores
from ddqn_cli.files import as_csv
from ddqn_cli.reports.grouping import Variant
from ddqn_cli.reports.reading import RunData, mean_info
from ddqn_cli.reports.stats import Estimate
from ddqn_cli.reports.study import OVERALL, Study, capped_in, share_of_human
from ddqn_cli.reports.tables import tasks_of
from ddqn_cli.runs.paired import PREFIX

Getters = dict[str, Callable[[Any], object]]  # by column, of what a row stands for


class _Aggregate(NamedTuple):
    game: str
    variant: Variant
    name: str
    against: str | None
    estimate: Estimate
    runs: list[RunData]


class _Run(NamedTuple):
    run: RunData
    variant: Variant | None  # none if it only repeats another run


def _estimate(value: str) -> Getters:
    return {
        value: lambda x: x.estimate.value,
        "ci_low": lambda x: x.estimate.low,
        "ci_high": lambda x: x.estimate.high,
    }


def _spread(runs: list[RunData]) -> float | None:
    return statistics.stdev(run.score or 0.0 for run in runs) if len(runs) > 1 else None


_SETTING: Getters = {"setting": lambda x: x.variant and x.variant.label}
_CAPPED: Getters = {"capped": lambda x: capped_in(x.runs)}
COLUMNS: dict[str, Getters] = {
    "report": {
        "game": lambda x: x.scope,
        "rank": lambda x: x.rank,
        **_SETTING,
        "seeds": lambda x: len(x.runs),
        **_estimate("score"),
        "seed_std": lambda x: _spread(x.runs),
        "human_normalized": lambda x: share_of_human(x.runs, x.estimate.value),
        "scored_frames": lambda x: round(statistics.fmean(run.scored_at for run in x.runs)),
        "seconds": lambda x: round(statistics.fmean(run.seconds for run in x.runs), 3),
        "published_dqn": lambda x: (published_scores(x.scope) or {}).get("dqn"),
        "published_double_dqn": lambda x: (published_scores(x.scope) or {}).get("double_dqn"),
        **_CAPPED,
    },
    "iqm": {
        "rank": lambda x: x.rank,
        **_SETTING,
        "games": lambda x: len({run.game for run in x.runs}),
        "runs": lambda x: len(x.runs),
        **_estimate("iqm"),
        **_CAPPED,
    },
    "aggregates": {
        "game": lambda x: x.game,
        **_SETTING,
        "aggregate": lambda x: x.name,
        "against": lambda x: x.against,
        **_estimate("value"),
        **_CAPPED,
    },
    "effects": {
        "game": lambda x: x.scope,
        "key": lambda x: x.key,
        "value": lambda x: x.value,
        "against": lambda x: x.base,
        "matched": lambda x: not x.also_differs,
        **_estimate("difference"),
        "unit": lambda x: "iqm" if x.scope == OVERALL else "score",
        "also_differs": lambda x: " ".join(x.also_differs),
        **_CAPPED,
    },
    "runs": {
        "run": lambda x: x.run.name,
        "game": lambda x: x.run.game,
        **_SETTING,
        "seed": lambda x: x.run.seed,
        "status": lambda x: x.run.status,
        "frames": lambda x: x.run.frames,
        "seconds": lambda x: x.run.seconds,
        "score": lambda x: x.run.score,
        "human_normalized": lambda x: share_of_human([x.run], x.run.score),
        "scored_frames": lambda x: x.run.scored_at,
        "scored_by": lambda x: x.run.scored_by,
        "untrained": lambda x: x.run.is_untrained,
        "capped": lambda x: x.run.capped,
        "stuck": lambda x: x.run.stuck,
        "last_million": lambda x: next(reversed(x.run.millions["score"].tolist()), None),
    },
}
_FORMULA = re.compile(r"\s*([=+@]|-(?![\d.]+(e[+-]?\d+)?$))")


def sheets(study: Study) -> dict[str, bytes]:
    """By file name. Each row is given with the further cells that follow its fixed columns."""
    rows: dict[str, Iterable[tuple[object, Mapping[str, object]]]] = {
        "report": (
            (x, mean_info([run.info for run in x.runs]) | _keys(x.variant)) for x in study.results
        ),
        "iqm": ((x, _keys(x.variant)) for x in study.overall),
        "aggregates": ((x, _keys(x.variant)) for x in _aggregates(study)),
        "effects": ((x, {}) for x in study.effects),
        "runs": ((x, x.run.info | _of_baseline(x.run) | _keys(x.variant)) for x in _runs(study)),
    }
    return {f"{name}.csv": _as_csv(COLUMNS[name], rows[name]) for name in COLUMNS}


def _of_baseline(run: RunData) -> dict[str, float]:
    return {name: x for name, x in run.compared.items() if name.startswith(PREFIX)}


def _keys(variant: Variant | None) -> dict[str, str]:
    return variant.named | variant.values if variant else {}


def _aggregates(study: Study) -> Iterable[_Aggregate]:
    for part in study.comparisons:
        for variant, findings in part.aggregates.items():
            for name, finding in findings.items():
                yield _Aggregate(tasks_of(part), variant, name, None, *finding)
        for variant, finding in part.improvements.items():
            against = part.baseline.label if part.baseline else None
            yield _Aggregate(tasks_of(part), variant, "improvement", against, *finding)


def _runs(study: Study) -> list[_Run]:
    variants = {
        run.name: variant
        for comparison in study.comparisons
        for variant in comparison.variants
        for seeds in variant.runs.values()
        for run in seeds
    }
    return [_Run(run, variants.get(run.name)) for run in study.runs]


def _as_csv(getters: Getters, rows: Iterable[tuple[object, Mapping[str, object]]]) -> bytes:
    records = [{**{name: get(x) for name, get in getters.items()}, **more} for x, more in rows]
    names = dict.fromkeys([*getters, *(name for record in records for name in record)])
    return as_csv(names, ({name: _cell(x) for name, x in each.items()} for each in records))


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

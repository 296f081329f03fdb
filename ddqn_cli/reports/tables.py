"""A study as tables to read, on a terminal or in the page."""

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ddqn_cli.config.units import counted, format_duration, format_score
from ddqn_cli.envs.published import PAPER_FRAMES, dopamine_score, published_scores
from ddqn_cli.reports.caveats import caveats
from ddqn_cli.reports.papers import final_score
from ddqn_cli.reports.reading import RunData, mean_info
from ddqn_cli.reports.stats import Estimate
from ddqn_cli.reports.study import (
    OVERALL,
    Comparison,
    Finding,
    Result,
    Study,
    capped_in,
    published_label,
    share_of_human,
)
from ddqn_cli.runs.baselines import BASELINES, named_baselines
from ddqn_cli.runs.paired import PREFIX, info_of_both, signed

MARK = "*"
MARK_LEGEND = f"A figure with {MARK} rests on episodes that a cap ended, and not the task itself."


class Table(NamedTuple):
    title: str
    columns: Sequence[str]  # a leading > aligns one to the right
    rows: Sequence[Sequence[str]]

    @property
    def legend(self) -> str:
        figures = [index for index, name in enumerate(self.columns) if name.startswith(">")]
        is_marked = any(MARK in row[index] for row in self.rows for index in figures)
        return MARK_LEGEND if is_marked else ""


def marked(figure: str, capped: int | None) -> str:
    return f"{figure} {MARK}" if figure and capped else figure


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def _rounded(frames: float) -> str:
    return f"{frames / 1e6:.3g}M" if frames >= 999_500 else f"{frames / 1e3:.3g}k"


def _with_interval(
    estimate: Estimate, runs: Sequence[RunData], show: Callable[[float], str]
) -> list[str]:
    value, low, high = estimate
    interval = "none" if low is None or high is None else f"{show(low)} to {show(high)}"
    return [marked(show(value), capped_in(runs)), interval]


def results_table(study: Study) -> Table:
    agents = [published_label(agent) for agent in study.published]
    logged = list(mean_info([run.info for run in study.runs]))

    def row(result: Result) -> list[str]:
        game, runs = result.scope, result.runs
        frames = statistics.fmean(run.scored_at for run in runs)
        theirs = [dopamine_score(agent, game, frames) for agent in study.published]
        papers = (published_scores(game) or {}) if frames >= PAPER_FRAMES else {}
        others = named_baselines(runs[0].record.baselines) if len(study.runs) == 1 else {}
        info = mean_info([run.info for run in runs])
        return [
            game,
            str(result.rank),
            result.variant.label,
            str(len(runs)),
            *_with_interval(result.estimate, runs, format_score),
            *(format_score(others[name]) if name in others else "" for name in BASELINES),
            marked(percent(share_of_human(runs, result.estimate.value)), capped_in(runs)),
            *(format_score(info[name]) if name in info else "" for name in logged),
            _rounded(frames),
            format_duration(statistics.fmean(run.seconds for run in runs)),
            *("" if score is None else format_score(score) for score in theirs),
            *(format_score(papers[key]) if papers else "" for key in ("dqn", "double_dqn")),
        ]

    columns = ["task", ">rank", "variant", ">seeds", ">score", ">95% interval"]
    columns += [*(f">{name}" for name in BASELINES), ">of human"]
    columns += [*(f">{name}" for name in logged), ">frames", ">time"]
    columns += [*(f">{agent}" for agent in agents), ">published DQN", ">published Double DQN"]
    return _trimmed(Table("Mean score over seeds", columns, [row(each) for each in study.results]))


def standings_table(study: Study) -> Table:
    both = [info_of_both(each.means) for each in study.standings]
    logged = list(dict.fromkeys(name for info in both for name in info))
    rows = [
        [
            each.game,
            each.variant.label,
            each.baseline,
            str(len(each.runs)),
            *(format_score(each.means[name]) for name in ("mean", f"{PREFIX}mean")),
            *_with_interval(Estimate(*each.lead), each.runs, signed),
            "episodes" if len(each.runs) == 1 else "seeds",
            *(" / ".join(map(format_score, info.get(name, ()))) for name in logged),
        ]
        for each, info in zip(study.standings, both, strict=True)
    ]
    columns = ["task", "variant", "baseline", ">seeds", ">score", ">baseline's", ">difference"]
    columns += [">95% interval", "over", *(f">{name} / baseline's" for name in logged)]
    return Table("Against the baseline, on the same episodes", columns, rows)


def millions_table(study: Study) -> Table:
    """A score is taken at a run's end, and so is flattered beside means over a million frames."""
    rows = []
    for result in study.results if study.published else ():
        curves = [
            dict(zip(x.millions["frames"], x.millions["score"], strict=True)) for x in result.runs
        ]
        if result.runs[0].is_published_game and (shared := set.intersection(*map(set, curves))):
            game, frames = result.scope, max(shared)
            scores = [statistics.fmean(curve[frames] for curve in curves)]
            theirs = [dopamine_score(agent, game, frames) for agent in study.published]
            cells = ["" if x is None else format_score(x) for x in (*scores, *theirs)]
            rows.append([game, result.variant.label, _rounded(frames), *cells])
    columns = ["task", "variant", ">up to", ">score"]
    columns += [f">{published_label(agent)}" for agent in study.published]
    return Table(
        "Like for like: the training episodes of the last whole million frames", columns, rows
    )


def papers_table(study: Study) -> Table:
    rows = []
    for result in study.results:
        run, frames = result.runs[0], statistics.fmean(run.scored_at for run in result.runs)
        if run.is_published_game and (final := final_score(run.record.recipe, run.game)):
            ours = marked(format_score(result.estimate.value), capped_in(result.runs))
            theirs = [final.agent, format_score(final.score), _rounded(final.frames)]
            rows.append([run.game, result.variant.label, ours, _rounded(frames), *theirs])
    columns = [
        "task",
        "variant",
        ">score",
        ">frames",
        "published agent",
        ">its score",
        ">its frames",
    ]
    return Table("Beside the recipe's published final score", columns, rows)


def overall_table(study: Study) -> Table:
    rows = [
        [str(rank), variant.label, str(len(runs)), *_with_interval(estimate, runs, percent)]
        for _, rank, variant, runs, estimate in study.overall
    ]
    games = counted(len(study.comparisons[0].shared_games), "game")
    title = f"Interquartile mean (IQM) of human-normalised scores, over {games}"
    return Table(title, [">rank", "variant", ">runs", ">IQM", ">95% interval"], rows)


def brief(finding: Finding) -> str:
    value, interval = _with_interval(*finding, percent)
    return value if finding.estimate.low is None else f"{value} ({interval})"


def aggregates_table(study: Study) -> Table:
    aggregates = study.comparisons[0].aggregates
    names = [name for name in next(iter(aggregates.values()), {}) if name != "IQM"]
    rows = [[each.label, *(brief(x[name]) for name in names)] for each, x in aggregates.items()]
    title = "Other aggregates of human-normalised scores, with 95% intervals"
    return Table(title, ["variant", *(f">{name}" for name in names)], rows)


def improvements_table(study: Study) -> Table:
    rows = [
        [tasks_of(part), variant.label, part.baseline.label, *_with_interval(*finding, percent)]
        for part in study.comparisons
        for variant, finding in part.improvements.items()
        if part.baseline
    ]
    columns = ["task", "variant", "baseline", ">probability", ">95% interval"]
    return Table("Probability of improvement", columns, rows)


def tasks_of(comparison: Comparison) -> str:
    return comparison.games[0] if len(comparison.games) == 1 else OVERALL


def versions_table(study: Study) -> Table:
    counts = Counter(pair for run in study.runs for pair in run.versions)
    rows = [[name, version, str(count)] for (name, version), count in sorted(counts.items())]
    return Table("The versions behind these runs", ["software", "version", ">runs"], rows)


def effects_table(study: Study) -> Table:
    rows = []
    for scope, key, value, base, also_differs, estimate, runs in study.effects:
        _, low, high = estimate
        clear = low is not None and high is not None and not low <= 0 <= high
        remarks = {
            "the interval excludes 0": clear,
            f"also differs: {', '.join(also_differs)}": bool(also_differs),
        }
        cells = _with_interval(estimate, runs, percent if scope == OVERALL else format_score)
        rows.append(
            [scope, f"{key}={value}", base, *cells, "; ".join(filter(remarks.get, remarks))]
        )
    columns = ["task", "key", "against", ">difference", ">95% interval", "remark"]
    return _trimmed(Table("The effect of each key", columns, rows))


def variants_table(comparison: Comparison) -> Table:
    variants = comparison.variants
    rows = [[each.label, *each.values.values()] for each in variants if each.values]
    return Table("Every key that differs", ["variant", *variants[0].values], rows)


def runs_table(study: Study) -> Table:
    rows = [
        [
            run.name,
            run.game,
            str(run.seed),
            run.status,
            f"{run.frames:,}",
            format_duration(run.seconds),
            "" if run.score is None else marked(format_score(run.score), run.capped),
        ]
        for run in study.runs
    ]
    return Table("Runs", ["run", "task", ">seed", "status", ">frames", ">time", ">score"], rows)


def _trimmed(table: Table) -> Table:
    """Without the columns that are empty."""
    kept = [index for index in range(len(table.columns)) if any(row[index] for row in table.rows)]
    columns, *rows = ([row[index] for index in kept] for row in (table.columns, *table.rows))
    return Table(table.title, columns, rows)


def as_text(study: Study, further_notes: Sequence[str] = (), in_full: bool = False) -> str:
    """The ranking and its caveats, for a terminal."""
    tables = [
        results_table(study),
        standings_table(study),
        millions_table(study),
        papers_table(study),
    ]
    if len(study.comparisons[0].shared_games) > 1:
        tables += [overall_table(study), *([aggregates_table(study)] if in_full else [])]
    tables += [improvements_table(study)] if in_full else []
    parts = [aligned(table) for table in tables if table.rows]
    parts += ["".join(f"Note: {note}\n" for note in (*caveats(study), *further_notes))]
    text = "\n".join(filter(None, parts))
    return "\n".join(map(printable, text.split("\n")))


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def aligned(table: Table) -> str:
    rows = [[name.lstrip(">") for name in table.columns], *table.rows]
    specs = [
        f"{'>' if name.startswith('>') else '<'}{max(len(row[index]) for row in rows)}"
        for index, name in enumerate(table.columns)
    ]
    lines = [*("  ".join(map(format, row, specs)).rstrip() for row in rows), table.legend]
    return f"{table.title}:\n" + "".join(f"  {line}\n" for line in lines if line)

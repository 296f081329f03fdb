"""Rewrites the manual's tables of scores and speeds, from the files in docs/measurements/.

python scripts/write_results.py                rewrites the tables
python scripts/write_results.py FOLDER FILE    first lists the runs of a sweep in a CSV file
"""

import csv
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ddqn_cli.config.units import format_count, format_score
from ddqn_cli.files import as_csv
from ddqn_cli.runs.paired import Lead

DOCS = Path(__file__).parents[1] / "docs"
PAGES = [DOCS / f"{name}.md" for name in ("results", "performance", "logs", "tune")]
Rows = Sequence[Mapping[str, str]]


def grouped(rows: Rows, column: str) -> dict[str, list[Mapping[str, str]]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


def markdown(heading: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = f"|{'---|' * len(heading)}\n"
    first, *rest = (f"| {' | '.join(line)} |\n" for line in [heading, *lines])
    return "".join([first, rule, *rest])


def score_table(rows: Rows) -> str:
    lines = [
        [
            f"`{task}`",
            ", ".join(dict.fromkeys(format_count(round(int(x["frames"]), -3)) for x in runs)),
            ", ".join(
                format_score(float(run["score"])) + "*" * (run["capped"] != "0") for run in runs
            ),
        ]
        for task, runs in grouped(rows, "task").items()
    ]
    return markdown(["Task", "Frames", "Score of each seed"], lines)


def target_table(rows: Rows) -> str:
    """Seed 0 has used its whole budget, and the others have stopped at the target."""
    lines = []
    for task, runs in grouped(rows, "task").items():
        target = float(runs[0]["target"])
        reached = [run for run in runs if float(run["score"]) >= target]
        stops = [
            format_count(round(int(run["frames"]), -3))
            + ("" if run in reached else f" (ends at {format_score(float(run['score']))})")
            for run in runs
            if run["seed"] != "0"
        ]
        whole = next((run for run in runs if run["seed"] == "0"), None)
        end = [format_score(float(whole["score"])), whole["cpu_seconds"]] if whole else ["", ""]
        count = f"{len(reached)} of {len(runs)}"
        lines.append([task, format_score(target), count, ", ".join(stops), *end])
    heading = ["Task", "Target", "Seeds that reach it", "Frames that it takes"]
    return markdown([*heading, "Seed 0's last score", "Its CPU seconds"], lines)


def speed_table(rows: Rows) -> str:
    """A ratio is to the first trainer's run in the same turn."""
    lines = []
    for work, runs in grouped(rows, "work").items():
        rates = {x: [float(r["rate"]) for r in y] for x, y in grouped(runs, "trainer").items()}
        for trainer, own in rates.items():
            ratios = [a / b for a, b in zip(own, next(iter(rates.values())), strict=True)]
            ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            shown = "" if own is next(iter(rates.values())) else ratio
            lines.append([work, trainer, f"{statistics.median(own):,.0f}", shown])
    return markdown(["Work", "Trainer", "Frames a second", "Ratio, and its range"], lines)


def log_table(rows: Rows) -> str:
    """Each figure is a mean over the seeds."""

    def mean(runs: Rows, column: str) -> str:
        return f"{statistics.fmean(float(run[column]) for run in runs):,.0f}"

    lines = []
    for task, of_task in grouped(rows, "task").items():
        for log, runs in grouped(of_task, "log").items():
            ours, *peers = (grouped(runs, "method")[x] for x in ("ddqn", "cloning", "cql"))
            scores = [mean(ours, "log_score"), *(mean(each, "score") for each in (ours, *peers))]
            estimate = f"{mean(ours, 'estimate')} ({mean(ours, 'low')} to {mean(ours, 'high')})"
            lines.append([task, log, *scores, estimate, mean(ours, "within_horizon")])
    heading = ["Task", "Log", "The log's score", "`ddqn`", "d3rlpy cloning", "d3rlpy CQL"]
    return markdown([*heading, "Estimate (interval)", "True value"], lines)


def tune_table(rows: Rows) -> str:
    lines = []
    for task, runs in grouped(rows, "task").items():
        first, found = runs[0], ["Nothing", "", "", ""]
        if first["winner"] != "default":
            default, tuned = ([float(run[name]) for run in runs] for name in ("default", "tuned"))
            means = [format_score(statistics.fmean(scores)) for scores in (default, tuned)]
            found = [f"`{first['winner']}`", *means, str(Lead.between(tuned, default))]
        lines.append([f"`{task}`", first["frames"], *found, first["cpu_seconds"]])
    heading = ["Task", "Frames", "The winner changes", "Default", "Winner", "Gain", "CPU seconds"]
    return markdown(heading, lines)


def rewritten(page: str) -> str:
    """Each table follows a comment that names its file."""

    def table(match: re.Match[str]) -> str:
        rows = list(csv.DictReader((DOCS / match[2]).read_text("utf-8").splitlines()))
        kinds = {"rate": speed_table, "target": target_table, "method": log_table}
        kinds |= {"winner": tune_table, "score": score_table}
        return match[1] + next(kind for name, kind in kinds.items() if name in rows[0])(rows)

    return re.sub(r"(<!-- (\S+\.csv) -->\n\n)(?:\|.*\n)*", table, page)


def list_runs(folder: Path, file: Path) -> None:
    from ddqn_cli.runs.directory import read_record, runs_in

    rows = []
    for run in runs_in(folder):
        settings = read_record(run).settings
        *_, last = csv.DictReader((run / "evaluations.csv").read_text().splitlines())
        row = {"task": settings.env.name, "seed": settings.seed, "score": last["mean"]}
        rows.append(row | {name: last[name] for name in ("frames", "capped")})
    file.write_bytes(as_csv(rows[0], rows))


if __name__ == "__main__":
    if sys.argv[1:]:
        list_runs(*map(Path, sys.argv[1:]))
    for page in PAGES:
        page.write_text(rewritten(page.read_text("utf-8")), "utf-8")

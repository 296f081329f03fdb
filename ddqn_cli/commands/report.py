"""`ddqn report`: tables, plots and a page for any mix of runs and sweeps."""

import argparse
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from ddqn_cli.config.fields import keys_of, parse
from ddqn_cli.config.options import ReportSettings
from ddqn_cli.config.overrides import split, typed_path
from ddqn_cli.envs.published import DOPAMINE_AGENTS, DOPAMINE_RECIPES
from ddqn_cli.errors import UsageError
from ddqn_cli.files import check_writable
from ddqn_cli.reports import plots
from ddqn_cli.reports.caveats import about_published
from ddqn_cli.reports.csv_files import sheets
from ddqn_cli.reports.folder import replace_report
from ddqn_cli.reports.page import page
from ddqn_cli.reports.paper_table import as_latex, as_markdown, paper_table
from ddqn_cli.reports.reading import RunData, find_runs, read_runs
from ddqn_cli.reports.study import Study
from ddqn_cli.reports.tables import as_text
from ddqn_cli.runs.directory import stamped
from ddqn_cli.runs.names import without_secrets
from ddqn_cli.runs.recovery import find_weights
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.signals import stop_on_signals

PAGE_FILE = "report.html"


def report(flags: argparse.Namespace) -> None:
    # The folders of a sweep have = in their names, so only these are taken for keys.
    keys = tuple(f"{key}=" for key in keys_of(ReportSettings))
    overrides = [word for word in flags.words if word.startswith(keys)]
    places = [Path(word) for word in flags.words if word not in overrides]
    if not places:
        raise UsageError("Which runs? Give folders of runs or sweeps: ddqn report FOLDER ...")
    options = parse(ReportSettings, dict(map(split, overrides)))
    published = None if options.published == "auto" else _published_agents(options.published)
    folders = find_runs(places)
    output = places[0] / "report" if len(places) == 1 else stamped("report")
    if options.output is not None:
        output = Path(typed_path("output", options.output) or output)
    check_writable(output, "output")
    runs, skipped = read_runs(folders)
    if not runs:
        raise UsageError("\n".join([*skipped, "No run is left to report on."]))
    label, terminal = options.baseline, Terminal()
    if label and _is_to_be_played(label, Study(runs, skipped).labels):
        runs, label = [_against(label, run, options.trust, terminal) for run in runs], None
    study = Study(runs, skipped, label, _agents_like(runs) if published is None else published)
    terminal.info(as_text(study, about_published(study), in_full=True))

    drawn = list(plots.plots(study))
    title = ", ".join(without_secrets(place.resolve().name) for place in places)
    files = {PAGE_FILE: page(title, study, drawn), **sheets(study)}
    table = paper_table(study)
    files |= {"scores.md": as_markdown(table), "scores.tex": as_latex(table)}
    for plot in drawn:
        files |= {f"{plot.name}.png": plot.png, f"{plot.name}.pdf": plot.pdf}
    replace_report(output, files)
    terminal.info(f"Wrote {output / PAGE_FILE}, with its tables and plots beside it.")


def _is_to_be_played(baseline: str, labels: Collection[str]) -> bool:
    return baseline not in labels and (":" in baseline or Path(baseline).expanduser().exists())


def _against(baseline: str, run: RunData, trust: bool, terminal: Terminal) -> RunData:
    """Each run meets the episodes of its own seed, so that the differences are independent."""
    from ddqn_cli.commands.evaluate import evaluate_settings  # a plain report needs no network
    from ddqn_cli.commands.evaluator import WeightsEvaluator

    if run.score is None:
        return run
    keys = [f"baseline={baseline}", f"seed={run.seed}", f"trust={trust}"]
    weights, options = find_weights(run.folder), evaluate_settings(run.folder, keys)
    with stop_on_signals() as stop:
        result = WeightsEvaluator(weights, options, terminal).play(weights, stop)
    return replace(run, baseline=options.baseline, compared=result.summary(weights.log_info))


def _agents_like(runs: Sequence[RunData]) -> list[str]:
    """Those of Dopamine's agents that the runs repeat, or else its two best known."""
    recipes = {run.record.recipe for run in runs}
    repeated = [agent for recipe, agent in DOPAMINE_RECIPES.items() if recipe in recipes]
    return repeated or ["dqn", "rainbow"]


def _published_agents(typed: str) -> list[str]:
    names = [name.strip().lower().replace("-", "_") for name in typed.strip("[]").split(",")]
    names = [name for name in dict.fromkeys(names) if name not in ("", "null", "none")]
    if unknown := [name for name in names if name not in DOPAMINE_AGENTS]:
        raise UsageError(
            f"published={typed}: there are no curves of {unknown[0]}. Choose among "
            f"{', '.join(DOPAMINE_AGENTS)}, or none."
        )
    return names

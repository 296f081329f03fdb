"""`ddqn report`: tables, plots and a page for any mix of runs and sweeps."""

import argparse
from pathlib import Path

from ddqn_cli.config.fields import applied, parse
from ddqn_cli.config.options import ReportSettings
from ddqn_cli.config.overrides import read_overrides
from ddqn_cli.errors import UsageError
from ddqn_cli.files import check_writable
from ddqn_cli.reports import plots
from ddqn_cli.reports.caveats import about_published
from ddqn_cli.reports.csv_files import sheets
from ddqn_cli.reports.folder import replace_report
from ddqn_cli.reports.page import page
from ddqn_cli.reports.reading import find_runs, read_runs
from ddqn_cli.reports.study import Study
from ddqn_cli.reports.tables import as_text
from ddqn_cli.runs.directory import stamped
from ddqn_cli.runs.terminal import Terminal

PAGE_FILE = "report.html"


def report(flags: argparse.Namespace) -> None:
    # The folders of a sweep have = in their names, so only this is taken for a key.
    overrides = [word for word in flags.words if word.startswith("output=")]
    places = [Path(word) for word in flags.words if word not in overrides]
    if not places:
        raise UsageError("Which runs? Give folders of runs or sweeps: ddqn report FOLDER ...")
    options = parse(ReportSettings, applied(read_overrides(overrides), {}))
    folders = find_runs(places)
    output = places[0] / "report" if len(places) == 1 else stamped("report")
    output = Path(options.output or output)
    check_writable(output, "output")
    runs, skipped = read_runs(folders)
    if not runs:
        raise UsageError("\n".join([*skipped, "No run is left to report on."]))
    study, terminal = Study(runs, skipped), Terminal()
    terminal.info(as_text(study, about_published(study), published=True))

    drawn = list(plots.plots(study))
    title = ", ".join(place.resolve().name for place in places)
    files = {PAGE_FILE: page(title, study, drawn), **sheets(study)}
    for plot in drawn:
        files |= {f"{plot.name}.png": plot.png, f"{plot.name}.pdf": plot.pdf}
    replace_report(output, files)
    terminal.info(f"Wrote {output / PAGE_FILE}, with its tables and plots beside it.")

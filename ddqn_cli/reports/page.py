"""HTML pages that need no other file, no script and no network."""

import base64
from collections.abc import Sequence

import jinja2

from ddqn_cli.reports import matches, tables
from ddqn_cli.reports.caveats import about_published, caveats
from ddqn_cli.reports.plots import Plot
from ddqn_cli.reports.study import Study


def filled(template: str, plots: Sequence[Plot], **values: object) -> bytes:
    loader = jinja2.PackageLoader("ddqn_cli", "reports")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    shown = {plot.name: (plot.caption, base64.b64encode(plot.png).decode()) for plot in plots}
    text = templates.get_template(template).render(plots=shown, **values)
    return text.encode(errors="backslashreplace")


def page(title: str, study: Study, plots: Sequence[Plot]) -> bytes:
    return filled(
        "page.html",
        plots,
        title=title,
        notes=[*caveats(study), *about_published(study)],
        results=tables.results_table(study),
        standings=tables.standings_table(study),
        opponents=matches.opponents_table(study),
        millions=tables.millions_table(study),
        papers=tables.papers_table(study),
        aggregates=tables.aggregates_table(study),
        improvements=tables.improvements_table(study),
        versions=tables.versions_table(study),
        is_atari=any(not run.record.settings.env.id for run in study.runs),
        overall=tables.overall_table(study),
        effects=tables.effects_table(study),
        variants=[tables.variants_table(part) for part in study.comparisons],
        runs=tables.runs_table(study),
    )

"""A study as one HTML page that needs no other file, no script and no network."""

import base64
import importlib.resources
from collections.abc import Sequence

import jinja2

from ddqn_cli.reports import tables
from ddqn_cli.reports.caveats import about_published, caveats
from ddqn_cli.reports.plots import Plot
from ddqn_cli.reports.study import Study


def page(title: str, study: Study, plots: Sequence[Plot]) -> bytes:
    source = (importlib.resources.files("ddqn_cli.reports") / "page.html").read_text("utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    return (
        template.from_string(source)
        .render(
            title=title,
            notes=[*caveats(study), *about_published(study)],
            results=tables.results_table(study),
            aggregates=tables.aggregates_table(study),
            improvements=tables.improvements_table(study),
            versions=tables.versions_table(study),
            is_atari=any(not run.record.settings.env.id for run in study.runs),
            overall=tables.overall_table(study),
            effects=tables.effects_table(study),
            variants=[tables.variants_table(part) for part in study.comparisons],
            runs=tables.runs_table(study),
            plots={
                plot.name: (plot.caption, base64.b64encode(plot.png).decode()) for plot in plots
            },
        )
        .encode(errors="backslashreplace")
    )

"""A study's plots, as PNG and PDF."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from ddqn_cli.envs.published import human_normalized, published_scores
from ddqn_cli.reports import stats
from ddqn_cli.reports.grouping import Variant
from ddqn_cli.reports.reading import RunData, read_metric
from ddqn_cli.reports.stats import Estimate
from ddqn_cli.reports.study import OVERALL, Study
from ddqn_cli.runs.baselines import named_baselines
from ddqn_cli.types import Array

_STYLE: Any = {
    "text.parse_math": False,  # a $ in a setting is text
    "text.usetex": False,
    "pdf.fonttype": 42,  # TrueType, which journals ask for
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # or each title is measured against its ticks, which is slow
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_COLORS = [f"C{number}" for number in range(10)]
_MOST_ROWS = 40
_BANDS = "Lines are means over seeds, and bands span them. Thin lines are seeds that went further."
_METRICS = {  # of a single run: each panel's table and column
    "score": ("metrics", "score_mean"),
    "loss": ("metrics", "loss"),
    "TD error": ("metrics", "td_error"),
    "mean Q-value": ("metrics", "q_mean"),
    "epsilon": ("metrics", "epsilon"),
    "success rate in evaluations": ("evaluations", "success_rate"),
}

Line = tuple[Array, Array]
Curves = Callable[[RunData], Sequence[Line]]  # the first is drawn solid, and a second dashed


class Plot(NamedTuple):
    name: str
    caption: str
    png: bytes
    pdf: bytes


def plots(study: Study) -> Iterator[Plot]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name may be in any script
        for name, caption, figure in _figures(study):
            if figure is not None:
                png = io.BytesIO()
                figure.savefig(png, format="png", dpi=130)
                pdf = io.BytesIO()
                figure.savefig(pdf, format="pdf")
                yield Plot(name, caption, png.getvalue(), pdf.getvalue())


def _figures(study: Study) -> Iterator[tuple[str, str, Figure | None]]:
    hours = max(run.seconds for run in study.runs) > 3 * 3600
    unit, seconds = ("hours", 3600) if hours else ("minutes", 60)
    kinds: dict[str, tuple[str, str, str, Curves]] = {
        "frames": (
            "Training episodes, against frames.",
            "frames",
            "training score",
            lambda run: [(run.training["frames"], run.training["score"])],
        ),
        "time": (
            "The same, against wall time.",
            unit,
            "training score",
            lambda run: [(run.training["seconds"] / seconds, run.training["score"])],
        ),
        "evaluations": (
            "Evaluations.",
            "frames",
            "evaluation score",
            lambda run: [(run.evaluations["frames"], run.evaluations["mean"])],
        ),
        "values": (
            "Estimated value (solid) against the discounted return that was collected (dashed). "
            "The gap is the overestimation.",
            "frames",
            "value: estimated, true (dashed)",
            lambda run: [
                (run.evaluations["frames"], run.evaluations[column])
                for column in ("value_estimate", "value_return")
            ],
        ),
    }
    drawn = _best_settings(study)
    crowded = any(len(part.variants) > len(_COLORS) for part in study.comparisons)
    limit = f" Only the best {len(_COLORS)} variants are drawn." if crowded else ""
    for name, (caption, x, y, curves) in kinds.items():
        yield name, f"{caption} {_BANDS}{limit}", _panels(drawn, x, y, curves)
    if len(study.runs) == 1:
        yield "metrics", "The run's metrics, against frames.", _metrics(study.runs[0])
    caption = "The IQM of human-normalised scores, with 95% intervals."
    yield "scores", caption, _scores(study)
    yield "effects", "The effect of each key, with 95% intervals.", _effects(study)


def _metrics(run: RunData) -> Figure | None:
    lines = {title: read_metric(run, *column) for title, column in _METRICS.items()}
    if not (lines := {title: line for title, line in lines.items() if len(line[0])}):
        return None
    rows = -(-len(lines) // 3)
    figure = Figure(figsize=(10, 2.5 * rows), layout="constrained")
    for place, (title, line) in enumerate(lines.items(), start=1):
        axes = figure.add_subplot(rows, 3, place, title=title, xlabel="frames")
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        _band(axes, [line], "C0", "-")
        if title == "score":
            for name, score in named_baselines(run.record.baselines).items():
                axes.axhline(score, color="grey", ls=":" if name == "random" else "--", label=name)
                axes.legend(frameon=False)
    return figure


def _best_settings(study: Study) -> dict[str, list[Variant]]:
    """For each game. Games that are compared have the same ones, in the same colours."""
    drawn: dict[str, list[Variant]] = {}
    for part in study.comparisons:
        ranks = {
            each: [result.rank for result in part.results if result.variant is each]
            for each in part.variants
        }
        best = sorted(part.variants, key=lambda each: np.mean(ranks[each] or np.inf))[
            : len(_COLORS)
        ]
        drawn |= {game: [each for each in part.variants if each in best] for game in part.games}
    return drawn


def _panels(drawn: dict[str, list[Variant]], x: str, y: str, curves: Curves) -> Figure | None:
    """A panel for each game, laid out in inches: a layout engine takes seconds for 57 of them."""
    labels = list(dict.fromkeys(each.label for variants in drawn.values() for each in variants))
    legend = [textwrap.fill(label, 75) for label in labels]
    columns = min(len(drawn), 3 if len(drawn) <= 12 else 5)
    rows, foot = -(-len(drawn) // columns), 0.2 * sum(x.count("\n") + 1 for x in legend) + 0.1
    (wide, high) = (6.5, 3.4) if columns == 1 else (3.9, 2.8)
    width, height = wide * columns, high * rows + foot
    figure, empty = Figure(figsize=(width, height)), True
    styles = {label: {"color": _COLORS[i % len(_COLORS)]} for i, label in enumerate(labels)}
    for index, (game, variants) in enumerate(drawn.items()):
        row, column = divmod(index, columns)
        left, bottom = column * wide + 0.8, height - (row + 1) * high + 0.5
        box = (left / width, bottom / height, (wide - 1) / width, (high - 0.85) / height)
        axes = figure.add_axes(box, title=game, xlabel=x, ylabel=y if column == 0 else "")
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.yaxis.set_major_locator(MaxNLocator(5))
        if x == "frames":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        for variant in variants:
            seeds = [lines for lines in map(curves, variant.runs.get(game, ())) if len(lines[0][0])]
            for dashes, lines in zip(("-", "--"), zip(*seeds, strict=True), strict=False):
                _band(axes, lines, styles[variant.label]["color"], dashes)
                empty = False
        axes.set_xlim(left=0)
    handles = [Line2D([], [], color=styles[label]["color"]) for label in labels]
    figure.legend(handles, legend, loc="lower left", frameon=False)
    return None if empty else figure


def _band(axes: Axes, lines: Sequence[Line], color: str, dashes: str) -> None:
    """The mean as far as every seed has come, and beyond that each seed alone."""
    start, end = max(x[0] for x, _ in lines), min(x[-1] for x, _ in lines)
    if start <= end:
        grid = np.unique(np.clip(max((x for x, _ in lines), key=len), start, end))
        values = np.array([np.interp(grid, *line) for line in lines])
        marker = "o" if len(grid) < 8 else None
        axes.plot(grid, values.mean(0), dashes, color=color, marker=marker, markersize=3)
        if len(lines) > 1:
            axes.fill_between(grid, values.min(0), values.max(0), color=color, alpha=0.18, lw=0)
    for x, y in lines:
        if x[-1] > 1.05 * end or start > end:
            beyond = np.array([end, *x[x > end]]) if start <= end else x
            marker = "." if len(beyond) == 1 else None
            axes.plot(beyond, np.interp(beyond, x, y), dashes, color=color, lw=0.6, marker=marker)


def _scores(study: Study) -> Figure | None:
    if not (games := study.comparisons[0].shared_games):
        return None
    rows = [(each.variant.label, each.estimate) for each in study.overall][:_MOST_ROWS]
    for key, label in (("dqn", "DQN"), ("double_dqn", "Double DQN")):
        theirs = [human_normalized(game, (published_scores(game) or {})[key]) for game in games]
        rows.append(
            (f"published {label}, 200M frames", Estimate(float(stats.iqm(np.array(theirs)))))
        )
    figure = Figure(figsize=(8, 0.9 + 0.34 * len(rows)), layout="constrained")
    axes = figure.subplots()
    _intervals(axes, rows, ours=len(rows) - 2)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel(f"human-normalised IQM over {games[0] if len(games) == 1 else 'all games'}")
    return figure


def _effects(study: Study) -> Figure | None:
    scopes = list(dict.fromkeys(effect.scope for effect in study.effects))
    scopes = [OVERALL] if len(scopes) > 4 and OVERALL in scopes else scopes[:8]
    if not scopes:
        return None
    panels = {
        scope: [
            (f"{each.key}={each.value} against {each.base}", each.estimate)
            for each in study.effects
            if each.scope == scope
        ][:_MOST_ROWS]
        for scope in scopes
    }
    heights = [0.34 * len(rows) for rows in panels.values()]
    figure = Figure(figsize=(8, sum(heights) + 0.65 * len(panels)), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    for (axes,), (scope, rows) in zip(grid, panels.items(), strict=True):
        _intervals(axes, rows, ours=len(rows))
        axes.set_xlabel(f"{scope}: difference in {'IQM' if scope == OVERALL else 'mean score'}")
        if scope == OVERALL:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _intervals(axes: Axes, rows: Sequence[tuple[str, Estimate]], ours: int) -> None:
    for place, (_, (value, low, high)) in enumerate(rows):
        color = "C0" if place < ours else "grey"
        if low is not None and high is not None:
            axes.hlines(place, low, high, color=color, lw=6, alpha=0.35)
        axes.plot(value, place, "o", color=color)
    labels = [textwrap.fill(label, 55, max_lines=2) for label, _ in rows]
    axes.set_yticks(range(len(rows)), labels)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.axvline(0, color="black", lw=0.6)

"""A study's plots, as PNG and PDF."""

import io
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from ddqn_cli.reports import estimate_plots, matches
from ddqn_cli.reports.grouping import Variant
from ddqn_cli.reports.reading import RunData, read_metric
from ddqn_cli.reports.study import Study, published_label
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
_COLORS = [f"C{number}" for number in range(estimate_plots.MOST_CURVES)]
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


@contextmanager
def styled() -> Iterator[None]:
    """Figures are made and drawn within."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name may be in any script
        yield


def as_plot(name: str, caption: str, figure: Figure) -> Plot:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    figure.savefig(pdf, format="pdf")
    return Plot(name, caption, png.getvalue(), pdf.getvalue())


def plots(study: Study) -> list[Plot]:
    with styled():
        return [as_plot(name, text, figure) for name, text, figure in _figures(study) if figure]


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
            _values,
        ),
        **matches.curves(study),
    }
    if study.published and any(run.is_published_game for run in study.runs):
        kinds["millions"] = (
            "Training episodes, averaged over each million frames as Dopamine's are.",
            "frames",
            "training score over the last million",
            lambda run: [(run.millions["frames"], run.millions["score"])],
        )
    drawn = _best_settings(study)
    crowded = any(len(part.variants) > len(_COLORS) for part in study.comparisons)
    limit = f" Only the best {len(_COLORS)} variants are drawn." if crowded else ""
    for name, (caption, x, y, curves) in kinds.items():
        published = study.published if name in ("frames", "evaluations", "millions") else ()
        yield name, f"{caption} {_BANDS}{limit}", _panels(drawn, x, y, curves, published)
    if len(study.runs) == 1:
        yield "metrics", "The run's metrics, against frames.", _metrics(study.runs[0])
    for name, caption, draw in (
        ("scores", "Aggregates of human-normalised scores", estimate_plots.scores),
        ("profile", "Performance profiles", estimate_plots.profile),
        ("iqm", "The IQM against frames", estimate_plots.iqm_curve),
        ("improvement", "The chance of beating the baseline", estimate_plots.improvement),
        ("effects", "The effect of each key", estimate_plots.effects),
    ):
        yield name, f"{caption}, with 95% intervals.", draw(study)


def _values(run: RunData) -> list[Line]:
    """Before the first update, an estimate is only that of random weights."""
    frames = run.evaluations["frames"]
    trained = np.array([run.record.settings.has_updated_by(int(x)) for x in frames], bool)
    trained |= bool(run.record.settings.init.weights)
    if run.record.settings.env.is_log:
        return [(frames[:0], frames[:0])] * 2
    trained &= not run.record.settings.env.self_play  # it expects a better opponent than it meets
    return [
        (frames[trained], run.evaluations[x][trained]) for x in ("value_estimate", "value_return")
    ]


def _metrics(run: RunData) -> Figure | None:
    table = "evaluations" if run.scored_by == "evaluation" else "episodes"
    columns = _METRICS | {name: (table, name) for name in run.info}
    lines = {title: read_metric(run, *column) for title, column in columns.items()}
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
        ranks = defaultdict(list)
        for result in part.results:
            ranks[result.variant].append(result.rank)
        best = sorted(part.variants, key=lambda x: np.mean(ranks[x] or np.inf))[: len(_COLORS)]
        drawn |= {game: [each for each in part.variants if each in best] for game in part.games}
    return drawn


def _panels(
    drawn: dict[str, list[Variant]], x: str, y: str, curves: Curves, published: Sequence[str]
) -> Figure | None:
    """A panel for each game, laid out in inches: a layout engine takes seconds for 57 of them."""
    labels = list(dict.fromkeys(each.label for variants in drawn.values() for each in variants))
    reach = {
        game: max(
            (run.frames for each in drawn[game] for run in each.runs.get(game, ())), default=0
        )
        for game in drawn
    }
    theirs = {
        (agent, game): line
        for agent in published
        for game in drawn
        if (line := estimate_plots.published_line(agent, game, reach[game]))
    }
    patterns = dict(
        zip(
            dict.fromkeys(agent for agent, _ in theirs),
            estimate_plots.PUBLISHED_STYLES,
            strict=False,
        )
    )
    legend = [textwrap.fill(label, 75) for label in (*labels, *map(published_label, patterns))]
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
        for agent, pattern in patterns.items():
            frames, scores = theirs.get((agent, game), (np.empty(0), np.empty(0)))
            is_point = frames % 1e6 == 0  # the line's end may lie between theirs
            axes.plot(frames, scores, ".", color="grey", ls=pattern, markevery=is_point.tolist())
        axes.set_xlim(left=0)
    handles = [Line2D([], [], color=styles[label]["color"]) for label in labels]
    handles += [Line2D([], [], color="grey", ls=pattern) for pattern in patterns.values()]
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

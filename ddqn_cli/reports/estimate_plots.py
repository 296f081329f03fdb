"""The plots of estimates over seeds and games, each with its 95% interval."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from ddqn_cli.envs.published import PAPER_FRAMES, dopamine_curve, human_normalized, published_scores
from ddqn_cli.reports import stats
from ddqn_cli.reports.grouping import Variant
from ddqn_cli.reports.reading import RunData
from ddqn_cli.reports.stats import Estimate
from ddqn_cli.reports.study import (
    AGGREGATES,
    OVERALL,
    Study,
    aggregates_of,
    capped_in,
    published_label,
)
from ddqn_cli.reports.tables import tasks_of
from ddqn_cli.types import Array

MOST_CURVES, _MOST_ROWS, _POINTS = 10, 40, 40
PUBLISHED_STYLES: Any = (":", "--", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (1, 4)))


def scores(study: Study) -> Figure | None:
    """A panel for each aggregate."""
    atari = study.comparisons[0]
    if not (games := atari.shared_games):
        return None
    best = [each.variant for each in study.overall][:_MOST_ROWS]
    theirs = study.published_scores(games)
    if any(run.scored_at >= PAPER_FRAMES for run in atari.runs):
        for key, label in (("dqn", "published DQN"), ("double_dqn", "published Double DQN")):
            theirs[label] = [(published_scores(game) or {})[key] for game in games]
    names = list(AGGREGATES) if len(games) > 1 else ["IQM"]
    height = 1.1 + 0.34 * (len(best) + len(theirs))
    figure = Figure(figsize=(6 + 1.3 * len(names), height), layout="constrained")
    (panels,) = figure.subplots(1, len(names), sharey=True, squeeze=False)
    for axes, name in zip(panels, names, strict=True):
        rows = [_row(each.label, *atari.aggregates[each][name]) for each in best]
        rows += [(label, Estimate(aggregates_of(games, x)[name])) for label, x in theirs.items()]
        _intervals(axes, rows, ours=len(best))
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set_title(name)
    over = games[0] if len(games) == 1 else "all games"
    figure.supxlabel(f"human-normalised score over {over}", fontsize="medium")
    return figure


def profile(study: Study) -> Figure | None:
    strata = study.comparisons[0].normalized
    if not (best := _best(study)):
        return None
    pooled = np.concatenate([game for each in best for game in strata[each]])
    margin = 0.05 * (np.ptp(pooled) or 0.1)
    thresholds = np.linspace(min(pooled.min(), 0) - margin, min(pooled.max(), 8) + margin, 101)
    figure, axes = _one_panel("human-normalised score", "share of runs above that score")
    for variant in best:
        _band(axes, thresholds, stats.profile(strata[variant], thresholds), variant.label)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    _legend(figure, axes)
    return figure


def iqm_curve(study: Study) -> Figure | None:
    """Of evaluations if every run has several, and otherwise of training episodes."""
    games = study.comparisons[0].shared_games
    seeds = {each: [each.runs[game] for game in games] for each in _best(study)}
    runs = [run for by_game in seeds.values() for game in by_game for run in game]
    evaluated = all(len(run.evaluations["frames"]) > 1 for run in runs)

    def curve(run: RunData) -> tuple[Array, Array]:
        table, column = (run.evaluations, "mean") if evaluated else (run.training, "score")
        return table["frames"], _shares(run.game, table[column])

    kind = "evaluation" if evaluated else "training"
    figure, axes = _one_panel("frames", f"IQM of human-normalised {kind} scores")
    reach = 0.0
    for variant, by_game in seeds.items():
        curves = [[curve(run) for run in game] for game in by_game]
        frames = [x for game in curves for x, _ in game]
        if not all(map(len, frames)):
            continue
        start, end = max(x[0] for x in frames), min(x[-1] for x in frames)
        if start <= end:
            grid, reach = np.linspace(start, end, _POINTS), max(reach, end)
            points = [np.array([np.interp(grid, *line) for line in game]).T for game in curves]
            _band(axes, grid, stats.iqm_curve(points), variant.label)
    if not reach:
        return None
    for agent, dashes in zip(study.published, PUBLISHED_STYLES, strict=False):
        lines = [published_line(agent, game, reach) for game in games]
        if whole := [line for line in lines if line] if all(lines) else []:
            shares = np.array([_shares(game, y) for game, (_, y) in zip(games, whole, strict=True)])
            label = published_label(agent)
            axes.plot(whole[0][0], stats.iqm(shares.T), ".", color="grey", ls=dashes, label=label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlim(left=0)
    _legend(figure, axes)
    return figure


def improvement(study: Study) -> Figure | None:
    rows = [
        _row(f"{each.label} over {part.baseline.label} ({tasks_of(part)})", *finding)
        for part in study.comparisons
        for each, finding in part.improvements.items()
        if part.baseline
    ][:_MOST_ROWS]
    if not rows:
        return None
    figure = Figure(figsize=(8, 0.9 + 0.34 * len(rows)), layout="constrained")
    axes = figure.add_subplot(xlabel="probability of improvement", xlim=(-0.02, 1.02))
    _intervals(axes, rows, ours=len(rows), even=0.5)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def published_line(agent: str, game: str, reach: float) -> tuple[Array, Array] | None:
    """Dopamine's curve, up to the frame count that the runs have reached."""
    if not (curve := dopamine_curve(agent, game)) or reach < curve[0][0]:
        return None
    frames = np.unique(np.minimum(curve[0], reach))
    return frames, np.interp(frames, *curve)


def _best(study: Study) -> list[Variant]:
    """In the order of the other plots, and so in their colours."""
    best = [each.variant for each in study.overall][:MOST_CURVES]
    return [each for each in study.comparisons[0].variants if each in best]


def _shares(game: str, points: Array) -> Array:
    return np.array([human_normalized(game, score) for score in points], float)


def _one_panel(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, axes


def _band(axes: Axes, x: Array, band: stats.Band, label: str) -> None:
    (line,) = axes.plot(x, band.values, marker="o" if x[0] == x[-1] else None, label=label)
    if band.low is not None and band.high is not None:
        axes.fill_between(x, band.low, band.high, color=line.get_color(), alpha=0.18, lw=0)


def _legend(figure: Figure, axes: Axes) -> None:
    labels = [textwrap.fill(str(line.get_label()), 75) for line in axes.lines]
    figure.legend(axes.lines, labels, loc="outside lower left", frameon=False)


def effects(study: Study) -> Figure | None:
    scopes = list(dict.fromkeys(effect.scope for effect in study.effects))
    scopes = [OVERALL] if len(scopes) > 4 and OVERALL in scopes else scopes[:8]
    if not scopes:
        return None
    panels = {
        scope: [
            _row(f"{each.key}={each.value} against {each.base}", each.estimate, each.runs)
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


def _row(label: str, estimate: Estimate, runs: Sequence[RunData]) -> tuple[str, Estimate]:
    return f"{label} (capped)" if capped_in(runs) else label, estimate


def _intervals(
    axes: Axes, rows: Sequence[tuple[str, Estimate]], ours: int, even: float = 0
) -> None:
    for place, (_, (value, low, high)) in enumerate(rows):
        color = "C0" if place < ours else "grey"
        if low is not None and high is not None:
            axes.hlines(place, low, high, color=color, lw=6, alpha=0.35)
        axes.plot(value, place, "o", color=color)
    labels = [textwrap.fill(label, 55, max_lines=2) for label, _ in rows]
    axes.set_yticks(range(len(rows)), labels)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.axvline(even, color="black", lw=0.6)

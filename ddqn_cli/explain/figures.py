"""The pictures of an explanation."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ddqn_cli.envs.pictures import as_picture
from ddqn_cli.explain.sensitivity import Importance
from ddqn_cli.explain.visits import Visits
from ddqn_cli.types import Array

_MOST_BARS, _MOST_MAPS, _TICKS, _MOST_LABELS = 20, 6, 6, 20
_MOST_LEVELS, _CELLS = 64, 24  # an input with more values than the first is cut into the second


def bars(ranked: Sequence[Importance]) -> Figure:
    shown = ranked[:_MOST_BARS]
    figure = Figure(figsize=(7, 0.8 + 0.28 * len(shown)), layout="constrained")
    axes = figure.add_subplot(xlabel="decisions that change")
    drawn = axes.barh(range(len(shown)), [each.overall for each in shown])
    axes.bar_label(drawn, fmt="{:.0%}", padding=3)
    axes.set_yticks(range(len(shown)), [each.input.name[:40] for each in shown])
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.set_xlim(left=0)
    axes.invert_yaxis()
    return figure


class _Side(NamedTuple):
    """One input as a side of a map."""

    name: str
    cell_of: Array  # [N]
    labels: list[str]  # of each cell

    def mark(self, axis: Axis) -> None:
        cells = range(0, len(self.labels), -(-len(self.labels) // _TICKS))
        axis.set_ticks(cells, [self.labels[cell] for cell in cells])
        axis.set_label_text(self.name)


def _side(each: Importance, obs: Array) -> _Side:
    name, values = each.input.name[:40], each.input.newest(obs)
    levels, cell_of = np.unique(values, return_inverse=True)
    if options := each.input.options:
        return _Side(name, cell_of, [options[level] for level in levels])
    if len(levels) > _MOST_LEVELS:  # the outermost cells also hold the rare values beyond them
        low, high = np.quantile(values, [0.005, 0.995])
        levels = np.linspace(low, high, _CELLS)
        cell_of = np.digitize(values, (levels[1:] + levels[:-1]) / 2)
    return _Side(name, cell_of, [f"{level:.4g}" for level in levels])


def maps(ranked: Sequence[Importance], visits: Visits, players: Mapping[str, Array]) -> Figure:
    """A row for each part of the action, with a map for each of the `players`' actions."""
    choices = list(visits.choices(np.concatenate(list(players.values()))).items())[:_MOST_MAPS]
    columns = 2 * len(players) - 1
    figure = Figure(figsize=(max(3.7 * columns, 5.5), 3.3 * len(choices)), layout="constrained")
    panels = figure.subplots(len(choices), columns, squeeze=False)
    for row, (name, values) in zip(panels, choices, strict=True):
        first = sorted(ranked, key=lambda each: -each.by_choice.get(name, 0))[:2]
        flat = _Side("", np.zeros(len(visits.obs), int), [""])
        x, y, *_ = (*(_side(each, visits.obs) for each in first), flat)
        options, kind_of = np.unique(values, return_inverse=True)
        kinds = np.split(kind_of, len(players))
        is_word = options.dtype.kind in "US"
        colors = matplotlib.colormaps["turbo" if is_word else "viridis"].resampled(len(options))
        for axes, player, own in zip(row, players, kinds, strict=False):
            counts = _counts(x, y, own, len(options))
            commonest = np.ma.masked_array(counts.argmax(axis=2), counts.sum(axis=2) == 0)
            image = axes.imshow(commonest, colors, vmin=-0.5, vmax=len(options) - 0.5)
            _frame(axes, f"{name}, by {player}", x, y)
        ticks = range(0, len(options), -(-len(options) // _MOST_LABELS))
        key = figure.colorbar(image, ax=row[len(players) - 1])
        key.set_ticks(ticks, labels=[str(options[tick])[:20] for tick in ticks])
        if len(players) > 1:
            counts = _counts(x, y, (kinds[0] != kinds[1]).astype(int), 2)
            shares = counts[..., 1] / np.ma.masked_equal(counts.sum(axis=2), 0)
            image = row[-1].imshow(shares, "coolwarm", vmin=0, vmax=1)
            figure.colorbar(image, ax=row[-1], format=PercentFormatter(1))
            _frame(row[-1], "how often they differ", x, y)
    return figure


def _counts(x: _Side, y: _Side, kinds: Array, count: int) -> Array:
    counts = np.zeros((len(y.labels), len(x.labels), count), int)
    np.add.at(counts, (y.cell_of, x.cell_of, kinds), 1)
    return counts


def _frame(axes: Axes, title: str, x: _Side, y: _Side) -> None:
    axes.set(title=title, aspect="auto", ylim=(-0.5, len(y.labels) - 0.5))
    axes.grid(False)
    x.mark(axes.xaxis)
    y.mark(axes.yaxis)


def looks(frames: Array, heats: Sequence[Array], titles: Sequence[str]) -> Figure:
    """Each frame, and below it the same under its heat."""
    figure = Figure(figsize=(1.8 * len(frames), 4), layout="constrained")
    panels = figure.subplots(2, len(frames), squeeze=False)
    for (plain, heated), frame, heat, title in zip(panels.T, frames, heats, titles, strict=True):
        for axes in (plain, heated):
            axes.imshow(as_picture(frame))
            axes.set_axis_off()
        plain.set_title(title[:26], fontsize=8)
        heated.imshow(
            np.dstack([np.ones_like(heat), 0 * heat, 0 * heat, 0.8 * heat / (heat.max() or 1)])
        )
    return figure

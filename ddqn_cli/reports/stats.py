"""Statistics of scores, with the stratified bootstrap of Agarwal et al. 2021.

A stratum is the scores of the seeds of one variant on one game. A redraw stays within each.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from ddqn_cli.types import Array

Statistic = Callable[[Array], Array]  # of pooled scores, along the last axis
Cell = Sequence[Array]  # the strata of one variant
Aggregate = Callable[[Sequence[Array]], Array]  # of each game's scores, along the last axis
_REDRAWS, _FEW_REDRAWS = 50_000, 2000


class Estimate(NamedTuple):
    """A value, and its 95% interval unless some stratum has a single seed."""

    value: float
    low: float | None = None
    high: float | None = None


class Band(NamedTuple):
    """An `Estimate` at each point of a curve."""

    values: Array
    low: Array | None = None
    high: Array | None = None


def mean(scores: Array) -> Array:
    return scores.mean(axis=-1)


def iqm(scores: Array) -> Array:
    """The mean of what is left without the lowest and the highest quarter."""
    return stats.trim_mean(scores, 0.25, axis=-1)


def estimate(strata: Sequence[Array], statistic: Statistic) -> Estimate:
    return bootstrap(strata, lambda drawn: statistic(np.concatenate(drawn, axis=-1)))


def difference(ours: Sequence[Cell], base: Sequence[Cell], statistic: Statistic) -> Estimate:
    """How far `ours` lie above `base`. Each cell weighs the same, however many seeds it has."""

    def gap(drawn: Sequence[Array]) -> Array:
        strata = iter(drawn)
        cells = [np.concatenate([next(strata) for _ in cell], axis=-1) for cell in (*ours, *base)]
        values = [statistic(cell) for cell in cells]
        return np.mean(values[: len(ours)], axis=0) - np.mean(values[len(ours) :], axis=0)

    return bootstrap([stratum for cell in (*ours, *base) for stratum in cell], gap)


def iqm_of_games(games: Sequence[Array]) -> Array:
    return iqm(np.concatenate(games, axis=-1))


def median_of_games(games: Sequence[Array]) -> Array:
    return np.median([mean(game) for game in games], axis=0)


def mean_of_games(games: Sequence[Array]) -> Array:
    return np.mean([mean(game) for game in games], axis=0)


def optimality_gap(games: Sequence[Array]) -> Array:
    """How far the runs fall short of a score of 1. Exceeding it makes up for nothing."""
    return 1 - mean_of_games([np.minimum(game, 1) for game in games])


def estimated_median(games: Sequence[Array], weights: Sequence[float]) -> Array:
    """The median of all 57 games, as Aitchison et al. 2023 estimate it from a few."""
    logs = np.log10([1 + 100 * np.maximum(mean(game), 0) for game in games])
    return (10 ** np.tensordot(weights, logs, axes=1) - 1) / 100


def improvement(ours: Sequence[Array], base: Sequence[Array]) -> Estimate:
    """The chance that a run of `ours` beats one of `base` on a game. A tie counts as half."""

    def chance(drawn: Sequence[Array]) -> Array:
        pairs = zip(drawn[: len(ours)], drawn[len(ours) :], strict=True)
        return np.mean([_share_of_wins(x, y) for x, y in pairs], axis=0)

    return bootstrap([*ours, *base], chance, _FEW_REDRAWS)


def _share_of_wins(ours: Array, base: Array) -> Array:
    """Mann and Whitney's U over the number of pairs. Ranks spare it comparing each of them."""
    n, m = ours.shape[-1], base.shape[-1]
    ranks = stats.rankdata(np.concatenate([ours, base], axis=-1), axis=-1)
    return (ranks[..., :n].sum(axis=-1) - n * (n + 1) / 2) / (n * m)


def profile(games: Sequence[Array], thresholds: Array) -> Band:
    """The share of runs whose score is above each threshold."""

    def shares(drawn: Sequence[Array]) -> Array:
        return mean_of_games([np.less.outer(thresholds, game) for game in drawn])

    return _band([np.sort(game) for game in games], shares, _FEW_REDRAWS)


def iqm_curve(games: Sequence[Array]) -> Band:
    """From each game's scores [points, seeds]."""
    return _band(games, iqm_of_games, _FEW_REDRAWS)


def bootstrap(strata: Sequence[Array], function: Aggregate, redraws: int = _REDRAWS) -> Estimate:
    ordered = [np.sort(stratum) for stratum in strata]  # so that the runs' order changes nothing
    value, low, high = _band(ordered, function, redraws)
    if low is None or high is None:
        return Estimate(float(value))
    return Estimate(float(value), float(low), float(high))


def _band(strata: Sequence[Array], function: Aggregate, redraws: int) -> Band:
    if min(stratum.shape[-1] for stratum in strata) < 2:
        return Band(function(strata))
    interval = stats.bootstrap(
        strata,
        lambda *drawn, axis: function(drawn),
        n_resamples=redraws,
        batch=redraws // 10,
        vectorized=True,
        axis=-1,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Band(function(strata), *interval)

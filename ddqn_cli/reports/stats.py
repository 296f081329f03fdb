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
_REDRAWS = 50_000


class Estimate(NamedTuple):
    """A value, and its 95% interval unless some stratum has a single seed."""

    value: float
    low: float | None = None
    high: float | None = None


def mean(scores: Array) -> Array:
    return scores.mean(axis=-1)


def iqm(scores: Array) -> Array:
    """The mean of what is left without the lowest and the highest quarter."""
    return stats.trim_mean(scores, 0.25, axis=-1)


def estimate(strata: Sequence[Array], statistic: Statistic) -> Estimate:
    return _bootstrap(strata, lambda drawn: statistic(np.concatenate(drawn, axis=-1)))


def difference(ours: Sequence[Cell], base: Sequence[Cell], statistic: Statistic) -> Estimate:
    """How far `ours` lie above `base`. Each cell weighs the same, however many seeds it has."""

    def gap(drawn: Sequence[Array]) -> Array:
        strata = iter(drawn)
        cells = [np.concatenate([next(strata) for _ in cell], axis=-1) for cell in (*ours, *base)]
        values = [statistic(cell) for cell in cells]
        return np.mean(values[: len(ours)], axis=0) - np.mean(values[len(ours) :], axis=0)

    return _bootstrap([stratum for cell in (*ours, *base) for stratum in cell], gap)


def _bootstrap(strata: Sequence[Array], function: Callable[[Sequence[Array]], Array]) -> Estimate:
    value = float(function(strata))
    if min(map(len, strata)) < 2:
        return Estimate(value)
    low, high = stats.bootstrap(
        [np.sort(stratum) for stratum in strata],  # so that the order of the runs changes nothing
        lambda *drawn, axis: function(drawn),
        n_resamples=_REDRAWS,
        batch=_REDRAWS // 10,
        vectorized=True,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(value, float(low), float(high))

"""Statistics of scores, with the stratified bootstrap of Agarwal et al. 2021.

A stratum is the scores of the seeds of one setting on one game. A redraw stays within each.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from ddqn_cli.records import Array

Statistic = Callable[[Array], Array]  # of pooled scores, along the last axis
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
    cut = scores.shape[-1] // 4
    return np.sort(scores)[..., cut : scores.shape[-1] - cut].mean(axis=-1)


def estimate(strata: Sequence[Array], statistic: Statistic) -> Estimate:
    return _bootstrap(strata, lambda drawn: statistic(np.concatenate(drawn, axis=-1)))


def difference(strata: Sequence[Array], base: Sequence[Array], statistic: Statistic) -> Estimate:
    """How far `strata` lie above `base`."""

    def gap(drawn: Sequence[Array]) -> Array:
        ours, theirs = drawn[: len(strata)], drawn[len(strata) :]
        return statistic(np.concatenate(ours, -1)) - statistic(np.concatenate(theirs, -1))

    return _bootstrap([*strata, *base], gap)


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

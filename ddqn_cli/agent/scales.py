"""How large a task's inputs and rewards usually are, by statistics that no single value can move.

A glitch, a code for a missing reading and a penalty for an illegal move may each be frequent. So
these statistics go by the distinct values, among which each of them counts once.
"""

import math

import numpy as np

from ddqn_cli.types import Array

_FAR = 20  # times the size of the rest
_BULK = 0.95  # of the distinct values
_FEW = 0.01  # of the rewards
ENOUGH_REWARDS = 3  # of one size, to be more than an accident
_ROUNDING_ERROR = 1e-7


def usual_range(values: Array) -> tuple[float, float]:
    """The lowest and the highest of `values`, without those that lie far from the bulk."""
    distinct = np.unique(values)
    if len(distinct) > 2:
        count = max(2, min(len(distinct) - 2, math.ceil(_BULK * len(distinct))))
        lows, highs = distinct[: 1 - count], distinct[count - 1 :]
        narrowest = (highs - lows).argmin()
        low, high = lows[narrowest], highs[narrowest]
        margin = _FAR * (high - low)
        distinct = distinct[(low - margin <= distinct) & (distinct <= high + margin)]
    return distinct[0], distinct[-1]


def usual_rewards(rewards: Array) -> Array:
    """The sizes of the rewards that are not 0, in order, up to the first wide gap between them."""
    sizes = np.sort(np.abs(rewards[rewards != 0], dtype=np.float64))
    sizes = sizes[sizes > _ROUNDING_ERROR * min(1, sizes.max(initial=0))]
    gaps = np.flatnonzero(sizes[1:] > _FAR * sizes[:-1]) + 1
    return sizes[: min(gaps[gaps >= max(ENOUGH_REWARDS, _FEW * len(sizes))], default=len(sizes))]

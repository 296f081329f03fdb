"""The scores that a run's own is set beside: random play's, and a human's or a threshold."""

import math
import statistics
from collections.abc import Sequence
from typing import TypedDict

from ddqn_cli.config.units import format_score

BASELINES = ("random", "human", "threshold")
_STANDARD_ERRORS = 2


class Baselines(TypedDict, total=False):
    random: float
    random_error: float  # the standard error of that mean
    human: float
    threshold: float  # from which a Gymnasium task counts as solved


def named_baselines(baselines: Baselines) -> dict[str, float]:
    """Those of `BASELINES` that are known."""
    known = {name: baselines.get(name) for name in BASELINES}
    return {name: score for name, score in known.items() if isinstance(score, float)}


def describe_baselines(baselines: Baselines) -> str:
    """Such as `random 22.1, threshold 475`."""
    return ", ".join(f"{name} {format_score(x)}" for name, x in named_baselines(baselines).items())


def standard_error(std: float, episodes: float) -> float:
    """Of a mean score. `std` is that of the episodes themselves, with no correction."""
    return std / math.sqrt(max(episodes - 1, 1))


def mean_and_error(scores: Sequence[float]) -> tuple[float, float]:
    return statistics.fmean(scores), standard_error(statistics.pstdev(scores), len(scores))


def is_no_better_than_random(baselines: Baselines, mean: float, error: float) -> bool:
    """Whether chance explains any lead of `mean`, whose standard error is `error`."""
    if "random" not in baselines or mean >= baselines.get("threshold", math.inf):
        return False
    margin = _STANDARD_ERRORS * math.hypot(error, baselines.get("random_error", 0))
    return mean <= baselines["random"] + margin

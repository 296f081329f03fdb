"""The difference between two sets of scores that met the same episodes or seeds."""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from ddqn_cli.config.units import format_score
from ddqn_cli.runs.baselines import mean_and_error

PREFIX = "baseline."  # of an evaluation's columns about its baseline


class Lead(NamedTuple):
    """A mean difference, and its 95% interval by Student's t. A single pair has no interval."""

    difference: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, differences: Sequence[float]) -> Self:
        if len(differences) < 2:
            return cls(statistics.fmean(differences))
        from scipy.special import stdtrit  # only now: a run without a baseline does not wait for it

        mean, error = mean_and_error(differences)
        margin = float(stdtrit(len(differences) - 1, 0.975)) * error
        return cls(mean, mean - margin, mean + margin)

    @classmethod
    def between(cls, ours: Sequence[float], theirs: Sequence[float]) -> Self:
        return cls.of([x - y for x, y in zip(ours, theirs, strict=True)])

    @classmethod
    def in_row(cls, evaluation: Mapping[str, float]) -> Self | None:
        found = [evaluation[PREFIX + name] for name in cls._fields if PREFIX + name in evaluation]
        return cls(*found) if found else None

    @property
    def is_clear(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high

    @property
    def verdict(self) -> str:
        if not self.is_clear:
            return "not clearly apart from"
        return "ahead of" if self.difference > 0 else "behind"

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return f"{signed(self.difference)} (one pair gives no interval)"
        return f"{signed(self.difference)} (95% interval {signed(self.low)} to {signed(self.high)})"


def signed(score: float) -> str:
    return "+" * (score > 0) + format_score(score)


def brief_standing(evaluation: Mapping[str, float]) -> str:
    """What a progress line adds. It is empty if the evaluation had no baseline."""
    lead = Lead.in_row(evaluation)
    return f", {lead.verdict} the baseline ({signed(lead.difference)})" if lead else ""


def standing(evaluation: Mapping[str, float]) -> str:
    """The same in full, with the `log.info` figures of both."""
    if not (lead := Lead.in_row(evaluation)):
        return ""
    theirs = format_score(evaluation[f"{PREFIX}mean"])
    lines = [f"The agent is {lead.verdict} the baseline's {theirs} on the same episodes: {lead}."]
    for name, (ours, other) in info_of_both(evaluation).items():
        lines += [f"  {name}: {format_score(ours)}, and the baseline's {format_score(other)}"]
    return "\n".join(lines)


def info_of_both(evaluation: Mapping[str, float]) -> dict[str, tuple[float, float]]:
    names = (
        name for name in evaluation if name.startswith("info.") and PREFIX + name in evaluation
    )
    return {name: (evaluation[name], evaluation[PREFIX + name]) for name in names}

"""Wins, draws and losses: their counts and intervals, and ratings from a table of them."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from ddqn_cli.types import Array

_Z = 1.96  # standard deviations, for 95%
_ELO = 400 / math.log(10)  # points for each unit of log-odds


class Tally(NamedTuple):
    wins: int
    draws: int
    losses: int

    @classmethod
    def of(cls, scores: Sequence[float]) -> Self:
        return cls(sum(x > 0 for x in scores), scores.count(0), sum(x < 0 for x in scores))

    @classmethod
    def read(cls, row: Mapping[str, float], name: str) -> Self:
        """From an evaluation's columns for an opponent, or for NAME.first or NAME.second."""
        return cls(*(int(row[f"vs.{name}.{count}"]) for count in cls._fields))

    def __str__(self) -> str:
        return f"won {self.wins}, drew {self.draws}, lost {self.losses}"

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, for the share of wins. It stays honest where every game is won."""
        games = sum(self)
        centre = self.wins + _Z**2 / 2
        spread = _Z * math.sqrt(self.wins * (games - self.wins) / games + _Z**2 / 4)
        low, high = ((centre + side * spread) / (games + _Z**2) for side in (-1, 1))
        return round(low, 6) + 0.0, round(high, 6)


def columns_against(name: str, first: list[float], second: list[float]) -> dict[str, float]:
    """From the scores of the games in which the agent moved first, and of the others."""
    both = Tally.of(first + second)
    figures = both._asdict() | dict(zip(("low", "high"), both.interval, strict=True))
    for side, scores in {"first": first, "second": second}.items():
        figures |= {f"{side}.{key}": count for key, count in Tally.of(scores)._asdict().items()}
    name = re.sub(r"[^\w.:/-]+", "_", name)
    return {f"vs.{name}.{key}": value for key, value in figures.items()}


def opponents_in(row: Mapping[str, float]) -> list[str]:
    return [found[1] for column in row if (found := re.fullmatch(r"vs\.(.+)\.low", column))]


def describe_matches(row: Mapping[str, float]) -> str:
    """A further line for each opponent of an evaluation."""
    text = ""
    for name in opponents_in(row):
        both, first, second = (Tally.read(row, name + x) for x in ("", ".first", ".second"))
        low, high = both.interval
        text += f"\n  against {name}: {both.wins / sum(both):.0%} wins ({low:.0%} to {high:.0%}); "
        text += f"moving first it {first}, and second it {second}"
    return text


def elo(points: Array) -> Array:
    """The likeliest ratings, from what each player [row] has scored against each other [column].

    The first has 0. Each pair is given one more draw, or a clean sweep would rate as infinite.
    """
    points = points + 0.5 * (1 - np.eye(len(points)))
    games, strength = points + points.T, np.ones(len(points))
    for _ in range(5000):  # Zermelo's iteration
        strength = points.sum(axis=1) / (games / (strength + strength[:, None])).sum(axis=1)
    return _ELO * np.log(strength / strength[0])

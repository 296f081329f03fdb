"""Runs compared: each variant's result on each game and overall, and the effect of each key."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ddqn_cli.envs.published import human_normalized
from ddqn_cli.reports import stats
from ddqn_cli.reports.grouping import Variant, differences_besides, group, in_order
from ddqn_cli.reports.reading import RunData
from ddqn_cli.reports.stats import Estimate
from ddqn_cli.types import Array

OVERALL = "all games"


class Scope(NamedTuple):
    """One game in its own points, or all games that the variants share, human-normalised."""

    name: str
    statistic: stats.Statistic
    strata: dict[Variant, list[Array]]


class Result(NamedTuple):
    scope: str
    rank: int
    variant: Variant
    runs: list[RunData]
    estimate: Estimate


class Effect(NamedTuple):
    scope: str
    key: str
    value: str
    base: str  # the value that it is compared with
    also_differs: list[str]  # the other keys, so none if the effect is this key's alone
    estimate: Estimate


class Comparison:
    """Runs whose variants can be set side by side: all Atari runs, or those of one other task."""

    def __init__(self, runs: Sequence[RunData]) -> None:
        self.variants, self.repeats = group(runs)
        self.runs = [run for each in self.variants for seeds in each.runs.values() for run in seeds]
        self.games = sorted({run.game for run in runs})
        self._ranked = [each for each in self.variants if _scored(each, self.games)]
        self.shared_games = [
            game
            for game in self.games
            if human_normalized(game, 0) is not None
            and self._ranked
            and all(_scored(variant, [game]) for variant in self._ranked)
        ]

    @cached_property
    def scopes(self) -> list[Scope]:
        scopes = []
        for game in self.games:
            scored = ((each, _scored(each, [game])) for each in self.variants)
            strata = {
                each: [np.array([run.score for run in runs])] for each, runs in scored if runs
            }
            scopes.append(Scope(game, stats.mean, strata))
        if self.shared_games:
            strata = {s: [_normalized(s, game) for game in self.shared_games] for s in self._ranked}
            scopes.append(Scope(OVERALL, stats.iqm, strata))
        return scopes

    @cached_property
    def results(self) -> list[Result]:
        """In each scope, from the best down."""
        results = []
        for name, statistic, strata in self.scopes:
            games = self.shared_games if name == OVERALL else [name]
            estimates = {each: stats.estimate(strata[each], statistic) for each in strata}
            for variant, estimate in sorted(estimates.items(), key=lambda pair: -pair[1].value):
                rank = 1 + sum(other.value > estimate.value for other in estimates.values())
                results.append(Result(name, rank, variant, _scored(variant, games), estimate))
        return results

    @cached_property
    def effects(self) -> list[Effect]:
        scopes = [s for s in self.scopes if s.name != OVERALL or len(self.shared_games) > 1]
        keys = self.variants[0].named
        return [effect for scope in scopes for key in keys for effect in _effects(scope, key)]


class Study:
    def __init__(self, runs: Sequence[RunData], skipped: Sequence[str]) -> None:
        self.runs, self.skipped = runs, skipped
        by_task = defaultdict(list)
        for run in runs:
            by_task[run.record.settings.env.id or ""].append(run)
        self.comparisons = [Comparison(by_task[task]) for task in sorted(by_task)]

    @property
    def results(self) -> list[Result]:
        return [each for part in self.comparisons for each in part.results if each.scope != OVERALL]

    @property
    def overall(self) -> list[Result]:
        return [each for part in self.comparisons for each in part.results if each.scope == OVERALL]

    @property
    def effects(self) -> list[Effect]:
        return [effect for part in self.comparisons for effect in part.effects]


def _scored(variant: Variant, games: Sequence[str]) -> list[RunData]:
    return [run for game in games for run in variant.runs.get(game, ()) if run.score is not None]


def _normalized(variant: Variant, game: str) -> Array:
    return np.array([human_normalized(game, run.score or 0) for run in _scored(variant, [game])])


def _effects(scope: Scope, key: str) -> Iterator[Effect]:
    """Each value of `key` against its first, where the other keys have the same values."""
    tried: dict[str, dict[tuple[str, ...], Variant]] = defaultdict(dict)
    for variant in scope.strata:
        others = tuple(value for other, value in variant.named.items() if other != key)
        tried[variant.named[key]][others] = variant
    values = sorted(tried, key=lambda value: in_order(key, value))
    for value in values[1:]:
        ours, base = list(tried[value].values()), list(tried[values[0]].values())
        pairs = list(itertools.product(ours, base))
        if shared := sorted(tried[value].keys() & tried[values[0]].keys()):
            ours, base = ([tried[side][others] for others in shared] for side in (value, values[0]))
            pairs = list(zip(ours, base, strict=True))
        also = sorted({other for pair in pairs for other in differences_besides(key, *pair)})
        cells = [[scope.strata[variant] for variant in side] for side in (ours, base)]
        gap = stats.difference(cells[0], cells[1], scope.statistic)
        yield Effect(scope.name, key, value, values[0], also, gap)

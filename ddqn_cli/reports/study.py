"""Runs compared: each variant's result on each game and overall, and the effect of each key."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ddqn_cli.envs.published import (
    DOPAMINE_AGENTS,
    dopamine_score,
    human_normalized,
    published_scores,
    subset_weights,
)
from ddqn_cli.errors import UsageError, did_you_mean
from ddqn_cli.reports import stats
from ddqn_cli.reports.grouping import Variant, differences_besides, group, in_order
from ddqn_cli.reports.reading import RunData
from ddqn_cli.reports.stats import Estimate
from ddqn_cli.types import Array

OVERALL = "all games"
SUBSET_MEDIAN = "57-game median by"
AGGREGATES = {
    "IQM": stats.iqm_of_games,
    "median": stats.median_of_games,
    "mean": stats.mean_of_games,
    "optimality gap": stats.optimality_gap,
}
_ByOthers = dict[tuple[str, ...], Variant]  # by the values of all keys but one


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

    def __init__(self, runs: Sequence[RunData], baseline: str | None = None) -> None:
        self.variants, self.repeats = group(runs)
        self.variants.sort(key=lambda each: each.label != baseline)
        self._chosen = self.variants[0].named if self.variants[0].label == baseline else {}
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
        return [
            effect
            for scope in scopes
            for key in keys
            for effect in _effects(scope, key, self._chosen.get(key))
        ]

    @property
    def baseline(self) -> Variant | None:
        return next(iter(self._ranked), None)

    @property
    def normalized(self) -> dict[Variant, list[Array]]:
        """The human-normalised scores of each variant, on each of the shared games."""
        return self.scopes[-1].strata if self.shared_games else {}

    @cached_property
    def aggregates(self) -> dict[Variant, dict[str, Estimate]]:
        """What Agarwal et al. 2021 ask for, by its name."""
        found = {}
        for variant, games in self.normalized.items():
            found[variant] = {name: stats.bootstrap(games, x) for name, x in AGGREGATES.items()}
            by_game = dict(zip(self.shared_games, games, strict=True))
            for suite, weights in subset_weights().items():
                if weights.keys() <= by_game.keys():
                    median = partial(stats.estimated_median, weights=list(weights.values()))
                    subset = [by_game[game] for game in weights]
                    found[variant][f"{SUBSET_MEDIAN} {suite}"] = stats.bootstrap(subset, median)
        return found

    @cached_property
    def improvements(self) -> dict[Variant, Estimate]:
        """The chance that a variant beats the baseline, on the games that both have played."""
        found = {}
        for variant in self._ranked[1:]:
            pairs = [
                (scope.strata[variant][0], scope.strata[self._ranked[0]][0])
                for scope in self.scopes
                if scope.name != OVERALL and {variant, self._ranked[0]} <= scope.strata.keys()
            ]
            if pairs:
                found[variant] = stats.improvement(*zip(*pairs, strict=True))
        return found


class Study:
    def __init__(
        self,
        runs: Sequence[RunData],
        skipped: Sequence[str],
        baseline: str | None = None,
        published: Sequence[str] = (),
    ) -> None:
        """`baseline` is a variant's label, and `published` are names of Dopamine's agents."""
        self.runs, self.skipped, self.published = runs, skipped, published
        by_task = defaultdict(list)
        for run in runs:
            by_task[run.record.settings.env.id or ""].append(run)
        self.comparisons = [Comparison(by_task[task], baseline) for task in sorted(by_task)]
        labels = dict.fromkeys(each.label for part in self.comparisons for each in part.variants)
        if baseline is not None and baseline not in labels:
            hint, known = did_you_mean(baseline, labels), "".join(f"\n  {x}" for x in labels)
            raise UsageError(
                f"baseline={baseline}: no variant has that label.{hint} They are:{known}"
            )

    def published_scores(self, games: Sequence[str]) -> dict[str, list[float]]:
        """Each published agent's scores on `games`, after as many frames as the longest run."""
        scored = (run for run in self.runs if run.score is not None and published_scores(run.game))
        frames = max((run.scored_at for run in scored), default=0)
        found = {}
        for agent in self.published:
            scores = [dopamine_score(agent, game, frames) for game in games]
            if None not in scores:
                found[published_label(agent)] = [score or 0.0 for score in scores]
        return found

    @property
    def results(self) -> list[Result]:
        return [each for part in self.comparisons for each in part.results if each.scope != OVERALL]

    @property
    def overall(self) -> list[Result]:
        return [each for part in self.comparisons for each in part.results if each.scope == OVERALL]

    @property
    def effects(self) -> list[Effect]:
        return [effect for part in self.comparisons for effect in part.effects]


def aggregates_of(games: Sequence[str], scores: Sequence[float]) -> dict[str, float]:
    """Of an agent that has one published score for each game."""
    shares = [np.array([human_normalized(*pair)]) for pair in zip(games, scores, strict=True)]
    return {name: float(aggregate(shares)) for name, aggregate in AGGREGATES.items()}


def published_label(agent: str) -> str:
    return f"Dopamine's {DOPAMINE_AGENTS[agent]}"


def _scored(variant: Variant, games: Sequence[str]) -> list[RunData]:
    return [run for game in games for run in variant.runs.get(game, ()) if run.score is not None]


def _normalized(variant: Variant, game: str) -> Array:
    return np.array([human_normalized(game, run.score or 0) for run in _scored(variant, [game])])


def _most_alike(ours: _ByOthers, base: _ByOthers) -> list[tuple[Variant, Variant]]:
    """The pairs that differ in the fewest other keys."""
    if alike := ours.keys() & base.keys():
        return [(ours[others], base[others]) for others in sorted(alike)]
    pairs = list(itertools.product(sorted(ours), sorted(base)))
    distances = [sum(map(operator.ne, *pair)) for pair in pairs]
    least = min(distances)
    return [
        (ours[x], base[y]) for (x, y), far in zip(pairs, distances, strict=True) if far == least
    ]


def _effects(scope: Scope, key: str, baseline: str | None) -> Iterator[Effect]:
    """Each value of `key` against the baseline's, or else the first, where other keys agree."""
    tried: dict[str, _ByOthers] = defaultdict(dict)
    for variant in scope.strata:
        others = tuple(value for other, value in variant.named.items() if other != key)
        tried[variant.named[key]][others] = variant
    values = sorted(tried, key=lambda value: (value != baseline, in_order(key, value)))
    for value in values[1:]:
        pairs = _most_alike(tried[value], tried[values[0]])
        ours, base = (list(dict.fromkeys(side)) for side in zip(*pairs, strict=True))
        also = sorted({other for pair in pairs for other in differences_besides(key, *pair)})
        cells = [[scope.strata[variant] for variant in side] for side in (ours, base)]
        gap = stats.difference(cells[0], cells[1], scope.statistic)
        yield Effect(scope.name, key, value, values[0], also, gap)

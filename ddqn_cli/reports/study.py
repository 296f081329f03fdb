"""Runs compared: each variant's result on each game and overall, and the effect of each key."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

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
from ddqn_cli.runs.paired import Lead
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
    games: list[str]
    strata: dict[Variant, list[Array]]


class Finding(NamedTuple):
    estimate: Estimate
    runs: list[RunData]  # that it rests on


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
    runs: list[RunData]  # of both sides


class Standing(NamedTuple):
    """A variant on one task, against a rule or a run that played the same episodes."""

    game: str
    variant: Variant
    baseline: str
    runs: list[RunData]

    @property
    def lead(self) -> Lead:
        """A single run's interval is over its episodes, and that of several is over the runs."""
        leads = [lead for run in self.runs if (lead := Lead.in_row(run.compared))]
        return leads[0] if len(leads) == 1 else Lead.of([lead.difference for lead in leads])

    @property
    def means(self) -> dict[str, float]:
        """Of each column that all of the runs' evaluations have."""
        rows = [run.compared for run in self.runs]
        shared = (name for name in rows[0] if all(name in row for row in rows))
        return {name: float(np.mean([row[name] for row in rows])) for name in shared}


class Comparison:
    """Runs whose variants can be set side by side: all Atari runs, or those of one other task."""

    def __init__(self, runs: Sequence[RunData], baseline: str | None = None) -> None:
        self.variants, self.repeats = group(runs)
        self.variants.sort(key=lambda each: each.label != baseline)
        self._chosen = self.variants[0].named if self.variants[0].label == baseline else {}
        self.runs = [run for each in self.variants for seeds in each.runs.values() for run in seeds]
        self.games = sorted({run.game for run in runs})
        self._ranked = [each for each in self.variants if _scored(each, self.games)]
        unpublished = {run.game for run in runs if not run.is_published_game}
        self.shared_games = [
            game
            for game in self.games
            if game not in unpublished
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
            scopes.append(Scope(game, stats.mean, [game], strata))
        if self.shared_games:
            strata = {s: [_normalized(s, game) for game in self.shared_games] for s in self._ranked}
            scopes.append(Scope(OVERALL, stats.iqm, self.shared_games, strata))
        return scopes

    @cached_property
    def results(self) -> list[Result]:
        """In each scope, from the best down."""
        results = []
        for name, statistic, games, strata in self.scopes:
            estimates = {each: stats.estimate(strata[each], statistic) for each in strata}
            ranks: dict[float, int] = {}  # equals share the first of their places
            for place, each in enumerate(sorted(strata, key=lambda x: -estimates[x].value), 1):
                rank = ranks.setdefault(estimates[each].value, place)
                results.append(Result(name, rank, each, _scored(each, games), estimates[each]))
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
    def aggregates(self) -> dict[Variant, dict[str, Finding]]:
        """What Agarwal et al. 2021 ask for, by its name."""
        wanted: dict[str, tuple[stats.Aggregate, list[str]]]
        wanted = {name: (aggregate, self.shared_games) for name, aggregate in AGGREGATES.items()}
        for suite, weights in subset_weights().items():
            if weights.keys() <= set(self.shared_games):
                median = partial(stats.estimated_median, weights=list(weights.values()))
                wanted[f"{SUBSET_MEDIAN} {suite}"] = median, list(weights)
        return {
            variant: {
                name: Finding(
                    stats.bootstrap([_normalized(variant, game) for game in games], aggregate),
                    _scored(variant, games),
                )
                for name, (aggregate, games) in wanted.items()
            }
            for variant in self.normalized
        }

    @cached_property
    def improvements(self) -> dict[Variant, Finding]:
        """The chance that a variant beats the baseline, on the games that both have played."""
        found = {}
        for variant in self._ranked[1:]:
            sides = (variant, self._ranked[0])
            scopes = [s for s in self.scopes if s.name != OVERALL and set(sides) <= s.strata.keys()]
            if games := [scope.name for scope in scopes]:
                ours, base = ([scope.strata[side][0] for scope in scopes] for side in sides)
                runs = [run for side in sides for run in _scored(side, games)]
                found[variant] = Finding(stats.improvement(ours, base), runs)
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
        self.labels = list(labels)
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
    def standings(self) -> list[Standing]:
        found = defaultdict(list)
        for result in self.results:
            for run in (run for run in result.runs if run.compared):
                found[result.scope, result.variant, run.baseline or "unnamed"].append(run)
        return [Standing(*key, runs) for key, runs in found.items()]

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


def share_of_human(runs: Sequence[RunData], score: float | None) -> float | None:
    """For runs on one game."""
    if score is None or not all(run.is_published_game for run in runs):
        return None
    return human_normalized(runs[0].game, score)


def capped_in(runs: Iterable[RunData]) -> int:
    """How many of the episodes behind the runs' scores a cap ended."""
    return sum(run.capped or 0 for run in runs)


def published_label(agent: str) -> str:
    return f"Dopamine's {DOPAMINE_AGENTS[agent]}"


def _scored(variant: Variant, games: Sequence[str]) -> list[RunData]:
    return [run for game in games for run in variant.runs.get(game, ()) if run.score is not None]


def _normalized(variant: Variant, game: str) -> Array:
    return np.array([human_normalized(game, run.score or 0) for run in _scored(variant, [game])])


def _most_alike(ours: _ByOthers, base: _ByOthers) -> list[tuple[Variant, Variant]]:
    """The variants that differ in the fewest other keys from one on the other side, in pairs."""
    if alike := ours.keys() & base.keys():
        return [(ours[others], base[others]) for others in sorted(alike)]
    rows = sorted(ours), sorted(base)
    codes = np.unique([*rows[0], *rows[1]], return_inverse=True)[1].reshape(-1, len(rows[0][0]))
    distances = cdist(codes[: len(ours)], codes[len(ours) :], "hamming")
    nearest = distances == distances.min()
    pairs = {(x, nearest[x].argmax()) for x in np.flatnonzero(nearest.any(axis=1))}
    pairs |= {(nearest[:, y].argmax(), y) for y in np.flatnonzero(nearest.any(axis=0))}
    return [(ours[rows[0][x]], base[rows[1][y]]) for x, y in sorted(pairs)]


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
        runs = [run for variant in (*ours, *base) for run in _scored(variant, scope.games)]
        yield Effect(scope.name, key, value, values[0], also, gap, runs)

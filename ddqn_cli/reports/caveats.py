"""What a reader must know before trusting a comparison."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ddqn_cli.config.overrides import typed_form
from ddqn_cli.config.units import counted, format_count
from ddqn_cli.envs.published import FULL_EPISODE, PAPER_FRAMES, dopamine_score, published_scores
from ddqn_cli.reports import protocol
from ddqn_cli.reports.reading import RunData
from ddqn_cli.reports.study import SUBSET_MEDIAN, Comparison, Study
from ddqn_cli.runs.baselines import is_no_better_than_random

_PUBLISHED_EPSILON = 0.001
_SAME_BUDGET = 1.02  # a run ends on a whole step of its lanes
_MOST_NAMED = 5


def caveats(study: Study) -> list[str]:
    notes = [*study.skipped, *_about_runs(study.runs)]
    for comparison in study.comparisons:
        notes += [*_about_seeds(comparison), *_about_fairness(comparison)]
    return list(dict.fromkeys(notes))


def _about_runs(runs: Sequence[RunData]) -> Iterator[str]:
    kinds = {
        "Not finished, and counted with the newest score": [
            f"{_named(run)} ({run.status} at {format_count(run.frames)} frames)"
            for run in runs
            if run.status != "finished" and run.score is not None
        ],
        "No score yet, and left out of the ranking": [
            f"{_named(run)} ({run.status})"
            for run in runs
            if run.score is None and not (run.is_untrained and run.status == "finished")
        ],
        "Ended before any update, and left out of the ranking": [
            _named(run) for run in runs if run.is_untrained and run.status == "finished"
        ],
        "Not clearly better than random play": [
            _named(run)
            for run in runs
            if run.score is not None
            and is_no_better_than_random(run.record.baselines, run.score, run.score_error)
        ],
        "Scored by episodes that a cap cut short": [
            f"{_named(run)} ({counted(run.capped, 'episode')})" for run in runs if run.capped
        ],
        "Stuck in episodes that were ended for that": [
            f"{_named(run)} ({counted(run.stuck, 'episode')})" for run in runs if run.stuck
        ],
        "Scored by the last training episodes, which explore, for want of an evaluation": [
            _named(run) for run in runs if run.scored_by == "training"
        ],
        "Scored before the end, by a curve that `ddqn evaluate RUN weights=all` would complete": [
            _named(run) for run in runs if run.scored_by == "curve" and run.scored_at < run.frames
        ],
        "The user's own code changed during the run": [
            _named(x) for x in runs if x.code_changed_at
        ],
        "Resumed, but not exactly (see `resumes` in run.json)": [
            _named(run) for run in runs if not run.record.exact
        ],
        "Scored by an estimate from a log, which no simulator has checked": [
            _named(run) for run in runs if run.record.settings.env.is_log
        ],
        "Begun from a log, whose steps are not counted": [
            _named(run)
            for run in runs
            if run.record.settings.data.is_given and not run.record.settings.data.only
        ],
        "Begun from another run, whose frames are not counted": [
            _named(run)
            for run in runs
            if run.record.settings.init.weights or run.record.settings.init.replay
        ],
    }
    yield from (f"{what}: {_listed(names)}." for what, names in kinds.items() if names)


def _about_seeds(comparison: Comparison) -> Iterator[str]:
    if repeats := [run.name for run in comparison.repeats]:
        yield f"Left out, as another run has the same settings and seed: {_listed(repeats)}."
    counts = {len(stratum) for s in comparison.scopes for x in s.strata.values() for stratum in x}
    if 1 in counts:
        yield "One seed allows no interval: where none is given, a difference may be chance."
    if counts & {2, 3, 4}:
        yield "With fewer than 5 seeds, a bootstrap interval is too narrow."
    if comparison.shared_games and len(comparison.games) > 1 and len(counts) > 1:
        yield "The numbers of seeds differ, so games with more of them weigh more in the IQM."
    left_out = [game for game in comparison.games if game not in comparison.shared_games]
    if left_out and len(comparison.games) > 1:
        yield (
            "Left out of the IQM, for want of a human score or of a score under every variant: "
            f"{_listed(left_out)}."
        )


def _about_fairness(comparison: Comparison) -> Iterator[str]:
    runs = [run for run in comparison.runs if run.score is not None]
    protocols = [_protocol(run) for run in runs]
    if runs and runs[0].record.settings.env.id and not any(run.capped for run in runs):
        protocols = [each | {"env.max_episode_frames": 0} for each in protocols]  # none has acted
    if keys := [key for key in (protocols or [{}])[0] if len({str(p[key]) for p in protocols}) > 1]:
        yield f"Not comparable: the protocols differ, in {', '.join(keys)}."
    caps = {run.record.settings.eval_env.max_episode_frames for run in runs}
    if comparison.shared_games and (short := [cap for cap in caps if 0 < cap < FULL_EPISODE]):
        yield f"Episodes were cut off at {min(short):,} frames, so shares of a human's mean little."
    budgets = [run.scored_at for run in runs]
    if budgets and max(budgets) > _SAME_BUDGET * min(budgets):
        yield (
            f"Not comparable: the budgets differ. Scores were taken after "
            f"{format_count(min(budgets))} to {format_count(max(budgets))} frames."
        )
    for path in sorted({path for run in runs for path in run.record.code}):
        if len({run.record.code[path] for run in runs if path in run.record.code}) > 1:
            yield f"The code of {path} changed between runs, so they count as different variants."
    stretched = [
        _named(run)
        for run in runs
        if protocol.was_stretched(run.record, run.record.settings.schedule.frames)
    ]
    if 0 < len(stretched) < len(runs):
        yield f"Extended after they began, and so with other schedules: {_listed(stretched)}."
    for name in ("ddqn", "commit of ddqn"):
        if len({version for run in runs for each, version in run.versions if each == name}) > 1:
            yield "The runs were made by different versions of ddqn, which the report's page lists."
    machines = {str((run.record.hardware, run.record.runtime)) for run in runs}
    if len(machines) > 1:
        yield f"Times do not compare: the runs used {len(machines)} kinds of hardware or threads."


def about_published(study: Study) -> list[str]:
    """How these runs differ from those behind the published figures that are shown."""
    runs = [run for run in study.runs if run.score is not None and published_scores(run.game)]
    notes = []
    if study.published and any(
        dopamine_score("dqn", run.game, run.scored_at) is not None for run in runs
    ):
        keys = _departures(runs, protocol.DOPAMINE)
        notes.append(
            "Dopamine's scores are means of training episodes, which explore, over the million "
            "frames before 1M, 2M, 5M and later points, and are interpolated between those. "
            f"Aggregates and the table of games take them at {_rounded_millions(runs)} frames. "
            "A score at the end of a run that is still improving is flattered beside them. "
            "Their schedules were made for 200M frames."
            + (f" They were taken under another protocol, with {' '.join(keys)}." if keys else "")
        )
    elif study.published and runs:
        notes.append("Dopamine's curves begin at 1M frames, so none is shown beside these runs.")
    if long := [run for run in runs if run.scored_at >= PAPER_FRAMES]:
        keys = _departures(long, protocol.NO_OP)
        if any(run.record.settings.eval.epsilon != _PUBLISHED_EPSILON for run in long):
            keys.append(f"eval.epsilon={_PUBLISHED_EPSILON} for Double DQN")
        notes.append(
            "The published DQN and Double DQN are each run's best weights, and these the newest."
            + (f" They were scored under another protocol, with {' '.join(keys)}." if keys else "")
        )
    return notes + about_subsets(study)


def _rounded_millions(runs: Sequence[RunData]) -> str:
    return f"{max(run.scored_at for run in runs) / 1e6:.3g}M"


def about_subsets(study: Study) -> list[str]:
    names = (name for each in study.comparisons[0].aggregates.values() for name in each)
    if not any(name.startswith(SUBSET_MEDIAN) for name in names):
        return []
    return [
        "The 57-game median is estimated from a few games (Aitchison et al. 2023). The formula was "
        "fitted to agents with a median above 40%, so for weaker ones it is an extrapolation. "
        "Its interval covers the seeds, and not the formula's own error."
    ]


def _departures(runs: Sequence[RunData], theirs: Mapping[str, object]) -> list[str]:
    return [
        f"env.{key}={typed_form(value)}"
        for key, value in theirs.items()
        if any(getattr(run.record.settings.eval_env, key) != value for run in runs)
    ]


def _protocol(run: RunData) -> dict[str, object]:
    settings = run.record.settings
    env = settings.env if run.scored_by == "training" else settings.eval_env
    return protocol.conditions(settings, env)


def _named(run: RunData) -> str:
    """As the tables call it, if it has a label."""
    label = run.record.label
    return f"{label} on {run.game}, seed {run.seed}" if label else run.name


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return "; ".join(names[:_MOST_NAMED]) + more

"""`ddqn tune`: successive halving over sweep jobs, and a check of the winner on new seeds."""

import argparse
import functools
import math
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

from hydra.core.override_parser.types import Override

from ddqn_cli.config import overrides as typed
from ddqn_cli.config.compose import Plan, composer, corners
from ddqn_cli.config.fields import applied, parse
from ddqn_cli.config.jobs import Job
from ddqn_cli.config.options import TuneSettings
from ddqn_cli.config.secrets import redacted_override
from ddqn_cli.config.settings import Settings
from ddqn_cli.config.units import counted, format_score
from ddqn_cli.errors import DdqnError, UsageError
from ddqn_cli.files import SEAL, check_replaceable, write_output
from ddqn_cli.reports.tables import Table, aligned, printable
from ddqn_cli.runs.directory import config_text, locked, make_parent_folder
from ddqn_cli.runs.paired import Lead
from ddqn_cli.runs.terminal import Terminal, command
from ddqn_cli.sweeps.space import Sampler, built_in, typed_in
from ddqn_cli.sweeps.sweep import prepare
from ddqn_cli.sweeps.trials import FAILED, Trainer, up_to

Values = tuple[str, ...]  # a trial's overrides; the default has none
BEST_FILE, _TRIALS, _CHECK = "best.yaml", "trials", "check"
_RUNGS = {"a quarter": 0.25, "half": 0.5, "all": 1.0}  # of the learning; the better half goes on
_FIXED = ("env", "env.id", "env.game", "seed", "schedule.frames")
_SHOWN_TRIALS = 10


def tune(flags: argparse.Namespace) -> None:
    own = [word for word in flags.words if word.startswith("tune.")]
    options = parse(TuneSettings, applied(typed.read_overrides(own), {}).get("tune", {}), "tune")
    searched = {word: x for word in flags.words if word not in own and (x := _searched(word))}
    fixed = [word for word in flags.words if word not in own and word not in searched]
    with composer(fixed, flags.config_dir, flags.config_name) as config:
        default = _default_of(plan := config.plan())
        ranges = [*searched.values()]
        space = typed_in(ranges) if ranges else built_in(default.settings, default.typed)
        make = config.variants(["seed", *(key.lstrip("+") for key in space.draws)])
        asked = typed.portable_command(["tune", *flags.arguments])
        job_of = functools.cache(lambda x: _comparable(make(x), default)._replace(command=asked))
        for corner in corners(ranges):
            job_of(tuple(corner))
        prepare(plan)

        folder = make_parent_folder(default.folder, "search")
        check_replaceable(folder / BEST_FILE, "run.dir")
        place = [] if default.folder else [f"run.dir={folder}"]
        trainer = Trainer(config, plan, command("tune", *flags.arguments, *place))
        with locked(folder):
            search = _Search(trainer, folder, job_of)
            search.explore(Sampler(space, default.settings.seed), options.trials)
            best = winner = search.halve()
            verdict = "No trial beat the default."
            if winner:
                best, verdict = _verdict(winner, *search.check(winner, options.seeds))
            _write_best(folder / BEST_FILE, job_of(best).settings, best)
    steps = [command("train", "--config-name", folder / BEST_FILE)]
    steps += [command("report", folder / _CHECK)] * bool(winner)
    text = (
        f"\n{aligned(search.table())}\n{verdict}\n{folder / BEST_FILE} has {_spelled(best)}.\nNext:"
    )
    Terminal().info("\n".join(map(printable, "\n  ".join([text, *steps]).split("\n"))))


def _searched(word: str) -> Override | None:
    key, text = typed.split(word)
    if key == "env" and "," not in text:
        return None
    override = typed.parse(word if key == "env" else typed.for_hydra(word, ()))
    if override.is_sweep_override() and key in _FIXED:
        raise UsageError(f"Trials are compared on one {key}. Give it a single value.")
    return override if override.is_sweep_override() else None


def _default_of(plan: Plan) -> Job:
    if plan.swept or plan.searches:
        raise UsageError(
            "ddqn tune is for one task, and makes its own sweeps. Leave out the suite or "
            "hydra.sweeper, and type the values to search as key=1,2,3."
        )
    (job,) = plan.jobs.values()
    settings, schedule = job.settings, job.settings.schedule
    if settings.env.is_log:
        raise UsageError(
            "A search would chase the errors of a log's estimate. Score its trials in a simulator, "
            "with env.id=ID and data.only=true."
        )
    if not settings.eval.every.length:
        raise UsageError("A search needs each trial's evaluation score. Set eval.every above 0.")
    if schedule.max_seconds or schedule.max_episodes or schedule.stop_score is not None:
        raise UsageError(
            "Trials are compared after equal frames. Set schedule.frames, and leave out "
            "schedule.max_seconds, schedule.max_episodes and schedule.stop_score."
        )
    return job


def _comparable(job: Job, default: Job) -> Job:
    """Otherwise the easiest task would win."""
    ours, theirs = (
        {f"env.{key}": value for key, value in each.eval_env.posing.items()}
        | {f"eval.{key}": value for key, value in each.eval if key != "env"}
        for each in (job.settings, default.settings)
    )
    for key in (key for key in ours if ours[key] != theirs[key]):
        remedy = f" To vary it in training alone, fix eval.{key}." if key.startswith("env.") else ""
        raise UsageError(f"Trials are scored alike, so they cannot differ in {key}.{remedy}")
    return job


class _Search:
    """All trials have the same seed, and so meet the same evaluation episodes."""

    def __init__(self, trainer: Trainer, folder: Path, job_of: Callable[[Values], Job]) -> None:
        self._trainer, self._folder, self._job_of = trainer, folder, job_of
        self._scores: dict[Values, list[float]] = {}  # at each rung that it has reached

    def explore(self, sampler: Sampler, trials: int) -> None:
        """The first rung, in waves, of which each is drawn knowing the scores of those before."""
        asked = 0
        while asked < trials:
            wave = sampler.ask(asked, trials)
            self._climb([values for values in ((), *wave) if values not in self._scores], 0)
            sampler.tell([self._scores[values][0] for values in wave])
            asked += len(wave)

    def halve(self) -> Values:
        """Returns the winner. Ties go by the earlier rungs, and then to the one tried first."""
        for rung in range(1, len(_RUNGS)):
            rivals = [x for x in self._ranking() if x and len(self._scores[x]) >= rung]
            # An early score may mislead, and the winner has to beat the default in the end.
            going_on = [*rivals[: math.ceil(len(rivals) / 2)], ()]
            self._climb([x for x in going_on if self._scores[x][-1] != FAILED], rung)
        if self._scores[winner := self._ranking()[0]][-1] == FAILED:
            raise DdqnError(f"Every trial diverged. Their logs are in {self._folder / _TRIALS}.")
        return winner

    def check(self, winner: Values, count: int) -> tuple[list[float], list[float]]:
        """The scores of the winner and of the default, on seeds that had no part in the choice."""
        Terminal().info(f"\nTraining the winner and the default on {counted(count, 'new seed')}.")
        first, jobs = self._job_of(()).settings.seed + 1, {}
        for label, values in (("tuned", winner), ("default", ())):
            for seed in range(first, first + count):
                seeded = (*values, f"seed={seed}")
                jobs[_name(seeded)] = self._cut(seeded, 1)._replace(label=label)
        scores = list(self._trainer.scores(self._folder / _CHECK, jobs).values())
        return scores[:count], scores[count:]

    def _climb(self, trials: Sequence[Values], rung: int) -> None:
        (part, share), terminal, jobs = list(_RUNGS.items())[rung], Terminal(), {}
        for values in trials:
            try:
                jobs[_name(values)] = self._cut(values, share)
            except UsageError as error:  # values that do not go together
                terminal.warn(f"Left out {_spelled(values)}: {error}")
        if jobs:
            terminal.info(f"\nTraining {counted(len(jobs), 'trial')} up to {part} of the budget.")
        scores = self._trainer.scores(self._folder / _TRIALS, jobs)
        for values in dict.fromkeys(trials):
            self._scores.setdefault(values, []).append(scores.get(_name(values), FAILED))

    def _cut(self, values: Values, share: float) -> Job:
        """At a share of the default's learning. An evaluation's episodes go by its frame count."""
        default = self._job_of(()).settings
        start, budget = default.learning_starts, default.schedule.frames
        return up_to(self._job_of(values), min(start + math.ceil(share * (budget - start)), budget))

    def _ranking(self) -> list[Values]:
        def standing(values: Values) -> tuple[object, ...]:
            scores = self._scores[values]
            return scores[-1] != FAILED, len(scores), scores[::-1]

        return sorted(self._scores, key=standing, reverse=True)

    def table(self) -> Table:
        rows = []
        for rank, values in enumerate(self._ranking(), 1):
            scores = ["failed" if x == FAILED else format_score(x) for x in self._scores[values]]
            if rank <= _SHOWN_TRIALS or not values:
                rows.append(
                    [str(rank), _spelled(values), *scores, *[""] * (len(_RUNGS) - len(scores))]
                )
        title = f"The best of {counted(len(self._scores), 'trial')}, by the share of the budget"
        return Table(title, [">rank", "settings", *(f">{name}" for name in _RUNGS)], rows)


def _name(values: Values) -> str:
    return typed.name_for(values, [typed.split(x)[0] for x in values]) if values else "default"


def _spelled(values: Values) -> str:
    return " ".join(map(redacted_override, values)) or "the default settings"


def _verdict(winner: Values, tuned: list[float], default: list[float]) -> tuple[Values, str]:
    """The settings to keep, and why."""
    if FAILED in (*tuned, *default):
        ours, theirs = tuned.count(FAILED), default.count(FAILED)
        text = (
            f"On new seeds the winner diverged {counted(ours, 'time')}, and the default {theirs}."
        )
        return winner if ours < theirs else (), text
    lead = Lead.between(tuned, default)
    means = [format_score(statistics.fmean(scores)) for scores in (tuned, default)]
    text = (
        f"On {counted(len(tuned), 'new seed')} the winner scores {means[0]}, and the default "
        f"{means[1]}: {lead}.\n"
    )
    if lead.difference <= 0:
        return (), f"{text}The winner's lead in the search did not hold."
    if lead.is_clear:
        return winner, f"{text}The gain is real."
    return winner, f"{text}The gain may be chance. A higher tune.seeds narrows the interval."


def _write_best(file: Path, settings: Settings, values: Values) -> None:
    text = (
        f"# Chosen by ddqn tune: {printable(_spelled(values))}\n# {SEAL}\n{config_text(settings)}"
    )
    write_output(file, "run.dir", text.encode())

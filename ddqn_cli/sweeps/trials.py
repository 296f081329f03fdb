"""Sweep jobs that `ddqn tune` trains up to a share of their budget, and extends later."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ddqn_cli.config.checks import parse_settings
from ddqn_cli.config.compose import Composer, Plan
from ddqn_cli.config.fields import applied
from ddqn_cli.config.jobs import Job
from ddqn_cli.config.keys import RESUMABLE
from ddqn_cli.config.secrets import redacted
from ddqn_cli.config.settings import differences
from ddqn_cli.errors import UsageError
from ddqn_cli.runs.directory import RunRecord, make_folder
from ddqn_cli.runs.live_table import LiveTable
from ddqn_cli.sweeps.job_files import JobFiles
from ddqn_cli.sweeps.sweep import held_runs, prepare, raise_failures, train_jobs, with_jobs

FAILED = -math.inf  # the score of a trial that has none
_EPISODES = 30
_FREE = {key for key in RESUMABLE if not key.startswith("eval.")}  # may differ in a saved trial


def up_to(job: Job, frames: int) -> Job:
    """The job, cut off at that frame count, and evaluated there alone.

    Its schedules stay those of the whole budget, so that once extended, it is the whole run.
    """
    settings, keys = job.settings, {"schedule.frames": frames}
    if "eval.every" not in job.given:
        keys["eval.every"] = settings.schedule.frames
    if not {"eval.episodes", "eval.frames"} & {*job.given}:
        keys |= {"eval.episodes": _EPISODES, "eval.frames": 0}
    cut = parse_settings(applied(keys, settings.model_dump(mode="json")))
    return job._replace(settings=cut, given=[*job.given, "schedule.frames"])


@dataclass(frozen=True)
class Trainer:
    config: Composer
    plan: Plan  # for its launcher
    again: str  # the command that continues the search

    def scores(self, folder: Path, jobs: Mapping[str, Job]) -> dict[str, float]:
        """Each job's evaluation at its budget. Only those that lack one are trained."""
        held = held_runs(make_folder(folder))
        for name in jobs.keys() & held.keys():
            _check_same(folder / name, held[name], jobs[name])
        if due := {name: job for name, job in jobs.items() if _score(folder / name, job) == FAILED}:
            plan = with_jobs(self.plan, due)._replace(is_quiet=True)
            ended, *_ = train_jobs(self.config, plan, folder, prepare(plan), self.again, False)
            raise_failures([x for x in ended if not _has_diverged(x)], self.again)
        return {name: _score(folder / name, job) for name, job in jobs.items()}


def _has_diverged(files: JobFiles) -> bool:
    """That counts against a job's settings. Any other failure ends the search, for a new try."""
    result = files.result()
    return result is not None and result.message.startswith("Training diverged")


def _check_same(run: Path, record: RunRecord, job: Job) -> None:
    for key, values in differences(record.settings, job.settings).items():
        if key not in _FREE:
            old, new = (redacted(value, key) for value in values)
            raise UsageError(
                f"{run} belongs to a search with other settings: {key} is {old} there, and {new} "
                "here. Type that search's keys, or choose another run.dir."
            )


def _score(run: Path, job: Job) -> float:
    end, step = job.settings.schedule.frames, job.settings.frames_per_step
    rows = LiveTable(run / "evaluations.csv").new_rows()
    return next((row["mean"] for row in rows if end <= row["frames"] < end + step), FAILED)

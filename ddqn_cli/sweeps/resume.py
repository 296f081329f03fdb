"""`ddqn resume SWEEP`: continue or extend every job, without the command that began it."""

from collections.abc import Sequence
from pathlib import Path

from ddqn_cli.commands.resume import changed_settings, with_trackers_asked_for
from ddqn_cli.config.compose import composer
from ddqn_cli.config.jobs import Job, checked_label
from ddqn_cli.config.overrides import pop_switch, read_overrides
from ddqn_cli.config.secrets import needs_trust
from ddqn_cli.errors import UsageError
from ddqn_cli.plugins import check_trusted
from ddqn_cli.runs.terminal import Terminal, command
from ddqn_cli.runs.trackers import asking_for
from ddqn_cli.sweeps.job_files import JobList
from ddqn_cli.sweeps.sweep import held_runs, prepare, run_jobs, waiting_jobs, with_jobs


def resume_sweep(folder: Path, overrides: Sequence[str]) -> None:
    listed = JobList(folder)
    launcher = [each for each in overrides if each.lstrip("+").startswith(("launcher=", "hydra"))]
    values = read_overrides([each for each in overrides if each not in launcher])
    trust, label = pop_switch(values, "trust"), checked_label(values.pop("run.label", None))
    if alone := values.keys() & {"run.dir", "drop_replay"}:
        raise UsageError(f"{min(alone)} is for one run. Name a job's folder within {folder}.")

    held = held_runs(folder)
    gone = waiting_jobs(folder, listed, held)[1]
    jobs = {name: listed.job(name) for name in listed.names if name not in gone}
    for name, record in held.items():
        check_trusted(needs_trust(record.settings), folder / name, trust)
        job = jobs.get(name)
        # The latest command may have asked for a longer budget, and been stopped before its turn.
        if not job or job.settings.schedule.frames <= record.settings.schedule.frames:
            jobs[name] = Job(record.settings, None, record.recipe, record.typed, given=[])
    if not jobs:
        raise UsageError(f"{folder} holds no job. Type the sweep's command again.")
    saved = dict.fromkeys(x for job in jobs.values() for x in job.settings.log.trackers)
    if saved and "log.trackers" not in values:
        Terminal().warn(f"A tracker starts only when you ask for it. Add {asking_for([*saved])}.")
    values = with_trackers_asked_for(values)
    for name, job in jobs.items():
        check_trusted(needs_trust(job.settings), folder / name, trust)
        settings, given = changed_settings(job.settings, values), [*job.given, *values]
        jobs[name] = job._replace(settings=settings, given=given, label=label or job.label)

    with composer(_launcher_keys(listed.launcher, launcher)) as config:
        plan = with_jobs(config.plan(), jobs)
        again = command("resume", folder, *overrides)
        run_jobs(config, plan, folder, prepare(plan), again, arranges=False)


def _launcher_keys(earlier: str, typed: list[str]) -> list[str]:
    """A launcher's keys can run commands, so they are never taken from the folder."""
    if any("launcher=" in each for each in typed):
        return typed
    if earlier in ("submitit", "other"):
        raise UsageError(
            "This sweep ran on a cluster. Add launcher=slurm with its hydra.launcher keys, or to "
            "train on this machine, launcher=joblib."
        )
    return ["launcher=joblib", *typed] if earlier == "joblib" else typed

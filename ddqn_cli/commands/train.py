"""`ddqn train`: a new run, or the rest of the one that `run.dir` already holds."""

import platform
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ddqn_cli.commands.resume import relabel, resume_in_place
from ddqn_cli.config.budgets import keys_set_by_budget
from ddqn_cli.config.checks import implied, parse_settings
from ddqn_cli.config.fields import applied, flatten
from ddqn_cli.config.jobs import Job
from ddqn_cli.config.keys import RESUMABLE
from ddqn_cli.config.secrets import needs_trust
from ddqn_cli.config.settings import Settings, differences
from ddqn_cli.errors import UsageError
from ddqn_cli.files import check_writable
from ddqn_cli.runs.directory import (
    OUTPUTS,
    VERSION,
    RunRecord,
    check_vacant,
    is_run,
    locked,
    make_folder,
    now,
    stamped,
)
from ddqn_cli.runs.recovery import recover_record
from ddqn_cli.runs.terminal import Terminal, command, resume_command
from ddqn_cli.training.build import open_experiment
from ddqn_cli.training.callbacks import Callback
from ddqn_cli.training.cost import warn_if_long
from ddqn_cli.training.own_code import own_code
from ddqn_cli.training.random_play import find_baselines
from ddqn_cli.training.runtime import describe, training_runtime
from ddqn_cli.training.session import TrainResult, run_training
from ddqn_cli.training.warm_start import in_saved_form, warm_start


def train(job: Job, callbacks: Sequence[Callback] = (), extends: bool = False) -> TrainResult:
    """If it `extends`, a run that is there already takes on the job's resumable settings."""
    settings, run = job.settings, job.folder
    if run and is_run(run):
        with locked(run):
            record, damage = recover_record(run)
            settings = continued_settings(run, record, job, extends)
            relabel(run, record, job.label, damage)
            return resume_in_place(run, record, damage, settings, callbacks=callbacks)

    check_vacant(run) if run else check_writable(OUTPUTS, "run.dir")
    settings = in_saved_form(settings, job.given, None)
    runtime = training_runtime(settings)
    code, terminal = own_code(settings, callbacks), Terminal()
    record = RunRecord(
        settings=settings,
        label=job.label,
        started=now(),
        command=job.command,
        python=platform.python_version(),
        commits=code.commits(),
        recipe=job.recipe,
        typed=job.typed,
        code=code.hashes,
        copies=code.copies(),
        **describe(runtime),
    )
    warn_if_long(settings, runtime, terminal)
    with open_experiment(settings, runtime, callbacks, terminal) as experiment:
        warm_start(settings, experiment.agent, terminal)
        with experiment.room_for_a_task():
            record.baselines = find_baselines(settings, terminal)
        name = stamped(f"{settings.env.name}-{job.recipe or 'custom'}-seed{settings.seed}")
        run = make_folder(run) if run else make_folder(name, unique=True)
        with locked(run):
            check_vacant(run)  # again: a twin command may have come and gone in the meantime
            return run_training(run, record, experiment, None, terminal)


def continued_settings(run: Path, record: RunRecord, job: Job, extends: bool) -> Settings:
    """Refuse to continue a run that `job` does not describe."""
    # Trackers are the command's, and never the folder's.
    log = record.settings.log.model_copy(update={"trackers": job.settings.log.trackers})
    record = replace(record, settings=record.settings.model_copy(update={"log": log}))
    typed = _with_first_budget(in_saved_form(job.settings, job.given, record.settings), job, record)
    if record.begun_by != VERSION and (record.recipe, record.typed) == (job.recipe, job.typed):
        # The defaults may have changed since. The run keeps its own, so only the user's keys count.
        typed = _with_given(job, record.settings)
        if unasked := [x for x in needs_trust(typed) if x not in needs_trust(job.settings)]:
            raise UsageError(
                f"{run} uses {unasked[0]!a}, which this command does not name. If you trust "
                f"it:\n  {command('resume', run, 'trust=true')}"
            )
    elif extends and differences(record.settings, typed).keys() <= set(RESUMABLE):
        typed = _with_given(job, record.settings)
    if not (changes := differences(record.settings, typed)):
        return record.settings
    is_shortened = typed.schedule.frames < min(record.frames, record.settings.schedule.frames)
    if extends and changes.keys() <= set(RESUMABLE) and not is_shortened:
        return typed
    lines = [f"{run} holds a run with other settings:"]
    lines += [f"  {key} is {old} there, and {new} here" for key, (old, new) in changes.items()]
    asked = [f"{key}={new}" for key, (_, new) in changes.items() if key in RESUMABLE]
    if is_shortened:
        asked = []  # it has been extended, and cannot go back
    if extends and is_shortened:
        lines += [f"To add jobs to it, type schedule.frames={record.settings.schedule.frames}."]
    lines += ["Choose another run.dir for a new run. To continue that one:"]
    asked = [text.replace("=None", "=null") for text in asked]
    lines += [f"  {resume_command(run, record.settings, *asked)}"]
    raise UsageError("\n".join(lines))


def _with_first_budget(typed: Settings, job: Job, record: RunRecord) -> Settings:
    """A run that is extended keeps the values that followed from the budget that it began with."""
    keys = set(keys_set_by_budget(typed, record.settings)) - {*job.given, *record.typed}
    if not keys or job.recipe != record.recipe:
        return typed
    saved = flatten(record.settings.as_written())
    return parse_settings(applied({key: saved[key] for key in keys}, typed.as_written()))


def _with_given(job: Job, saved: Settings) -> Settings:
    """The saved settings, with those of the job's that the user chose."""
    values, chosen = flatten(job.settings.as_written()), tuple(f"{key}." for key in job.given)
    given = {key: value for key, value in values.items() if f"{key}.".startswith(chosen)}
    lengths = {key: x for key, x in implied(given).items() if key in RESUMABLE}
    return parse_settings(applied(lengths | given, saved.as_written()))

"""`ddqn resume`: the same experiment, from a checkpoint."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ddqn_cli.commands.registry import keys_of_verb
from ddqn_cli.config.budgets import outgrows_values
from ddqn_cli.config.checks import parse_settings
from ddqn_cli.config.fields import applied
from ddqn_cli.config.jobs import checked_label
from ddqn_cli.config.keys import RESUMABLE, check_keys
from ddqn_cli.config.overrides import GROUPS, pop_switch, read_overrides
from ddqn_cli.config.secrets import needs_trust
from ddqn_cli.config.settings import Settings, differences
from ddqn_cli.config.units import format_count, format_score
from ddqn_cli.errors import UsageError, require_extra
from ddqn_cli.plugins import check_trusted, code_changes
from ddqn_cli.runs.checkpoint import Checkpoint, list_checkpoints
from ddqn_cli.runs.directory import (
    CONFIG_FILE,
    RunRecord,
    check_vacant,
    config_matches,
    locked,
    make_folder,
    now,
    set_aside,
    write_record,
)
from ddqn_cli.runs.live_table import LiveTable
from ddqn_cli.runs.metrics import altered_tables
from ddqn_cli.runs.recovery import Damage, find_start, locate, record_of, recover_record
from ddqn_cli.runs.terminal import Terminal, quote
from ddqn_cli.runs.trackers import asking_for, tracked
from ddqn_cli.training import summary
from ddqn_cli.training.callbacks import Callback
from ddqn_cli.training.own_code import own_code
from ddqn_cli.training.restore import restored
from ddqn_cli.training.session import TrainResult, run_training
from ddqn_cli.training.state import TrainState, stop_reason


def resume(
    path: Path, overrides: Sequence[str] = (), callbacks: Sequence[Callback] = ()
) -> TrainResult:
    check_keys(overrides, keys_of_verb("resume"))
    values = read_overrides(overrides)
    target, drop_replay = values.pop("run.dir", None), pop_switch(values, "drop_replay")
    trust, label = pop_switch(values, "trust"), checked_label(values.pop("run.label", None))
    values = with_trackers_asked_for(values)
    run, named = locate(path)
    elsewhere = target is not None and Path(target).resolve() != run.resolve()
    if elsewhere or named not in (None, *list_checkpoints(run)[:1]):
        record, _ = recover_record(run)
        check_trusted(needs_trust(record.settings), run, trust)
        settings = changed_settings(record.settings, values)
        record.label = label or record.label
        return _branch(
            run, record, settings, named, target and Path(target), drop_replay, callbacks
        )
    with locked(run):
        record, damage = recover_record(run)
        check_trusted(needs_trust(record.settings), run, trust)
        settings = changed_settings(record.settings, values)
        relabel(run, record, label, damage)
        return resume_in_place(run, record, damage, settings, named, drop_replay, callbacks)


def with_trackers_asked_for(values: Mapping[str, Any]) -> dict[str, Any]:
    """A tracker is never taken from a folder, which may be a copy of someone else's."""
    return {"log.trackers": [], **values}


def _note_trackers(saved: Settings, settings: Settings, terminal: Terminal) -> None:
    if saved.log.trackers and not settings.log.trackers:
        terminal.warn(
            f"This run was sent to {' and '.join(saved.log.trackers)}, but a tracker starts only "
            f"when you ask for it. Add {asking_for(saved.log.trackers)} to a resume, and it is "
            "sent all that it lacks."
        )


def relabel(run: Path, record: RunRecord, label: str | None, damage: Damage) -> None:
    """A label changes no result, so even a finished run takes a new one."""
    if label and label != record.label:
        record.label = label
        if not damage:  # or else the resume writes the record, once it has set the old one aside
            write_record(run, record)
        Terminal().info(f"{quote(run)} is now labelled {label}.")


def resume_in_place(
    run: Path,
    record: RunRecord,
    damage: Damage,
    settings: Settings,
    only: Path | None = None,
    drop_replay: bool = False,
    callbacks: Sequence[Callback] = (),
) -> TrainResult:
    """Continue the locked folder `run` in place, under `settings`."""
    terminal = Terminal()
    is_unchanged = differences(record.settings, settings).keys() <= {"log.trackers"}
    if record.status == "finished" and record.reason and is_unchanged:
        if list_checkpoints(run):  # they may have been deleted, to save space
            for error in find_start(run, record, only, may_drop_replay=True).damage.values():
                terminal.warn(str(error))
        return _report_finished(run, record, settings, record.reason, terminal)
    start = find_start(run, record, only, drop_replay or not settings.checkpoint.replay)
    checkpoint, damage = start.checkpoint, damage | start.damage
    if checkpoint:
        _check_budget(record.settings, settings, checkpoint)
        state = TrainState(settings.learning_starts)
        state.load_state_dict(checkpoint.state["ledger"])
        reason = stop_reason(settings, state)
        if reason and record.status == "finished":
            return _report_finished(run, record, settings, reason, terminal)

    for error in damage.values():
        terminal.warn(str(error))
    if checkpoint:
        terminal.info(f"Resuming from the checkpoint at {checkpoint.frames:,} frames.")
    else:
        terminal.info("The run ended before its first checkpoint, so it starts again from 0.")
    if record.recipe == "quick" and outgrows_values(record.settings, settings):
        terminal.warn(
            f"This run goes on with buffer.capacity={format_count(settings.buffer.capacity)} and "
            "the rates of its first budget, with which its score may stall. A new run with the "
            "longer budget gets a larger buffer and slower rates."
        )
    altered = _altered_files(run, record.settings, checkpoint, terminal)
    _note_trackers(record.settings, settings, terminal)
    with restored(record, settings, checkpoint, callbacks, terminal) as experiment:
        if (logged := _logged_frames(run)) > record.resumes[-1]["frames"]:
            record.resumes[-1]["logged_frames"] = logged  # a tracker may hold rows that now go
        for path in (*damage, *altered):
            if path.exists():
                terminal.info(f"Set {path} aside as {set_aside(run, path)}.")
        return run_training(run, record, experiment, checkpoint, terminal)


def _logged_frames(run: Path) -> int:
    tables = (LiveTable(run / name) for name in ("metrics.csv", "evaluations.csv"))
    return max((int(row["frames"]) for table in tables for row in table.new_rows()), default=0)


def _report_finished(
    run: Path, record: RunRecord, settings: Settings, reason: str, terminal: Terminal
) -> TrainResult:
    for name in settings.log.trackers:
        require_extra(name, f"log.trackers=[{name}]")
        terminal.info(f"Sending {name} what it lacks.")
    with tracked(run, settings.log.trackers, terminal.warn):
        pass
    hashes = own_code(record.settings).hashes
    for change in code_changes(
        {name: record.code.get(name, x) for name, x in hashes.items()}, hashes
    ):
        terminal.warn(f"Since this run finished, {change}. For a new run, choose another run.dir.")
    score = "" if record.score is None else f", with a score of {format_score(record.score)}"
    terminal.info(
        f"{quote(run)} has already finished, by {reason}, at {record.frames:,} frames{score}. "
        f"Nothing is left to train.\n{summary.next_steps(run, record, reason)}"
    )
    return TrainResult(run, record.frames, record.score)


def _branch(
    run: Path,
    old: RunRecord,
    settings: Settings,
    named: Path | None,
    target: Path | None,
    drop_replay: bool,
    callbacks: Sequence[Callback],
) -> TrainResult:
    """Continue in a new folder, and only read the old one."""
    terminal = Terminal()
    checkpoint, damage = find_start(run, old, named, drop_replay or not settings.checkpoint.replay)
    if checkpoint is None:
        raise UsageError(f"{run} has no checkpoint to branch from. Resume it without run.dir.")
    _check_budget(old.settings, settings, checkpoint)
    if target:
        check_vacant(target)
    for error in damage.values():
        terminal.warn(str(error))
    source = run.resolve()
    terminal.info(
        f"Branching from {source.name} at {checkpoint.frames:,} frames into a new folder. "
        "The old one stays as it is."
    )
    _note_trackers(old.settings, settings, terminal)
    record = replace(record_of(checkpoint), settings=old.settings, recipe=old.recipe)
    record.baselines, record.label, record.started = old.baselines, old.label, now()
    record.command, record.python, record.commits = old.command, old.python, old.commits
    record.resumes = [each for each in old.resumes if each["frames"] < checkpoint.frames]
    record.branched_from, record.typed, record.begun_by = source.name, old.typed, old.begun_by
    with restored(record, settings, checkpoint, callbacks, terminal) as experiment:
        beside = source.with_name(f"{source.name}-from-{checkpoint.frames}")
        beside = beside if run.is_absolute() else Path(os.path.relpath(beside))
        folder = make_folder(target) if target else make_folder(beside, unique=True)
        with locked(folder):
            check_vacant(folder)
            return run_training(folder, record, experiment, checkpoint, terminal)


def changed_settings(saved: Settings, values: Mapping[str, Any]) -> Settings:
    """The saved settings with the typed values, if those keep the experiment's meaning."""
    if not (refused := [key for key in values if key in GROUPS]):
        settings = parse_settings(applied(values, saved.as_written()))
        if not (refused := [key for key in differences(saved, settings) if key not in RESUMABLE]):
            return settings
    raise UsageError(
        f"A resume cannot change {', '.join(refused)}: that would be another experiment. Start a "
        f"new run, perhaps with init.weights. These can change: {', '.join(RESUMABLE)}."
    )


def _check_budget(saved: Settings, settings: Settings, checkpoint: Checkpoint) -> None:
    budget = settings.schedule.frames
    if budget != saved.schedule.frames and budget < checkpoint.frames:
        raise UsageError(
            f"schedule.frames={budget} is less than the {checkpoint.frames} frames already "
            "played. It is the run's total: give a larger number."
        )


def _altered_files(
    run: Path, saved: Settings, checkpoint: Checkpoint | None, terminal: Terminal
) -> list[Path]:
    """The files that are about to be rewritten, and do not hold what the run wrote there."""
    files = altered_tables(run, checkpoint.state["tables"] if checkpoint else None)
    files += [] if config_matches(run, saved) else [run / CONFIG_FILE]
    if checkpoint is None:  # it may have been killed before it wrote them
        files = [file for file in files if file.exists()]
    for file in files:
        state = "was changed or damaged" if file.exists() else "is missing"
        hint = ""
        if file.name == CONFIG_FILE:
            hint = " To change a setting, add key=value to the command."
        terminal.warn(f"{file} {state}, and is restored from the run's own copy.{hint}")
    return files

"""`ddqn sequence`: a chain of ordinary runs, each beginning with the weights of the one before."""

import argparse
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ddqn_cli.commands.train import train
from ddqn_cli.config.checks import parse_settings
from ddqn_cli.config.compose import composer
from ddqn_cli.config.fields import applied
from ddqn_cli.config.games import is_game
from ddqn_cli.config.jobs import Job
from ddqn_cli.config.overrides import pop_switch, read_overrides, split
from ddqn_cli.config.settings import InitSettings, Settings
from ddqn_cli.config.units import format_score
from ddqn_cli.envs.factory import task_spec
from ddqn_cli.envs.published import human_normalized
from ddqn_cli.errors import DamagedFileError, Stopped, UsageError
from ddqn_cli.files import as_csv, check_table, write_atomically
from ddqn_cli.reports.tables import Table, aligned, marked
from ddqn_cli.runs.archive import check_version, read_json, write_json
from ddqn_cli.runs.directory import (
    VERSION,
    folder_name,
    is_run,
    locked,
    make_parent_folder,
    read_record,
)
from ddqn_cli.runs.header import parse_json
from ddqn_cli.runs.migrations import migrated
from ddqn_cli.runs.recovery import find_weights, recover_record
from ddqn_cli.runs.terminal import Terminal, command
from ddqn_cli.runs.weights import Weights
from ddqn_cli.signals import stop_on_signals
from ddqn_cli.training.build import make_evaluator
from ddqn_cli.training.networks import load_network
from ddqn_cli.training.runtime import choose_runtime, configured
from ddqn_cli.types import State

RECORD_FILE, TABLE_FILE = "sequence.json", "sequence.csv"
COLUMNS = (
    "stage",
    "trained_on",
    "frames",
    "task",
    "episodes",
    "mean",
    "std",
    "human_normalized",
    "capped",
    "stuck",
)


class Stage(NamedTuple):
    name: str
    job: Job


def sequence(flags: argparse.Namespace) -> None:
    words = flags.words  # the tasks and the overrides
    own = [word for word in words if word.startswith("keep_replay=")]
    keep_replay = pop_switch(read_overrides(own), "keep_replay")
    stages = _stages(
        [word for word in words if "=" not in word],
        [word for word in words if "=" in word and word not in own],
        flags.config_dir,
    )
    _check_chain(stages, keep_replay)
    asked = stages[0].job.folder
    folder = make_parent_folder(asked, "sequence")
    arguments = flags.arguments if asked else [*flags.arguments, f"run.dir={folder}"]
    try:
        with locked(folder):
            rows = _run_chain(folder, stages, keep_replay)
    except Stopped:
        print(f"To continue the whole sequence:\n  {command('sequence', *arguments)}")
        raise
    print(f"\n{aligned(_matrix(rows, folder))}", end="")


def _stages(tasks: Sequence[str], overrides: Sequence[str], config_dir: str | None) -> list[Stage]:
    if len(tasks) < 2:
        raise UsageError("A sequence needs two tasks or more: ddqn sequence pong@500k breakout@1M")
    keys = {split(override)[0] for override in overrides}
    if named := keys & {"env", "env.id", "env.game"}:
        raise UsageError(
            f"Name the tasks without {min(named)}=, as in: ddqn sequence pong breakout"
        )
    if "env.full_action_space" not in keys and all(is_game(t.partition("@")[0]) for t in tasks):
        overrides = [
            *overrides,
            "env.full_action_space=true",
        ]  # so that an action keeps its meaning
    stages = []
    for task in tasks:
        name, at, budget = task.partition("@")
        is_id = not is_game(name) and re.search(r":|-v\d+$", name)
        chosen = ["env=gym", f"env.id={name}"] if is_id else [f"env={name}"]
        budgets = [f"schedule.frames={budget}"] if at else []
        with composer([*chosen, *overrides, *budgets], config_dir) as config:
            job = config.job()
        stages.append(Stage(job.settings.env.name if is_game(name) else name, job))
    return stages


def _check_chain(stages: Sequence[Stage], keep_replay: bool) -> None:
    (name, first), *_ = stages
    task = task_spec(first.settings.env)
    for stage in stages[1:]:
        if mismatch := task.mismatch(task_spec(stage.job.settings.env).signature):
            raise UsageError(
                f"One network cannot play both {name} and {stage.name}, which has {mismatch}."
            )
    if keep_replay and not first.settings.checkpoint.replay:
        raise UsageError("keep_replay=true takes it from a checkpoint. Set checkpoint.replay=true.")
    if not (first.settings.eval.episodes or first.settings.eval.frames):
        raise UsageError("A sequence evaluates after each task. Set eval.episodes above 0.")


def _run_chain(folder: Path, stages: Sequence[Stage], keep_replay: bool) -> list[State]:
    plan = {"tasks": [stage.name for stage in stages], "keep_replay": keep_replay}
    rows = _saved_rows(folder, plan)
    _write(folder, plan, rows)
    tasks = {name: job.settings for name, job in stages}
    runs = [folder / f"{n}-{folder_name(stage.name)}" for n, stage in enumerate(stages, start=1)]
    learned_in: dict[str, Path] = {}
    frames = 0
    for number, ((name, job), run) in enumerate(zip(stages, runs, strict=True), start=1):
        print(f"\nTask {number} of {len(stages)}: {name}", flush=True)
        settings = job.settings
        if number > 1:
            init = _init(run, runs[number - 2], keep_replay)
            settings = _with_agent_of(runs[0], settings.model_copy(update={"init": init}))
        frames += train(job._replace(settings=settings, folder=run)).frames
        learned_in[name] = run
        place = {"stage": number, "trained_on": name, "frames": frames, "run": read_record(run).id}
        if any(row["stage"] == number and not place.items() <= row.items() for row in rows):
            _check_none_follows(run, runs[number:])
            rows = [row for row in rows if row["stage"] < number]
        scored = {row["task"] for row in rows if row["stage"] == number}
        for task in (task for task in tasks if task not in scored):
            weights = _in_units_of(learned_in.get(task, run), find_weights(run))
            score = _score(run, weights, _with_agent_of(runs[0], tasks[task]))
            rows.append(place | {"task": task} | score)
            _write(folder, plan, rows)
    return rows


def _check_none_follows(changed: Path, later: Sequence[Path]) -> None:
    if stale := [str(run) for run in later if is_run(run)]:
        raise UsageError(
            f"{changed} has been extended or made again, so the later tasks began from weights "
            f"that it no longer ends with. To train them again, move away {', '.join(stale)}, and "
            "repeat this command."
        )


def _in_units_of(run: Path, weights: Weights) -> Weights:
    """With the input scaling that `run` measured. Another task's would pass for forgetting."""
    scaling = {key: x for key, x in find_weights(run).network.items() if key.startswith("input.")}
    return weights.model_copy(update={"network": weights.network | scaling})


def _with_agent_of(first: Path, settings: Settings) -> Settings:
    """A sequence that an earlier release began keeps its agent, whatever the defaults are now."""
    record = read_record(first)
    if record.begun_by == VERSION:
        return settings
    saved = record.settings.as_written()
    seen = ["view", "frame_stack", "screen_size", "scale_free", "action_mask", "mask_key"]
    seen += ["problem_seed", "most_combinations"]
    kept = {f"env.{key}": saved["env"][key] for key in seen}
    kept |= {name: saved[name] for name in ("model", "agent", "buffer")}
    return parse_settings(applied(kept, settings.as_written()))


def _init(run: Path, previous: Path, keep_replay: bool) -> InitSettings:
    if is_run(run):  # as it was written, even if the sequence has been moved since
        return recover_record(run)[0].settings.init
    source = os.path.relpath(previous)
    return InitSettings(weights=source, replay=source if keep_replay else None, fresh_noise=True)


def _score(run: Path, weights: Weights, settings: Settings) -> State:
    """A run's final weights on the task of `settings`. Every stage plays the same episodes."""
    runtime = choose_runtime(settings.asked_device, settings.threads)
    with configured(runtime, deterministic=True), stop_on_signals() as stop, stop.interruptible():
        task = task_spec(settings.env)
        network = load_network(weights, task, runtime.device)
        result = make_evaluator(settings)(network, 0, lambda _: stop.check())
    Terminal().info(f"After {run.name}, on {settings.env.name}: {result}")
    normalized = human_normalized(settings.env.published_game, result.mean)
    summary = result.summary() | {"human_normalized": normalized}
    return {name: value for name, value in summary.items() if name in COLUMNS}


def _saved_rows(folder: Path, plan: State) -> list[State]:
    if not (saved := _read(folder)):
        return []
    tasks = saved["tasks"]
    if plan["tasks"][: len(tasks)] != tasks or plan["keep_replay"] != saved["keep_replay"]:
        raise UsageError(
            f"{folder} holds the sequence {' '.join(tasks)}, with keep_replay="
            f"{str(saved['keep_replay']).lower()}. Tasks can be added at its end; for anything "
            "else, choose another run.dir."
        )
    return saved["rows"]


def _read(folder: Path) -> State:
    """The record, or nothing for a new sequence. It refuses a table that is not the record's."""
    path, saved = folder / RECORD_FILE, {}
    if path.exists():
        try:
            found = parse_json(path, path.read_bytes())
            if (version := check_version(path, found)) < 3:  # those have no checksum
                found = migrated("sequence", version, found)
            else:
                found = read_json(path, "sequence")
            saved = {key: found[key] for key in ("tasks", "keep_replay")}
            saved["rows"] = [
                {key: ({"stuck": None} | row)[key] for key in (*COLUMNS, "run")}
                for row in found["rows"]
            ]
        except (DamagedFileError, LookupError, ValueError, TypeError):
            remedy = f"Move it and {TABLE_FILE} away, and they are made again"
            raise DamagedFileError(path, f"is damaged or was edited. {remedy}") from None
    check_table(folder / TABLE_FILE, COLUMNS, saved.get("rows", []))
    return saved


def _write(folder: Path, plan: State, rows: list[State]) -> None:
    _read(folder)  # someone may have edited the table while a task was learned
    rows = [{key: row.get(key) for key in (*COLUMNS, "run")} for row in rows]
    (folder / TABLE_FILE).unlink(missing_ok=True)  # or after a kill it would pass for edited
    write_json(folder / RECORD_FILE, {**plan, "rows": rows})
    write_atomically(folder / TABLE_FILE, as_csv(COLUMNS, rows))


def _matrix(rows: Sequence[State], folder: Path) -> Table:
    tasks = dict.fromkeys(f">{row['task']}" for row in rows)
    lines: dict[int, list[str]] = {}
    for row in rows:
        label = f"{row['stage']} {row['trained_on']}"
        score = marked(format_score(row["mean"]), row["capped"])
        lines.setdefault(row["stage"], [label]).append(score)
    title = f"Mean scores, also in {folder / TABLE_FILE}"
    return Table(title, ["after", *tasks], list(lines.values()))

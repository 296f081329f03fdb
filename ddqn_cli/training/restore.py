"""Building a run as it was at a checkpoint, and saying where that falls short."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ddqn_cli.config.fields import flatten
from ddqn_cli.config.settings import EnvSettings, Settings, differences
from ddqn_cli.devices import why_unusable
from ddqn_cli.envs.batch import sample_play
from ddqn_cli.errors import UsageError
from ddqn_cli.hardware import has_bf16, usable_cores
from ddqn_cli.plugins import code_changes
from ddqn_cli.runs.checkpoint import Checkpoint
from ddqn_cli.runs.directory import RunRecord
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.training.baseline import baseline_of
from ddqn_cli.training.build import open_experiment, open_lanes
from ddqn_cli.training.callbacks import Callback
from ddqn_cli.training.experiment import Experiment
from ddqn_cli.training.own_code import own_code
from ddqn_cli.training.runtime import Runtime, asked_runtime, describe, overlaps, training_runtime
from ddqn_cli.training.warm_start import warm_start
from ddqn_cli.types import State


@contextmanager
def restored(
    record: RunRecord,
    settings: Settings,
    checkpoint: Checkpoint | None,
    callbacks: Sequence[Callback],
    terminal: Terminal,
) -> Iterator[Experiment]:
    """With the process configured for it, and `record` brought up to date."""
    changes = differences(record.settings, settings)
    for key, (old, new) in changes.items():
        terminal.info(f"{key} changes from {old} to {new}.")
    runtime = _runtime(record, settings)
    origin = describe(runtime)
    if runtime.workers != (before := record.runtime["workers"]):
        terminal.info(f"There were {before} workers, and are now {runtime.workers}.")
    code = own_code(settings, callbacks)
    record.code, record.copies = code.hashes, code.copies()
    plays = settings.env.id and not settings.data.only
    task_repeats = not (checkpoint and plays) or _repeats(settings.env)
    baseline_of(settings)  # one that cannot play is refused before the folder is touched
    with open_experiment(settings, runtime, callbacks, terminal) as experiment:
        if checkpoint:
            inexact = _arithmetic_changes(checkpoint, origin, settings)
            inexact += code_changes(checkpoint.origin["code"], record.code)
            inexact += _load(experiment, settings, checkpoint, task_repeats)
        else:
            inexact = []
            warm_start(settings, experiment.agent, terminal)
        for reason in inexact:
            terminal.warn(f"This resume is not exact: {reason}.")

        record.settings, record.exact = settings, record.exact and not inexact
        record.runtime, record.hardware = origin["runtime"], origin["hardware"]
        record.packages, record.reason, record.score = origin["packages"], None, None
        record.checkpoint = (
            checkpoint.frames if checkpoint and checkpoint.run_id == record.id else None
        )
        record.resumes.append(
            {
                "frames": experiment.state.frames,
                "changes": {key: {"from": old, "to": new} for key, (old, new) in changes.items()},
                "inexact": inexact,
                "python": platform.python_version(),
                "commits": code.commits(),
            }
        )
        yield experiment


def _runtime(record: RunRecord, settings: Settings) -> Runtime:
    """What `auto` chose before, wherever this machine can do the same."""
    before = Runtime(**record.runtime)
    same_device = settings.asked_device == record.settings.asked_device
    possible = {
        "device": same_device and not why_unusable(before.device),
        "precision": before.precision == "fp32" or (same_device and has_bf16()),
        "threads": before.threads <= usable_cores(),
        "workers": 0 < before.workers < usable_cores()
        and settings.threads == record.settings.threads,
    }
    then, now = asked_runtime(record.settings), asked_runtime(settings)
    kept = (key for key in possible if then[key] == now[key] == "auto" and possible[key])
    return training_runtime(settings, **{key: getattr(before, key) for key in kept})


def _arithmetic_changes(checkpoint: Checkpoint, origin: State, settings: Settings) -> list[str]:
    """The reasons, if any, why sums will not round as they would have."""
    then, now = flatten(checkpoint.origin | {"code": {}}), flatten(origin)
    before = _threads_per_sum(checkpoint.settings, checkpoint.origin)
    is_split_anew = before != _threads_per_sum(settings, origin)
    harmless = ["runtime.workers"] if is_split_anew else ["runtime.workers", "runtime.threads"]
    reasons = [
        f"{key.partition('.')[2]} was {then.get(key)} and is now {now.get(key)}"
        for key in then | now
        if then.get(key) != now.get(key) and key not in harmless
    ]
    if is_split_anew and not reasons:
        reasons.append("overlap has changed, and with it the threads that share each sum")
    if now["runtime.device"] == "mps":
        reasons.append("MPS has no mode in which it repeats itself")
    elif now["runtime.device"] != "cpu" and not settings.deterministic:
        reasons.append("a GPU does not repeat itself without deterministic=true")
    return reasons


def _threads_per_sum(settings: Settings, origin: State) -> int:
    runtime = Runtime(**origin["runtime"])
    return runtime.threads_per_sum(overlaps(settings, runtime))


def _repeats(env: EnvSettings) -> bool:
    """Episodes that have only just begun would not show that a task has randomness of its own."""
    samples = []
    for _ in range(2):
        with open_lanes(env, 1) as (lane,):
            samples.append(sample_play(lane))
    return samples[0] == samples[1]


def _load(
    experiment: Experiment, settings: Settings, checkpoint: Checkpoint, task_repeats: bool
) -> list[str]:
    """Load every part. Returns the reasons, if any, why the run will not repeat exactly."""
    inexact, has_replay = [], checkpoint.chunks is not None or settings.data.only
    try:
        episodes_repeat = experiment.load_state_dict(checkpoint.state, has_replay)
    except RuntimeError as error:
        raise UsageError(
            f"{checkpoint.path} no longer fits the network. Bring back the code of the task and "
            f"the model that it was saved with. {' '.join(str(error).split())[:300]}"
        ) from None

    for block in checkpoint.blocks():
        experiment.agent.replay.load_block(block)
    replay, state = checkpoint.state["replay"], experiment.state
    held = int((replay["written"] - replay["oldest"]).sum())
    if held and not has_replay:
        refill = min(settings.checkpoint.refill, held * settings.env.frame_skip)
        pause = max(settings.learning_starts, refill)
        state.learning_starts = max(state.learning_starts, state.frames + pause)
        inexact.append(
            "there is no saved replay, so the loaded policy plays "
            f"{state.learning_starts - state.frames:,} frames to refill it before it learns"
        )

    if not (episodes_repeat and task_repeats):
        experiment.restart_episodes()
        inexact.append("the task does not repeat from its seed and actions, so new episodes begin")
    return inexact

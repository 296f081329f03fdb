"""Building a run's parts as they were at a checkpoint, and saying where that falls short."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ddqn_cli.config.fields import flatten
from ddqn_cli.config.settings import Settings, differences
from ddqn_cli.envs.batch import play_alike
from ddqn_cli.errors import UsageError
from ddqn_cli.hardware import has_bf16, has_device, usable_cores
from ddqn_cli.plugins import code_changes
from ddqn_cli.runs.checkpoint import Checkpoint
from ddqn_cli.runs.directory import RunRecord
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.training.build import built, make_lanes
from ddqn_cli.training.callbacks import Callback
from ddqn_cli.training.code_hashes import code_hashes
from ddqn_cli.training.runtime import Runtime, asked_runtime, describe, training_runtime
from ddqn_cli.training.state import Ledger
from ddqn_cli.training.trainer import Parts
from ddqn_cli.training.warm_start import warm_start
from ddqn_cli.types import State


@contextmanager
def restored(
    record: RunRecord,
    settings: Settings,
    checkpoint: Checkpoint | None,
    callbacks: Sequence[Callback],
    terminal: Terminal,
) -> Iterator[Parts]:
    """The parts, with the process configured for them and `record` brought up to date."""
    changes = differences(record.settings, settings)
    for key, (old, new) in changes.items():
        terminal.say(f"{key} changes from {old} to {new}.")
    runtime = _runtime(record, settings)
    origin = describe(runtime)
    if runtime.workers != (before := record.runtime["workers"]):
        terminal.say(f"There were {before} workers, and are now {runtime.workers}.")
    with built(settings, runtime, callbacks) as parts:
        record.code = code_hashes(settings, callbacks)
        if checkpoint:
            inexact = _arithmetic_changes(checkpoint, origin, settings)
            inexact += code_changes(checkpoint.origin["code"], record.code)
            inexact += _load(parts, settings, checkpoint)
        else:
            inexact = []
            warm_start(settings, parts, terminal)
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
                "frames": parts.ledger.frames,
                "changes": {key: {"from": old, "to": new} for key, (old, new) in changes.items()},
                "inexact": inexact,
            }
        )
        yield parts


def _runtime(record: RunRecord, settings: Settings) -> Runtime:
    """What `auto` chose before, wherever this machine can do the same."""
    before = Runtime(**record.runtime)
    possible = {
        "device": has_device(before.device),
        "precision": before.precision == "fp32" or has_bf16(),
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
    reasons = [
        f"{key.partition('.')[2]} was {then.get(key)} and is now {now.get(key)}"
        for key in then | now
        if then.get(key) != now.get(key) and key != "runtime.workers"
    ]
    if now["runtime.device"] != "cpu" and not settings.deterministic:
        reasons.append("a GPU does not repeat itself without deterministic=true")
    return reasons


def _load(parts: Parts, settings: Settings, checkpoint: Checkpoint) -> list[str]:
    """Load every part. Returns the reasons, if any, why the run will not repeat exactly."""
    state, inexact = checkpoint.state, []
    parts.ledger = ledger = Ledger(**state["ledger"])
    parts.actor.load_state_dict(state["actor"])
    parts.callbacks.load_state_dict(state["callbacks"])
    try:
        parts.learner.load_state_dict(state["learner"])
    except RuntimeError as error:
        raise UsageError(
            f"{checkpoint.path} no longer fits the network. Bring back the code of the task and "
            f"the model that it was saved with. {' '.join(str(error).split())[:300]}"
        ) from None

    if checkpoint.chunks is not None:
        parts.replay.load_state_dict(state["replay"])
        for block in checkpoint.blocks():
            parts.replay.load_block(block)
    elif held := int((state["replay"]["written"] - state["replay"]["oldest"]).sum()):
        pause = max(
            settings.learning_starts,
            min(settings.checkpoint.refill, held * settings.env.frame_skip),
        )
        ledger.learning_starts = max(ledger.learning_starts, ledger.frames + pause)
        inexact.append(
            "there is no saved replay, so the loaded policy plays "
            f"{ledger.learning_starts - ledger.frames:,} frames to refill it before it learns"
        )

    # Games that have only just begun would not show that a task has luck of its own.
    repeats = not settings.env.id or play_alike(*make_lanes(settings.env, 2))
    if not (parts.lanes.load_state_dict(state["lanes"]) and repeats):
        parts.replay.cut(dict(enumerate(parts.lanes.newest_frames())))
        parts.lanes.restart()
        parts.actor.end_episodes(True)
        inexact.append("the task does not repeat from its seed and actions, so fresh games begin")
    return inexact

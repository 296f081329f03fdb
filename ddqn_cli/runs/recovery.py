"""Finding where a run can go on from. Nothing here changes a file."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ddqn_cli.errors import DamagedFileError, UsageError
from ddqn_cli.runs import checkpoint as checkpoints
from ddqn_cli.runs.checkpoint import (
    Checkpoint,
    checkpoint_path,
    list_checkpoints,
    policy_weights,
    read_checkpoint,
)
from ddqn_cli.runs.directory import RECORD_FILE, RunRecord, is_run, read_record, runs_in
from ddqn_cli.runs.terminal import resume_command
from ddqn_cli.runs.weights import Weights, read_weights, weights_path

DEMO = "demo"  # in place of a path: the Pong agent that is shipped
Damage = dict[Path, DamagedFileError]  # by the file or folder to set aside


class Start(NamedTuple):
    checkpoint: Checkpoint | None  # None if the run never got as far as one
    damage: Damage


def locate(path: Path) -> tuple[Path, Path | None]:
    """The run folder that `path` means, and the checkpoint in it if it names one."""
    if not path.exists():
        raise UsageError(f"{path} does not exist. Give the folder that `ddqn train` printed.")
    if is_run(path):
        return path, None
    folder = path.parent if path.name == checkpoints.STATE_FILE else path
    folder = folder if folder.parent.name == checkpoints.FOLDER else folder.resolve()
    if folder.parent.name == checkpoints.FOLDER and folder.name.isdecimal():
        return folder.parent.parent, folder
    inside = runs_in(path) or runs_in(path / "trials")
    hint = f" It holds runs, such as {inside[0]}." if inside else ""
    if inside:
        hint += " A sweep, a search or a sequence continues when its command is typed again, with"
        hint += " run.dir."
    raise UsageError(f"{path} is not a run folder: it has no {RECORD_FILE}.{hint}")


def recover_record(run: Path) -> tuple[RunRecord, Damage]:
    """The run's record, or one made from its newest checkpoint that can be read."""
    try:
        return read_record(run), {}
    except DamagedFileError as error:
        for path in list_checkpoints(run):
            try:
                newest = read_checkpoint(path)
                return replace(record_of(newest), id=newest.run_id), {error.path: error}
            except DamagedFileError:
                continue
        raise UsageError(
            f"{error} No checkpoint can replace it: start a new run in another folder."
        ) from None


def record_of(checkpoint: Checkpoint) -> RunRecord:
    """The record of a new run that has what `checkpoint` knows."""
    return RunRecord(
        settings=checkpoint.settings,
        exact=checkpoint.exact,
        begun_by=checkpoint.origin["packages"]["ddqn"],
        **checkpoint.origin,
    )


def find_start(run: Path, record: RunRecord, only: Path | None, may_drop_replay: bool) -> Start:
    """The newest checkpoint that is whole, or `only` that one; failing that, one without replay."""
    damage: Damage = {}
    paths = [only] if only else list_checkpoints(run)
    if not only and record.checkpoint is not None:
        paths = sorted({*paths, checkpoint_path(run, record.checkpoint)}, key=_newest_first)
    without_replay: Start | None = None
    for path in paths:
        checkpoint = None
        try:
            checkpoint = _read_own(path, record)
            checkpoint.verify_replay()
            return Start(checkpoint, damage)
        except DamagedFileError as error:
            if checkpoint and not without_replay:
                lost = damage | {error.path: error}
                without_replay = Start(checkpoint._replace(chunks=None), lost)
            damage[path] = error
    if not damage and record.branched_from:
        raise UsageError(
            f"{run} was interrupted while it was copied from {record.branched_from}, and holds "
            "nothing of its own. Delete it, and branch again."
        )
    if not damage:
        return Start(None, {})
    if without_replay and may_drop_replay:
        return without_replay

    if without_replay:
        remedy = (
            "Restore it from a backup, or go on without the saved replay, which is not exact:\n  "
            + resume_command(only or run, record.settings, "drop_replay=true")
        )
    else:
        remedy = (
            "There is no checkpoint to fall back on. Restore it from a backup, or start a new run "
            "in another folder; init.weights can give it this one's weights."
        )
    raise UsageError("\n".join([*dict.fromkeys(map(str, damage.values())), remedy]))


def _newest_first(path: Path) -> int:
    return -int(path.name)


def _read_own(path: Path, record: RunRecord) -> Checkpoint:
    checkpoint = read_checkpoint(path)
    if checkpoint.run_id != record.id:
        problem = f"belongs to another run than {checkpoint.run / RECORD_FILE} does"
        raise DamagedFileError(path / checkpoints.STATE_FILE, problem)
    return checkpoint


def find_weights(path: Path) -> Weights:
    """The weights in a file, a run's latest, or those saved with one of its checkpoints."""
    if path.is_file():
        weights = read_weights(path)
        with suppress(UsageError):  # it need not lie in its run
            if weights.fit(settings := read_record(path.absolute().parent.parent).settings):
                return weights.with_secrets_of(settings)
        return weights
    if path == Path(DEMO) and not path.exists():
        return read_weights(Path(__file__).parents[1] / "data/pong.safetensors")
    if not path.exists():
        raise UsageError(f"{path} does not exist. Give a run folder or a .safetensors file.")
    latest = weights_path(path, "latest")
    run, checkpoint = (path, None) if latest.exists() else locate(path)
    if checkpoint:
        saved = read_checkpoint(checkpoint)
        network = policy_weights(saved.state)
        return Weights.of(checkpoint, network, saved.frames, saved.settings, saved.origin["code"])
    if not latest.exists():
        raise UsageError(f"{latest} is missing. A run writes it with each checkpoint.")
    weights = read_weights(latest)
    try:
        settings = read_record(run).settings
    except DamagedFileError:
        return weights  # the file is complete without its run
    if not weights.fit(settings):
        raise DamagedFileError(latest, f"belongs to another run than {run / RECORD_FILE} does")
    return weights.with_secrets_of(settings)

"""Checkpoints: saving them whole, finding the newest that still is, and pruning the rest."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ddqn_cli.checks import parse_settings
from ddqn_cli.config import Settings
from ddqn_cli.errors import DamagedFileError, UsageError
from ddqn_cli.records import Block, State
from ddqn_cli.runs import chunks
from ddqn_cli.runs.archive import read_archive, write_archive
from ddqn_cli.runs.files import PARTIAL, rename

FOLDER = "checkpoints"
STATE_FILE = "state.safetensors"


class Checkpoint(NamedTuple):
    path: Path
    run_id: str
    frames: int
    settings: Settings
    origin: State  # the runtime, hardware, packages and user's code that it was saved under
    exact: bool
    state: State
    chunks: list[State] | None  # None if the replay was not saved

    @property
    def run(self) -> Path:
        return self.path.parent.parent

    def verify_replay(self) -> None:
        chunks.verify_chunks(self.run, self.chunks or [])

    def blocks(self, by_lane: bool = False) -> Iterator[Block]:
        return chunks.read_blocks(self.run, self.chunks or [], by_lane)


def checkpoint_path(run: Path, frames: int) -> Path:
    return run / FOLDER / str(frames)


def list_checkpoints(run: Path) -> list[Path]:
    """A run's checkpoints, newest first."""
    paths = (path for path in (run / FOLDER).glob("*") if path.name.isdecimal())
    return sorted(paths, key=lambda path: int(path.name), reverse=True)


def write_checkpoint(checkpoint: Checkpoint) -> None:
    """Its chunks must be on disk already. The folder gets its name only when it is whole."""
    content = checkpoint._asdict() | {"settings": checkpoint.settings.model_dump(mode="json")}
    del content["path"]
    if checkpoint.path.is_dir():  # saved before at this frame count, with an evaluation owed
        write_archive(checkpoint.path / STATE_FILE, "checkpoint", content)
        return
    partial = checkpoint.path.with_name(PARTIAL)
    partial.mkdir(parents=True, exist_ok=True)
    write_archive(partial / STATE_FILE, "checkpoint", content)
    rename(partial, checkpoint.path)


def read_checkpoint(path: Path) -> Checkpoint:
    file = path / STATE_FILE
    content = read_archive(file, "checkpoint").content
    try:
        content["settings"] = parse_settings(content["settings"])
        checkpoint = Checkpoint(path, **content)
    except (UsageError, KeyError, TypeError) as error:
        reason = str(error).rstrip(".")
        raise DamagedFileError(file, f"has a header that cannot be used: {reason}") from None
    if checkpoint.frames != int(path.name):
        raise DamagedFileError(file, f"belongs to the checkpoint at {checkpoint.frames} frames")
    return checkpoint


class Pruner:
    """Removes old checkpoints, and then the chunks that no checkpoint needs any more."""

    def __init__(self, run: Path, keep: int) -> None:
        self._run, self._keep = run, keep
        self._needs: dict[Path, set[str]] = {}

    def prune(self, newest: Checkpoint) -> None:
        self._needs[newest.path] = _chunk_names(newest)
        paths = list_checkpoints(self._run)
        for path in paths[self._keep :]:
            # Renamed first, so that a kill cannot leave a checkpoint that looks damaged.
            doomed = path.with_name(PARTIAL)
            shutil.rmtree(doomed, ignore_errors=True)
            rename(path, doomed)
            shutil.rmtree(doomed)
        self._needs = {path: self._needed_by(path) for path in paths[: self._keep]}
        needed = set().union(*self._needs.values())
        for file in (self._run / chunks.FOLDER).glob("*.safetensors*"):
            if file.name not in needed:
                file.unlink()

    def _needed_by(self, path: Path) -> set[str]:
        if path in self._needs:
            return self._needs[path]
        try:
            return _chunk_names(read_checkpoint(path))
        except UsageError:
            return set()  # nothing can be resumed from it


def _chunk_names(checkpoint: Checkpoint) -> set[str]:
    return {entry["name"] for entry in checkpoint.chunks or []}

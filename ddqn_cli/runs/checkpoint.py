"""Checkpoints: saving them whole, finding the newest that still is, and pruning the rest."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ddqn_cli.config.checks import parse_settings
from ddqn_cli.config.settings import Settings
from ddqn_cli.errors import DamagedFileError, UsageError
from ddqn_cli.files import sync_folder
from ddqn_cli.runs import chunks
from ddqn_cli.runs.archive import read_archive, usable, write_archive
from ddqn_cli.types import Block, State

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


def policy_weights(state: State) -> State:
    """Of the networks in a checkpoint's `state`, the one that weights files hold."""
    learner = state["learner"]
    return learner["average"]["network"] if "average" in learner else learner["online"]


def checkpoint_path(run: Path, frames: int) -> Path:
    return run / FOLDER / str(frames)


def list_checkpoints(run: Path) -> list[Path]:
    """A run's checkpoints, newest first."""
    folders = (file.parent for file in (run / FOLDER).glob(f"*/{STATE_FILE}"))
    paths = (path for path in folders if path.name.isdecimal())
    return sorted(paths, key=lambda path: int(path.name), reverse=True)


def write_checkpoint(checkpoint: Checkpoint) -> None:
    """Its chunks must be on disk already. A folder is a checkpoint once it holds the whole file."""
    content = checkpoint._asdict() | {"settings": checkpoint.settings.as_written()}
    del content["path"]
    checkpoint.path.mkdir(parents=True, exist_ok=True)
    write_archive(checkpoint.path / STATE_FILE, "checkpoint", content)
    sync_folder(checkpoint.path.parent)


def read_checkpoint(path: Path) -> Checkpoint:
    file = path / STATE_FILE
    content = read_archive(file, "checkpoint").content
    with usable(file):
        content["settings"] = parse_settings(content["settings"])
        checkpoint = Checkpoint(path, **content)
    if checkpoint.frames != int(path.name):
        raise DamagedFileError(file, f"belongs to the checkpoint at {checkpoint.frames} frames")
    return checkpoint


class Pruner:
    """Removes a run's old checkpoints, and then the chunks that no checkpoint needs any more.

    Whatever else is in those folders stays.
    """

    def __init__(self, run: Path, run_id: str, keep: int) -> None:
        self._run, self._run_id, self._keep = run, run_id, keep
        self._needs: dict[Path, set[str]] = {}  # the chunks of each of the run's own checkpoints

    def is_own(self, path: Path) -> bool:
        if path not in self._needs:
            with suppress(UsageError):
                checkpoint = read_checkpoint(path)
                if checkpoint.run_id == self._run_id:
                    self._needs[path] = _chunk_names(checkpoint)
        return path in self._needs

    def prune(self, newest: Checkpoint) -> None:
        self._needs[newest.path] = _chunk_names(newest)
        own = [path for path in list_checkpoints(self._run) if self.is_own(path)]
        for path in own[self._keep :]:
            (path / STATE_FILE).unlink()
            with suppress(OSError):  # it holds something else too
                path.rmdir()
        self._needs = {path: self._needs[path] for path in own[: self._keep]}
        chunks.remove_chunks(self._run, but=set().union(*self._needs.values()))


def _chunk_names(checkpoint: Checkpoint) -> set[str]:
    return {entry["name"] for entry in checkpoint.chunks or []}

"""All that a live run writes to its folder, in an order that is safe to interrupt anywhere."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from ddqn_cli.files import is_held_by_reader, write_atomically
from ddqn_cli.runs import chunks
from ddqn_cli.runs.checkpoint import (
    STATE_FILE,
    Checkpoint,
    Pruner,
    checkpoint_path,
    policy_weights,
    write_checkpoint,
)
from ddqn_cli.runs.directory import RunRecord, keep_code, set_aside, write_config, write_record
from ddqn_cli.runs.metrics import Tables
from ddqn_cli.runs.weights import (
    Weights,
    numbered_weights,
    weights_path,
)
from ddqn_cli.runs.weights_folder import WeightsFolder
from ddqn_cli.types import Array, Block, State


class SavableReplay(Protocol):
    written: Array

    @property
    def oldest(self) -> Array: ...

    def blocks(self, since: Array) -> Iterable[Block]: ...


class RunWriter:
    def __init__(
        self, run: Path, record: RunRecord, start: Checkpoint | None, warn: Callable[[str], None]
    ) -> None:
        """Bring the folder to where it was at `start`, or to where a new run begins."""
        self.run, self.record, self._warn = run, record, warn
        self._weights = WeightsFolder(run, self._set_aside)
        self._pruner = Pruner(run, record.id, record.settings.checkpoint.keep)
        self._chunks: list[State] = []
        self._saved_rows = np.zeros(record.settings.env.num_envs, np.int64)
        if start and start.run == run and start.chunks is not None:
            self._chunks, self._saved_rows = start.chunks, start.state["replay"]["written"]

        self.set_status("running", start.frames if start else 0)
        with self._unless_held():
            write_config(run, record.settings)
        keep_code(run, record.copies, record.frames)
        self.tables = Tables(run, start.state["tables"] if start else None)
        self._best: State | None = start.state["best"] if start else None
        self._roll_back_weights(start)

    def close(self) -> None:
        self.tables.close()

    def _roll_back_weights(self, start: Checkpoint | None) -> None:
        for frames, file in numbered_weights(self.run).items():
            if start is None or frames > start.frames:
                self._weights.remove(file)
        if start:
            self._write_weights("latest", policy_weights(start.state), start.frames)
            for frames, file in numbered_weights(start.run).items():
                # A branch takes its past along.
                if start.run != self.run and frames <= start.frames:
                    write_atomically(weights_path(self.run, frames), file.read_bytes())
        else:
            self._weights.remove(weights_path(self.run, "latest"))
        if self._best:
            self._write_weights("best", self._best["network"], self._best["frames"])
        else:
            self._weights.remove(weights_path(self.run, "best"))

    def _set_aside(self, path: Path) -> None:
        kept = set_aside(self.run, path)
        self._warn(f"{path} is damaged or is not this run's, and has been moved to {kept}.")

    @property
    def best_score(self) -> float | None:
        return self._best["mean"] if self._best else None

    def offer_best(self, network: State, frames: int, mean: float) -> None:
        """Keep these weights as `best`, if no evaluation has had a higher mean."""
        if self._best is None or mean >= self._best["mean"]:
            network = copy.deepcopy(network)
            self._best = {"network": network, "frames": frames, "mean": mean}
            self._write_weights("best", network, frames)

    def save(self, frames: int, state: State, replay: SavableReplay, numbered: bool) -> None:
        """Write a checkpoint of `state`, with `latest` weights and, if `numbered`, lasting ones."""
        settings = self.record.settings
        entries = None
        if settings.checkpoint.replay:
            entries = chunks.still_needed(self._chunks, replay.oldest)
            entries += chunks.write_chunks(self.run, frames, replay.blocks(self._saved_rows))
        # Weights go first: a resume removes those that are ahead, but cannot add the missing.
        for name in ("latest", frames) if numbered else ("latest",):
            self._write_weights(name, policy_weights(state), frames)
        checkpoint = Checkpoint(
            path=checkpoint_path(self.run, frames),
            run_id=self.record.id,
            frames=frames,
            settings=settings,
            origin=self.record.provenance,
            exact=self.record.exact,
            state=state | {"tables": self.tables.state_dict(), "best": self._best},
            chunks=entries,
        )
        if (checkpoint.path / STATE_FILE).exists() and not self._pruner.is_own(checkpoint.path):
            self._set_aside(checkpoint.path)
        write_checkpoint(checkpoint)
        self._chunks, self._saved_rows = entries or [], replay.written.copy()
        self.record.checkpoint = frames
        self.set_status("running", frames)
        with self._unless_held():
            self._pruner.prune(checkpoint)

    def set_status(
        self, status: Literal["running", "stopped", "finished", "failed"], frames: int
    ) -> None:
        self.record.status, self.record.frames = status, frames
        with self._unless_held():
            write_record(self.run, self.record)

    @contextmanager
    def _unless_held(self) -> Iterator[None]:
        """For a file that a later save writes again, and that the checkpoint can do without."""
        try:
            yield
        except OSError as error:
            if not is_held_by_reader(error):
                raise
            name = Path(error.filename2 or error.filename).name
            self._warn(f"Another program holds {name} open, so it is out of date. Close it there.")

    def _write_weights(self, name: str | int, network: State, frames: int) -> None:
        path = weights_path(self.run, name)
        with self._unless_held():
            self._weights.write(
                Weights.of(path, network, frames, self.record.settings, self.record.code)
            )

"""The three CSV files, and the same metrics for TensorBoard.

A checkpoint carries the tables' text, and the event file is rebuilt from it whenever they are
opened, so after any kind of stop they all go back to the checkpoint together.
"""

import csv
import io
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import zstandard
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from ddqn_cli.config.parts import SEAMS
from ddqn_cli.files import write_atomically
from ddqn_cli.types import State

COLUMNS = {
    "episodes": ("frames", "score", "clipped_return", "length", "seconds", "capped"),
    "metrics": (
        "frames",
        "steps",
        "updates",
        "episodes",
        "seconds",
        "frames_per_second",
        "epsilon",
        "lr",
        "gamma",
        "n_step",
        "loss",
        "q_mean",
        "td_error",
        "grad_norm",
        "buffer_size",
        "score_mean",
    ),
    "evaluations": (
        "frames",
        "seconds",
        "episodes",
        "mean",
        "std",
        "min",
        "max",
        "mean_length",
        "value_estimate",
        "value_return",
        "value_cut_off",
        "capped",
    ),
}
FILES = tuple(f"{table}.csv" for table in COLUMNS)
RECENT_EPISODES = 20  # in the running mean score


_PREFIXES = "|".join(["info", "baseline", "vs", *(seam.section for seam in SEAMS)])
_ADDED_COLUMN = re.compile(
    rf"({_PREFIXES})\.|(capped|stuck|success|success_rate|wins|draws|losses)$".encode()
)
BOARD_FOLDER = "tensorboard"


def saved_tables(state: State | None) -> dict[str, bytes]:
    """Each table's text as a checkpoint has it; without one, the header alone."""
    if state is None:
        return {table: f"{','.join(columns)}\n".encode() for table, columns in COLUMNS.items()}
    return {table: zstandard.decompress(data.tobytes()) for table, data in state.items()}


def altered_tables(run: Path, state: State | None) -> list[Path]:
    """The files that do not begin as they did when `state` was saved."""
    texts = {run / f"{table}.csv": text for table, text in saved_tables(state).items()}
    return [
        path
        for path, text in texts.items()
        if not (path.is_file() and _grew_from(text, path.read_bytes()))
    ]


def _grew_from(before: bytes, now: bytes) -> bool:
    """Whether a table has only gained rows, and columns that a run may add."""
    old, new = before.split(b"\n")[:-1], now.split(b"\n")[:-1]
    added = now.partition(b"\n")[0].split(b",")[old[0].count(b",") + 1 :]
    if not all(map(_ADDED_COLUMN.match, added)):
        return False
    pairs = zip(old, new, strict=False)
    return len(old) <= len(new) and all((b + b",").startswith(a + b",") for a, b in pairs)


class Tables:
    """Opens the tables as they were when `state` was saved, or empty, and appends to them."""

    def __init__(self, run: Path, state: State | None) -> None:
        texts = saved_tables(state)
        self._run = run
        self._columns: dict[str, list[str]] = {}
        self._files: dict[str, BinaryIO] = {}
        self._board = _Board(run / BOARD_FOLDER)
        for table, text in texts.items():
            self._open(table, text)
            for row in csv.DictReader(io.StringIO(text.decode())):
                self._board.add(table, {name: float(cell) for name, cell in row.items() if cell})

    def _open(self, table: str, text: bytes) -> None:
        write_atomically(self._run / f"{table}.csv", text)
        self._files[table] = (self._run / f"{table}.csv").open("a+b")
        self._columns[table] = text.partition(b"\n")[0].decode().split(",")

    def _widen(self, table: str, names: list[str]) -> None:
        with self._files[table] as file:
            file.seek(0)
            header, *rows = file.read().splitlines()
        lines = [f"{header.decode()},{','.join(names)}".encode()]
        lines += [row + b"," * len(names) for row in rows]
        self._open(table, b"\n".join([*lines, b""]))

    def add(self, table: str, row: Mapping[str, float]) -> None:
        """Append a row. A metric that is absent, such as a loss before any update, stays empty."""
        if new := [name for name in row if name not in self._columns[table]]:
            self._widen(table, new)
        cells = (_cell(name, row[name]) if name in row else "" for name in self._columns[table])
        self._files[table].write(f"{','.join(cells)}\n".encode())
        self._files[table].flush()
        self._board.add(table, row)

    def state_dict(self) -> State:
        state = {}
        for table, file in self._files.items():
            file.seek(0)
            state[table] = np.frombuffer(zstandard.compress(file.read(), 1), np.uint8)
        return state

    def close(self) -> None:
        for file in self._files.values():
            with suppress(OSError):  # only a row that a full disk has already refused is pending
                file.close()
        self._board.close()


def _cell(name: str, value: float) -> str:
    return str(round(value, 3) if name in ("seconds", "frames_per_second") else value)


class _Board:
    """A fresh event file in place of any earlier ones."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for earlier in folder.glob("events.out.tfevents.*.ddqn"):
            with suppress(PermissionError):  # Windows, while TensorBoard reads it
                earlier.unlink()
        file = (folder / f"events.out.tfevents.{time.time_ns()}.ddqn").open("wb", buffering=0)
        self._writer = RecordWriter(file)
        self._opened = time.time()
        self._write(Event(wall_time=self._opened, file_version="brain.Event:2"))
        # Makes a TensorBoard that is already watching forget what it read from the earlier file.
        self._write(Event(wall_time=self._opened, session_log=SessionLog(status=SessionLog.START)))

    def add(self, table: str, row: Mapping[str, float]) -> None:
        # Times follow the run's own clock, so that TensorBoard's relative axis shows `seconds`.
        event = Event(wall_time=self._opened + row["seconds"], step=int(row["frames"]))
        for name, value in row.items():
            if name != "frames":
                event.summary.value.add(tag=f"{table}/{name}", simple_value=value)
        self._write(event)

    def _write(self, event: Event) -> None:
        self._writer.write(event.SerializeToString())

    def close(self) -> None:
        self._writer.close()

"""The replay on disk: compressed chunks, written once and shared by a run's checkpoints.

A checkpoint lists the chunks that it needs, each as its name, its checksum, and the number that
follows its last row in each lane.
"""

import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import zstandard

from ddqn_cli.errors import DamagedFileError, UsageError
from ddqn_cli.files import PARTIAL
from ddqn_cli.runs.archive import read_archive, write_archive
from ddqn_cli.types import Array, Block, State

FOLDER = "replay"
_CHUNK_BYTES = 2**22  # compressed; this bounds the memory that a save takes


def write_chunks(run: Path, frames: int, blocks: Iterable[Block]) -> list[State]:
    """Save `blocks` for the checkpoint at `frames`, and return the chunks' entries."""
    (run / FOLDER).mkdir(exist_ok=True)
    entries = []
    # A chunk of an earlier save at this frame count may be in use.
    names = (f"{frames}-{number}.safetensors" for number in itertools.count())
    free = (name for name in names if not (run / FOLDER / name).exists())
    for group, name in zip(_compressed_groups(blocks), free, strict=False):
        content = {str(index): block for index, block in enumerate(group)}
        digest = write_archive(run / FOLDER / name, "replay", content)
        ends = [[block["lane"], block["end"]] for block in group]
        entries.append({"name": name, "checksum": digest, "ends": ends})
    return entries


def _compressed_groups(blocks: Iterable[Block]) -> Iterator[list[State]]:
    group, size = [], 0
    for block in map(compress, blocks):
        group.append(block)
        size += len(block["data"])
        if size >= _CHUNK_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def compress(block: Block) -> State:
    plain = io.BytesIO()
    np.save(plain, block.frames, allow_pickle=False)
    np.save(plain, block.rows, allow_pickle=False)
    # The copy lets go of the compressor's worst-case allocation.
    data = np.frombuffer(zstandard.compress(plain.getbuffer(), 1), np.uint8).copy()
    end = block.start + len(block.rows)
    return {"lane": block.lane, "start": block.start, "end": end, "data": data}


def decompress(block: State) -> Block:
    plain = io.BytesIO(zstandard.decompress(block["data"].tobytes()))
    frames, rows = np.load(plain, allow_pickle=False), np.load(plain, allow_pickle=False)
    return Block(block["lane"], block["start"], frames, rows)


def still_needed(entries: Iterable[State], oldest: Array) -> list[State]:
    """The chunks with a row that the ring has not overwritten."""
    return [entry for entry in entries if any(end > oldest[lane] for lane, end in entry["ends"])]


def remove_chunks(run: Path, but: Collection[str]) -> None:
    """Also those that a kill left half written. A file that is no chunk stays."""
    for file in (run / FOLDER).glob(f"*{PARTIAL}"):
        file.unlink()
    for file in (run / FOLDER).glob("*"):
        if file.name not in but and re.fullmatch(r"\d+-\d+\.safetensors", file.name):
            with suppress(UsageError):
                read_archive(file, "replay")
                file.unlink()


def verify_chunks(run: Path, entries: Iterable[State]) -> None:
    for entry in entries:
        _read(run, entry)


def read_blocks(run: Path, entries: Iterable[State], by_lane: bool = False) -> Iterator[Block]:
    """Blocks in the order saved, or lane by lane, which holds them all in memory, compressed."""
    packed: Iterable[State] = (block for entry in entries for block in _read(run, entry).values())
    if by_lane:
        packed = sorted(packed, key=lambda block: (block["lane"], block["start"]))
    return map(decompress, packed)


def _read(run: Path, entry: State) -> State:
    path = run / FOLDER / Path(entry["name"]).name
    chunk = read_archive(path, "replay")
    if chunk.checksum != entry["checksum"]:
        raise DamagedFileError(path, "is not the replay chunk that the checkpoint was saved with")
    return chunk.content

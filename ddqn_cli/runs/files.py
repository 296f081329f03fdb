"""Writing that a kill or a power cut cannot leave half done: write, sync, then rename."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

PARTIAL = ".partial"


def write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def rename(source: Path, target: Path) -> None:
    """Rename, and see to it that the new name is on disk."""
    source.replace(target)
    if os.name == "posix":  # Windows cannot open a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def numbered(path: Path) -> Iterator[Path]:
    """path, path-2, path-3 and so on, for finding a name that is free."""
    yield path
    for number in itertools.count(2):
        yield path.with_name(f"{path.name}-{number}")

"""Writing files so that a kill or a power cut cannot leave one half done: write, sync, rename."""

import csv
import io
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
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
    sync_folder(target.parent)


def sync_folder(path: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def as_csv(columns: Iterable[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    text = io.StringIO()
    table = csv.DictWriter(text, list(columns), extrasaction="ignore", lineterminator="\n")
    table.writeheader()
    table.writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def numbered(path: Path) -> Iterator[Path]:
    """path, path-2, path-3 and so on, for finding a name that is free."""
    yield path
    for number in itertools.count(2):
        yield path.with_name(f"{path.name}-{number}")

"""Writing files so that a kill or a power cut cannot leave one half done: write, sync, rename."""

import csv
import hashlib
import io
import itertools
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ddqn_cli.errors import UsageError

PARTIAL = ".ddqn-partial"  # no user's file has this suffix
SEAL = f"ddqn-sha256:{'0' * 64}"  # in an output, `sealed` makes this the checksum of the whole
_SEAL = re.compile(rb"ddqn-sha256:[0-9a-f]{64}")
_PAUSES = (0.02, 0.08, 0.4, 1.5, 0)  # seconds, after each try
_DENIED_OR_IN_USE = (5, 32)


def write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            _sync(file.fileno())
        try:
            rename(partial, path)
        except OSError as error:
            if not is_held_by_reader(error):
                raise
            try:
                path.write_bytes(data)  # most readers allow that, and checksums would show a tear
            except OSError:
                raise error from None
    finally:
        partial.unlink(missing_ok=True)


def rename(source: Path, target: Path) -> None:
    """Rename, and see to it that the new name is on disk."""
    for pause in _PAUSES:
        try:
            source.replace(target)
            break
        except OSError as error:
            if not (pause and is_held_by_reader(error)):
                raise
            time.sleep(pause)
    sync_folder(target.parent)


def is_held_by_reader(error: OSError) -> bool:
    """Windows neither replaces nor deletes a file while another program has it open."""
    return getattr(error, "winerror", None) in _DENIED_OR_IN_USE


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # there, that leaves the data in the drive's cache
        import fcntl

        with suppress(OSError):  # a network drive may not offer it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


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


def check_writable(path: Path, key: str) -> None:
    """Refuse a folder that cannot be made or written, without touching anything."""
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))
    if not nearest.is_dir():
        raise UsageError(f"Cannot write to {path}: {nearest} is not a folder. Change {key}.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(f"Cannot write to {path}: {nearest} is read-only. Change {key}.")


def sealed(data: bytes) -> bytes:
    """`data` with its checksum in place of `SEAL`, so that the file itself shows any edit."""
    blank = _SEAL.sub(SEAL.encode(), data)
    return _SEAL.sub(f"ddqn-sha256:{hashlib.sha256(blank).hexdigest()}".encode(), blank)


def is_as_sealed(file: Path) -> bool:
    data = file.read_bytes()
    return bool(_SEAL.search(data)) and sealed(data) == data


def check_replaceable(file: Path, key: str) -> None:
    """Refuse a file that cannot be written, or that holds anything but an untouched output."""
    if file.is_dir():
        raise UsageError(f"{key}={file} is a folder. Name a file.")
    if file.exists() and not (file.is_file() and (not file.stat().st_size or is_as_sealed(file))):
        raise UsageError(
            f"{key}={file} is not a file to overwrite: it has been edited, or this release did "
            "not write it. Name a new one, or delete it."
        )
    check_writable(file.parent, key)


def write_output(file: Path, key: str, data: bytes) -> None:
    """Write a file that the user named with `key`. `data` must hold `SEAL` somewhere."""
    check_replaceable(file, key)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, sealed(data))


def check_table(file: Path, columns: Iterable[str], rows: Sequence[Mapping[str, object]]) -> None:
    """Refuse a CSV file that is not `rows` as they were written, perhaps without empty columns."""
    if file.exists():
        data = file.read_bytes()
        header = next(csv.reader(data.decode(errors="replace").splitlines()), [])
        written = [x for x in columns if x in header or any(r.get(x) is not None for r in rows)]
        if data != as_csv(written, rows):
            raise UsageError(
                f"This would overwrite {file}, which has been edited or is not ddqn's. Move it, "
                "or delete it."
            )

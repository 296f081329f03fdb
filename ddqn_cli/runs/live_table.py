"""Reading a run's table from another process, while the run adds rows or writes it anew."""

import csv
import math
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

Row = dict[str, float]  # by column


def numbers_in(lines: Iterable[str]) -> list[Row]:
    """The rows below the header that have a frame count, each with its finite numbers."""
    rows = []
    for cells in csv.DictReader(lines):
        row = {}
        for name, cell in cells.items():
            with suppress(ValueError, TypeError):
                if math.isfinite(number := float(cell)):
                    row[name] = number
        rows += [row] if "frames" in row else []
    return rows


class LiveTable:
    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0
        self._identity: tuple[int, bytes] | None = None

    def new_rows(self) -> list[Row]:
        """The whole rows since the last call, or all of them if the file has been replaced."""
        try:
            with self._path.open("rb") as file:
                header, status = file.readline(), os.fstat(file.fileno())
                if self._identity != (status.st_ino, header) or status.st_size < self._offset:
                    self._identity, self._offset = (status.st_ino, header), len(header)
                file.seek(self._offset)
                whole = b"".join(file.read().rpartition(b"\n")[:2])
        except OSError:  # the run has not begun, or a network file system falters
            return []
        self._offset += len(whole)
        return numbers_in((header + whole).decode("utf-8-sig", "replace").splitlines())

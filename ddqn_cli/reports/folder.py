"""A report's folder. It lists what was written there, so that nothing else is ever replaced."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from ddqn_cli.errors import UsageError
from ddqn_cli.files import write_atomically
from ddqn_cli.runs.archive import read_json, write_json
from ddqn_cli.runs.directory import make_folder

_LIST_FILE = ".ddqn-report.json"


def replace_report(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write `files`, by name, in place of an earlier report's that are still as it left them."""
    earlier = _unchanged_files(folder)
    if taken := [name for name in files if (folder / name).exists() and name not in earlier]:
        raise UsageError(
            f"A report would overwrite {folder / taken[0]}, which it did not write or which has "
            "been edited. Choose another output=, or move that file away."
        )
    make_folder(folder)
    # In this order, every file that is left after a kill is on the list.
    for name in earlier:
        (folder / name).unlink()
    write_json(folder / _LIST_FILE, {"files": {name: _hash(x) for name, x in files.items()}})
    for name, content in files.items():
        write_atomically(folder / name, content)


def _unchanged_files(folder: Path) -> list[str]:
    if not (folder / _LIST_FILE).exists():
        return []
    listed = read_json(folder / _LIST_FILE, "list of a report's files")["files"]
    return [
        file.name
        for file in folder.iterdir()
        if file.name in listed and file.is_file() and _hash(file.read_bytes()) == listed[file.name]
    ]


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

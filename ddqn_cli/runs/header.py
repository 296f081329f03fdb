"""The JSON in a saved file, read within limits: the file may be anyone's. PyTorch is not needed."""

import json
from pathlib import Path

import safetensors

from ddqn_cli.errors import DamagedFileError
from ddqn_cli.types import State

ENTRY = "ddqn"  # a single one in the metadata, since several would be written in any order
DEEPEST = 100  # levels of lists and objects
LARGEST_OF_WEIGHTS = 2_000_000  # bytes; other kinds hold users' state, up to safetensors' 100 MB


def read_header(path: Path, kind: str) -> State:
    if not path.is_file():
        raise DamagedFileError(path, "is missing")
    if not (size := path.stat().st_size):
        raise DamagedFileError(path, "is empty")
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
    if kind == "weights" and LARGEST_OF_WEIGHTS < length < size:
        raise DamagedFileError(
            path, f"has a header of over {LARGEST_OF_WEIGHTS:,} bytes, the limit for weights"
        )
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return parse_json(path, (file.metadata() or {})[ENTRY])
    except (safetensors.SafetensorError, LookupError, ValueError):
        raise DamagedFileError(path, f"is damaged, or is not a ddqn {kind} file") from None


def parse_json(path: Path, text: str | bytes) -> State:
    """Raises `ValueError` unless it is a JSON object."""
    too_deep = DamagedFileError(path, f"nests its values more than {DEEPEST} deep, the limit")
    try:
        content = json.loads(text)
    except RecursionError:
        raise too_deep from None
    if not isinstance(content, dict):
        raise ValueError("expected an object")
    if is_too_deep(content):
        raise too_deep
    return content


def is_too_deep(content: State) -> bool:
    level: list[State | list[object]] = [content]
    for _ in range(DEEPEST):
        children = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in children for item in items if isinstance(item, dict | list)]
    return bool(level)

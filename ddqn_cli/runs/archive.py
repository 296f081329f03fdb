"""The one container for weights, checkpoints and replay chunks. See docs/formats.md.

It is a safetensors file, so reading one runs no code. Arrays are stored under their dotted keys,
and everything else as JSON in the header, with the kind, the format version and a checksum.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
import torch

from ddqn_cli.errors import DamagedFileError, UsageError
from ddqn_cli.files import write_atomically
from ddqn_cli.runs.header import (
    DEEPEST,
    ENTRY,
    LARGEST_OF_WEIGHTS,
    is_too_deep,
    parse_json,
    read_header,
)
from ddqn_cli.runs.migrations import FORMAT_VERSION, migrated
from ddqn_cli.types import Array, State


class Archive(NamedTuple):
    content: State
    checksum: str


def write_archive(path: Path, kind: str, content: State) -> str:
    """Save `content` atomically, and return its checksum."""
    arrays: dict[str, Array] = {}
    header = {"format_version": FORMAT_VERSION, "kind": kind, "content": _packed(content, arrays)}
    header["checksum"] = digest = checksum(header, arrays)
    write_atomically(path, safetensors.numpy.save(arrays, {ENTRY: json.dumps(header)}))
    return digest


def read_archive(path: Path, kind: str) -> Archive:
    header = read_header(path, kind)
    try:
        version = check_version(path, header)
        arrays = safetensors.numpy.load_file(path)
        if (digest := header.pop("checksum")) != checksum(header, arrays):
            raise DamagedFileError(path, "is damaged: its checksum does not match")
        if header["kind"] != kind:
            hint = ". Only Agent.load opens it" if header["kind"] == "agent" else ""
            raise DamagedFileError(path, f"is of the kind {header['kind']}, not {kind}{hint}")
        return Archive(migrated(kind, version, _unpack(header["content"], arrays)), digest)
    except (safetensors.SafetensorError, LookupError, ValueError, TypeError, AttributeError):
        raise DamagedFileError(path, f"is damaged, or is not a ddqn {kind} file") from None


def write_json(path: Path, content: State) -> None:
    """For what people also read: plain JSON, with the same version and checksum."""
    content = {"format_version": FORMAT_VERSION, **content}
    text = json.dumps(content | {"checksum": checksum(content, {})}, indent=2)
    write_atomically(path, f"{text}\n".encode())


def read_json(path: Path, kind: str) -> State:
    try:
        content = parse_json(path, path.read_bytes())
        version = check_version(path, content)
        digest = content.pop("checksum")
    except (LookupError, ValueError, TypeError):
        raise DamagedFileError(path, f"is damaged, or is not the {kind} of a ddqn run") from None
    if digest != checksum(content, {}):
        raise DamagedFileError(path, "is damaged or was edited: its checksum does not match")
    del content["format_version"]
    return migrated(kind, version, content)


@contextmanager
def usable(path: Path) -> Iterator[None]:
    """For making sense of a file's content, which may have a true checksum and yet be wrong."""
    try:
        yield
    except (UsageError, LookupError, TypeError) as error:
        reason = str(error).rstrip(".")
        raise DamagedFileError(path, f"holds settings that cannot be used: {reason}") from None


def check_version(path: Path, header: Mapping[str, Any]) -> int:
    """Refuse a newer format. That is no damage: nothing may be set aside because of it."""
    if (version := header["format_version"]) > FORMAT_VERSION:
        raise UsageError(
            f"{path} has format version {version}, and this ddqn reads up to version "
            f"{FORMAT_VERSION}. Upgrade ddqn to open it."
        )
    return version


def checksum(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {list(array.shape)}".encode())
        digest.update(array.data)
    return digest.hexdigest()


def _pack(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """`value` as JSON, with each array moved to `arrays` and a reference left in its place."""
    if isinstance(value, torch.Tensor):
        arrays[name] = value.detach().cpu().contiguous().numpy()
        return {"$tensor": name}
    if isinstance(value, np.ndarray):
        arrays[name] = np.asarray(value, order="C")
        return {"$array": name}
    prefix = f"{name}." if name else ""
    if isinstance(value, Mapping):
        if all(isinstance(key, str) for key in value):
            return {key: _pack(item, prefix + key, arrays) for key, item in value.items()}
        return {"$items": _pack([list(pair) for pair in value.items()], name, arrays)}
    if isinstance(value, list | tuple):
        items = [_pack(item, f"{prefix}{index}", arrays) for index, item in enumerate(value)]
        return {"$tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    raise UsageError(
        f"Cannot save {name}, a {type(value).__name__}. A state_dict may hold numbers, text, "
        "arrays and tensors, in lists, tuples and dicts."
    )


def _packed(content: State, arrays: dict[str, Array]) -> State:
    packed = _pack(content, "", arrays)
    if is_too_deep({"content": packed}):
        raise UsageError(f"Cannot save a state that is nested more than {DEEPEST} deep.")
    return packed


def check_savable(content: State, network: State) -> None:
    """Refuse users' state that a checkpoint, or a file of weights, could not give back."""
    _packed(content, {})
    if len(json.dumps(_packed(network, {}))) > LARGEST_OF_WEIGHTS // 4:  # the rest needs room too
        raise UsageError("The network's extra state is too large to save. Keep it in tensors.")


def _unpack(value: Any, arrays: Mapping[str, Array]) -> Any:
    match value:
        case {"$tensor": name}:
            return torch.from_numpy(arrays[name])
        case {"$array": name}:
            return arrays[name]
        case {"$items": pairs}:
            return dict(_unpack(pairs, arrays))
        case {"$tuple": items}:
            return tuple(_unpack(items, arrays))
        case list():
            return [_unpack(item, arrays) for item in value]
        case dict():
            return {key: _unpack(item, arrays) for key, item in value.items()}
    return value

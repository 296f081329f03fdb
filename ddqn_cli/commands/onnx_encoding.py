"""What `envs.spaces` and `envs.actions` do, as operations on tensors that an ONNX graph can hold.

Shapes: B batch, A actions. Each function of a graph takes its inputs by the paths of their entries.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs import pictures
from ddqn_cli.envs.actions import Actions
from ddqn_cli.envs.spaces import Path, Space, kind_of_entry, spatial_among
from ddqn_cli.types import Array, TaskSpec

Encoder = Callable[[Mapping[Path, Tensor]], Tensor]
_LUMA = (0.299, 0.587, 0.114)


def frame_encoders(entries: dict[Path, Space], env: EnvSettings, task: TaskSpec) -> list[Encoder]:
    """One for a frame [B, ...], or one for its picture and one for the numbers beside that."""
    spatial = {} if env.view == "vector" else spatial_among(entries, env.view)
    encoders = []
    if spatial:
        encoders.append(_grid(spatial) if env.view == "grid" else _pictures(spatial, env))
    if others := {path: entry for path, entry in entries.items() if path not in spatial}:
        is_wide = (task.parts or [task])[-1].dtype == "float64"
        encoders.append(_vector(others, env, torch.float64 if is_wide else torch.float32))
    return encoders


def _vector(entries: dict[Path, Space], env: EnvSettings, dtype: torch.dtype) -> Encoder:
    pieces = [_flattened(*item, env, alone=len(entries) == 1) for item in entries.items()]
    return lambda inputs: torch.cat([piece(inputs).to(dtype) for piece in pieces], dim=1)


def _flattened(path: Path, space: Space, env: EnvSettings, alone: bool) -> Encoder:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return _one_hot(path, space)
    kind = kind_of_entry(space, any_range=False)
    if alone or kind == "vector" or len(space.shape or ()) > 3:
        return lambda inputs: _rows(inputs[path])
    if kind == "grid":
        grid = _grid({path: space})
        return lambda inputs: _rows(grid(inputs))
    picture = _pictures({path: space}, env.model_copy(update={"view": kind}))
    return lambda inputs: _rows(picture(inputs)) / 255


def _one_hot(path: Path, space: Any) -> Encoder:
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(np.int64)
    counts, start = torch.tensor(sizes), torch.tensor(np.ravel(space.start), dtype=torch.int64)
    owners = torch.arange(len(sizes)).repeat_interleave(counts)
    options = torch.cat([torch.arange(size) for size in sizes.tolist()])

    def encode(inputs: Mapping[Path, Tensor]) -> Tensor:
        index = _rows(inputs[path]).long() - start
        index = checked(index, (index >= 0) & (index < counts), int(sizes.max()))
        return index.index_select(1, owners) == options

    return encode


def checked(index: Tensor, is_valid: Tensor, count: int) -> Tensor:
    """`index`, which is below `count`. A graph can only refuse an input by a look-up that fails."""
    return torch.arange(count)[torch.where(is_valid, index, count)]


def _grid(entries: dict[Path, Space]) -> Encoder:
    ((path, space),) = entries.items()
    return lambda inputs: _planes_last(_as_frames(inputs[path], space))


def _pictures(entries: dict[Path, Any], env: EnvSettings) -> Encoder:
    are_bytes = all(x.dtype == np.uint8 and x.high.max() == 255 for x in entries.values())
    each = [_resized(path, space, env) for path, space in entries.items()]

    def encode(inputs: Mapping[Path, Tensor]) -> Tensor:
        planes = torch.cat([resized(inputs) for resized in each], dim=-1)
        return torch.ceil(planes - 0.01) if env.scale_free and are_bytes else planes

    return encode


def _resized(path: Path, space: Any, env: EnvSettings) -> Encoder:
    """Without `env.scale_free`, the declared range becomes bytes, and each step rounds to them."""
    _, height, width, planes = pictures.layout_of(space) or ()
    rows, columns = _resizing(height, width, env.screen_shape)
    low, high, luma = float(space.low.min()), float(space.high.max()), torch.tensor(_LUMA)

    def rounded(pixels: Tensor) -> Tensor:
        return pixels if env.scale_free else torch.floor(pixels + 0.5)

    def encode(inputs: Mapping[Path, Tensor]) -> Tensor:
        frames = _as_frames(inputs[path], space)
        if not env.scale_free:
            frames = torch.round((frames - low) * (255 / (high - low))).clamp(0, 255)
        if env.view == "screen" and planes == 3:
            frames = rounded((frames * luma[:, None, None]).sum(dim=2, keepdim=True))
        return _planes_last(rounded(rows @ frames @ columns))

    return encode


def _resizing(height: int, width: int, shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Resizing is `rows @ plane @ columns`. What it makes of each bright line gives the two."""

    def resized(line: Array) -> Array:
        return pictures.resized(np.broadcast_to(line, (height, width)), shape, False, np.float32)

    rows = np.array([resized(line[:, None])[:, 0, 0] for line in np.eye(height, dtype=np.float32)])
    columns = np.array([resized(line)[0, :, 0] for line in np.eye(width, dtype=np.float32)])
    return torch.tensor(rows.T), torch.tensor(columns)


def _as_frames(images: Tensor, space: Space) -> Tensor:
    """Floats [B, frames, planes, height, width]."""
    example = pictures.as_frames(np.empty(space.shape or (), bool))
    frames, height, width, planes = example.shape
    if example.flags.c_contiguous:  # it was not transposed, so the planes came last
        return images.float().reshape(-1, frames, height, width, planes).movedim(-1, 2)
    return images.float().reshape(-1, frames, planes, height, width)


def _planes_last(frames: Tensor) -> Tensor:
    return frames.flatten(1, 2).movedim(1, -1)


def _rows(values: Tensor) -> Tensor:
    return values.unsqueeze(-1).flatten(1)


def mask_encoder(mask: Space, actions: Actions) -> Callable[[list[Tensor]], Tensor]:
    """The legal actions [B, A], from the entries of a mask, which may flag each choice apart."""
    count = spaces.flatdim(mask)
    needs = torch.arange(count)[:, None]  # for each action, the flags that must all be set
    if len(actions.options) > 1:
        each_off = ~np.eye(count, dtype=bool)
        forbids = np.array([~actions.legal(spaces.unflatten(mask, flags)) for flags in each_off])
        rows = [torch.from_numpy(np.flatnonzero(action)) for action in forbids.T]
        needs = pad_sequence(rows, batch_first=True, padding_value=count)  # a flag that is set

    def encode(entries: list[Tensor]) -> Tensor:
        flags = torch.cat([_rows(entry.float()) for entry in entries], dim=1)
        flags = functional.pad(flags, (0, 1), value=1)
        legal = checked(flags.long(), (flags == 0) | (flags == 1), 2)[:, needs].amin(dim=2) == 1
        by_choice = legal.split(list(actions.choices or [len(needs)]), dim=1)
        return torch.cat([x | ~x.any(dim=1, keepdim=True) for x in by_choice], dim=1)

    return encode


def action_decoders(actions: Actions) -> dict[Path, Callable[[Tensor], Tensor]]:
    """For each entry of the task's action, what makes it from a batch of the network's actions.

    There are none if a `OneOf` mixes shapes, or is one of several choices that are made apart.
    """
    if actions.choices:
        return _by_choice(actions)
    each = [entries_of(actions[number]) for number in range(len(actions.names))]
    if len({tuple((path, x.shape) for path, x in entries.items()) for entries in each}) > 1:
        return {}
    return {path: _looked_up(np.array([entries[path] for entries in each])) for path in each[0]}


def _looked_up(table: Array) -> Callable[[Tensor], Tensor]:
    is_text = table.dtype.kind == "U"  # a log's words, which are sorted, by their numbers
    values = torch.from_numpy(np.unique(table, return_inverse=True)[1] if is_text else table)
    return lambda action: values.index_select(0, action)


def _by_choice(actions: Actions) -> dict[Path, Callable[[Tensor], Tensor]]:
    options = [option for each in actions.options for option in each]
    if not all(map(np.isscalar, options)):
        return {}

    def decoder(like: Array, start: int) -> Callable[[Tensor], Tensor]:
        values = torch.from_numpy(np.array(options).astype(like.dtype))
        return lambda action: values[action[:, start : start + like.size]].reshape(-1, *like.shape)

    entries = entries_of(actions[actions.first(None)])
    starts = np.cumsum([0, *(entry.size for entry in entries.values())]).tolist()
    return {
        path: decoder(x, start) for (path, x), start in zip(entries.items(), starts, strict=False)
    }


def entries_of(value: Any, path: Path = ()) -> dict[Path, Array]:
    """The arrays in nested dicts and tuples."""
    if not isinstance(value, Mapping | tuple):
        return {path: np.asarray(value)}
    items = value.items() if isinstance(value, Mapping) else enumerate(value)
    return {at: x for key, item in items for at, x in entries_of(item, (*path, key)).items()}

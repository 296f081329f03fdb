"""Gymnasium's spaces as an agent sees them: observations as frames, and actions as numbers."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import cv2
import numpy as np
from gymnasium import spaces

from ddqn_cli.errors import UsageError
from ddqn_cli.records import Array, State, Task

Space = spaces.Space[Any]
Composite: TypeAlias = "spaces.Dict | spaces.Tuple[Any]"
_NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_LARGEST_GRID = 32  # a side beyond this is a picture's
_SMALLEST_PICTURE = 16  # a side below this is a grid's, even if its cells are bytes
_MOST_ACTIONS = 4096


class View(NamedTuple):
    """How an observation becomes a frame. A picture of one plane is a `screen`."""

    kind: Literal["vector", "grid", "screen", "planes"]
    shape: tuple[int, ...]
    dtype: str
    frame: Callable[[Any], Array]  # always a new array: a task may reuse its own
    left_out: tuple[str, ...] = ()  # entries that are not numbers, such as a mission's text


def view_of(space: Space, screen_size: int) -> View:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return _joined(space, screen_size)
    if not isinstance(space, _NUMERIC):
        raise UsageError(f"An observation of {space} is not a fixed number of numbers.")
    dtype, shape = np.dtype(space.dtype), space.shape or ()
    if isinstance(space, spaces.Box | spaces.MultiBinary) and len(shape) in (2, 3):
        arrange = _channels_last(shape)
        shape = arrange(np.empty(shape, bool)).shape
        side = min(shape[:2])
        full_bytes = isinstance(space, spaces.Box) and dtype == np.uint8 and space.high.max() == 255
        if side >= _SMALLEST_PICTURE and (full_bytes or _is_large_picture(space, shape)):
            return _picture(space, arrange, shape[2], screen_size)
        if side >= 3 and (len(space.shape) == 3 or dtype.kind != "f"):
            small = dtype in (bool, np.uint8) or isinstance(space, spaces.MultiBinary)
            kept = "uint8" if small else "float32"
            return View("grid", shape, kept, lambda obs: np.array(arrange(obs), kept, order="C"))
    size = spaces.flatdim(space)  # a discrete value becomes one-hot
    return View("vector", (size,), "float32", lambda obs: _floats(spaces.flatten(space, obs)))


def _floats(values: Any) -> Array:
    return np.array(values, np.float32)


def _channels_last(shape: tuple[int, ...]) -> Callable[[Any], Array]:
    if len(shape) == 2:
        return lambda obs: np.asarray(obs)[..., None]
    first, second, third = shape
    if first != second == third or first <= 4 < min(second, third):
        return lambda obs: np.asarray(obs).transpose(1, 2, 0)
    return np.asarray


def _is_large_picture(space: Any, shape: tuple[int, ...]) -> bool:
    if not isinstance(space, spaces.Box) or max(shape[:2]) <= _LARGEST_GRID or shape[2] > 4:
        return False
    return space.is_bounded() and space.high.max() > space.low.min()


def _picture(space: Any, arrange: Callable[[Any], Array], planes: int, size: int) -> View:
    """Bytes, resized. Three planes are RGB, and turn grey."""
    low, span = float(space.low.min()), float(space.high.max()) - float(space.low.min())
    shape = (size, size) if planes in (1, 3) else (size, size, planes)

    def frame(obs: Any) -> Array:
        pixels = arrange(obs)
        if (low, span) != (0, 255):
            pixels = np.clip(np.rint((pixels - low) * (255 / span)), 0, 255)
        pixels = np.ascontiguousarray(pixels, np.uint8)
        if planes == 3:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        if len(shape) == 2:
            return cv2.resize(pixels, (size, size), interpolation=cv2.INTER_AREA)
        apart = cv2.split(pixels)
        return np.dstack([cv2.resize(x, (size, size), interpolation=cv2.INTER_AREA) for x in apart])

    return View("screen" if len(shape) == 2 else "planes", shape, "uint8", frame)


def _joined(space: Composite, screen_size: int) -> View:
    """The entries of a Dict or a Tuple end to end, or its only entry as it is."""
    views = {key: view_of(entry, screen_size) for key, entry in numeric_entries(space).items()}
    if not views:
        raise UsageError(f"An observation of {space} has no entry of numbers.")
    left_out = [str(key) for key in _entries(space) if key not in views]
    left_out += [f"{key}.{name}" for key, view in views.items() for name in view.left_out]
    if len(views) == 1:
        ((key, only),) = views.items()
        return only._replace(frame=lambda obs: only.frame(obs[key]), left_out=tuple(left_out))
    scales = {key: 255 if view.kind in ("screen", "planes") else 1 for key, view in views.items()}

    def frame(obs: Any) -> Array:
        parts = [view.frame(obs[key]).ravel() / scales[key] for key, view in views.items()]
        return np.concatenate(parts, dtype=np.float32)

    size = sum(math.prod(view.shape) for view in views.values())
    return View("vector", (size,), "float32", frame, tuple(left_out))


def _entries(space: Composite) -> dict[Any, Space]:
    return dict(space.spaces) if isinstance(space, spaces.Dict) else dict(enumerate(space.spaces))


def numeric_entries(space: Composite) -> dict[Any, Space]:
    usable = (*_NUMERIC, spaces.Dict, spaces.Tuple)
    return {key: entry for key, entry in _entries(space).items() if isinstance(entry, usable)}


def actions_of(space: Space) -> list[Any]:
    """Every action, as the task takes it. Several choices at once give every combination."""
    if isinstance(space, spaces.Discrete):
        return list(range(space.start, space.start + space.n))
    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2), np.int8)
    if not isinstance(space, spaces.MultiDiscrete):
        kind = "continuous actions" if isinstance(space, spaces.Box) else "the actions"
        raise UsageError(
            f"The task has {kind} {space}, and a DQN chooses among a fixed list. Use a task with "
            "Discrete actions, or wrap this one in gymnasium.wrappers.DiscretizeAction."
        )
    if (count := math.prod(space.nvec.ravel().tolist())) > _MOST_ACTIONS:
        raise UsageError(f"{space} combines to {count:,} actions; the limit is {_MOST_ACTIONS:,}.")
    choices = np.ndindex(*space.nvec.ravel())
    return [(np.reshape(each, space.shape) + space.start).astype(space.dtype) for each in choices]


def task_of(view: View, frame_stack: int, actions: list[Any]) -> Task:
    return Task(view.shape, frame_stack, tuple(map(str, actions)), view.dtype, view.left_out)


def pack_space(space: Space) -> State:
    """A space as plain values, so that a file can hold it without a pickle."""
    match space:
        case spaces.Box():
            return {"Box": {"low": space.low, "high": space.high}}
        case spaces.Discrete():
            return {"Discrete": {"n": int(space.n), "start": int(space.start)}}
        case spaces.MultiDiscrete():
            return {"MultiDiscrete": {"nvec": space.nvec, "start": space.start}}
        case spaces.MultiBinary():
            return {"MultiBinary": {"n": list(space.shape)}}
        case spaces.Tuple():
            return {"Tuple": [pack_space(each) for each in space.spaces]}
        case spaces.Dict():
            return {"Dict": [[key, pack_space(each)] for key, each in space.spaces.items()]}
    return {"Text": {"max_length": 1}}  # stands for whatever a view leaves out


def unpack_space(packed: State) -> Space:
    match packed:
        case {"Box": bounds}:
            return spaces.Box(**bounds, dtype=bounds["low"].dtype)
        case {"Tuple": entries}:
            return spaces.Tuple([unpack_space(each) for each in entries])
        case {"Dict": entries}:
            return spaces.Dict([(key, unpack_space(each)) for key, each in entries])
    ((name, arguments),) = packed.items()
    kinds = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Text)
    return {kind.__name__: kind for kind in kinds}[name](**arguments)

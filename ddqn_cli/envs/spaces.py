"""Gymnasium's spaces as an agent sees them: observations as frames, and actions as numbers."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from gymnasium import spaces

from ddqn_cli.config.settings import ViewKind
from ddqn_cli.errors import UsageError
from ddqn_cli.types import Array, TaskSpec

Space = spaces.Space[Any]
Composite: TypeAlias = "spaces.Dict | spaces.Tuple[Any]"
_NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_LARGEST_GRID = 32  # a side beyond this is a picture's
_SMALLEST_PICTURE = 16  # a side below this is a grid's, even if its cells are bytes
_MOST_ACTIONS = 4096


class View(NamedTuple):
    """How an observation becomes a frame."""

    shape: tuple[int, ...]
    dtype: str
    frame: Callable[[Any], Array]  # always a new array: a task may reuse its own
    left_out: tuple[str, ...] = ()  # entries that are not numbers, such as a mission's text


def kind_of(space: Space) -> ViewKind:
    """The likeliest meaning of an observation. A picture that turns grey is a `screen`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        entries = list(numeric_entries(space).values())
        return kind_of(entries[0]) if len(entries) == 1 else "vector"
    if not (shape := _as_planes(space)):
        return "vector"
    (shorter, longer), planes = sorted(shape[:2]), shape[2]
    if isinstance(space, spaces.Box) and shorter >= _SMALLEST_PICTURE:
        low, high = space.low.min(), space.high.max()
        large = longer > _LARGEST_GRID and planes <= 4 and -1 <= low < high <= 255
        if large or (space.dtype == np.uint8 and high == 255):
            return "screen" if planes in (1, 3) else "planes"
    is_table = len(space.shape or ()) == 2 and np.dtype(space.dtype).kind == "f"
    return "grid" if shorter >= 3 and not is_table else "vector"


def view_of(space: Space, screen_size: int, kind: ViewKind) -> View:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return _joined(space, screen_size, kind)
    if not isinstance(space, _NUMERIC):
        raise UsageError(f"An observation of {space} is not a fixed number of numbers.")
    if kind == "vector":
        size = spaces.flatdim(space)  # a discrete value becomes one-hot
        return View((size,), "float32", lambda obs: _floats(spaces.flatten(space, obs)))
    if shape := _as_planes(space):
        arrange = _channels_last(space.shape or ())
        if kind == "grid":
            small = space.dtype in (bool, np.uint8) or isinstance(space, spaces.MultiBinary)
            kept = "uint8" if small else "float32"
            return View(shape, kept, lambda obs: np.array(arrange(obs), kept, order="C"))
        bounded = isinstance(space, spaces.Box) and space.is_bounded()
        if bounded and (kind == "planes" or shape[2] in (1, 3)):
            side = (screen_size, screen_size)
            return _picture(space, arrange, side if kind == "screen" else (*side, shape[2]))
    raise _misfit(space, kind)


def _misfit(space: Space, kind: ViewKind) -> UsageError:
    return UsageError(f"env.view={kind} does not fit {space}. Try env.view={kind_of(space)}.")


def _as_planes(space: Space) -> tuple[int, ...] | None:
    """The height, width and planes of an array that has them."""
    if isinstance(space, spaces.Box | spaces.MultiBinary) and len(space.shape) in (2, 3):
        return _channels_last(space.shape)(np.empty(space.shape, bool)).shape
    return None


def _floats(values: Any) -> Array:
    return np.array(values, np.float32)


def _channels_last(shape: tuple[int, ...]) -> Callable[[Any], Array]:
    if len(shape) == 2:
        return lambda obs: np.asarray(obs)[..., None]
    first, second, third = shape
    if first != second == third or first <= 4 < min(second, third):
        return lambda obs: np.asarray(obs).transpose(1, 2, 0)
    return np.asarray


def _picture(space: Any, arrange: Callable[[Any], Array], shape: tuple[int, ...]) -> View:
    """Bytes, resized to `shape`. If that has no planes, RGB turns grey."""
    low, span = float(space.low.min()), float(space.high.max()) - float(space.low.min())
    size = shape[0]

    def frame(obs: Any) -> Array:
        pixels = arrange(obs)
        if (low, span) != (0, 255):
            pixels = np.clip(np.rint((pixels - low) * (255 / span)), 0, 255)
        pixels = np.ascontiguousarray(pixels, np.uint8)
        if len(shape) == 2 and pixels.shape[2] == 3:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        if len(shape) == 2:
            return cv2.resize(pixels, (size, size), interpolation=cv2.INTER_AREA)
        apart = cv2.split(pixels)
        return np.dstack([cv2.resize(x, (size, size), interpolation=cv2.INTER_AREA) for x in apart])

    return View(shape, "uint8", frame)


def as_picture(image: Array) -> Array:
    """RGB bytes from an image of any range. Planes that are not colours get a colour each."""
    if image.dtype == np.uint8 and image.shape[2:] == (3,):
        return np.ascontiguousarray(image)
    planes = np.atleast_3d(image).astype(np.float32)
    planes -= min(planes.min(), 0)
    if (count := planes.shape[2]) != 3:
        hues = np.arange(count)[:, None] / count + np.arange(3) / 3
        planes = planes @ (0.6 + 0.4 * np.cos(2 * np.pi * hues) if count > 1 else np.ones((1, 3)))
    return np.rint(planes * 255 / max(planes.max(), 1)).astype(np.uint8)


def _joined(space: Composite, screen_size: int, kind: ViewKind) -> View:
    """The entries of a Dict or a Tuple end to end, or its only entry as it is."""
    entries = numeric_entries(space)
    if len(entries) > 1 and kind != "vector":
        raise _misfit(space, kind)
    kinds = {key: kind_of(entry) if len(entries) > 1 else kind for key, entry in entries.items()}
    views = {key: view_of(entry, screen_size, kinds[key]) for key, entry in entries.items()}
    if not views:
        raise UsageError(f"An observation of {space} has no entry of numbers.")
    left_out = [str(key) for key in _entries(space) if key not in views]
    left_out += [f"{key}.{name}" for key, view in views.items() for name in view.left_out]
    if len(views) == 1:
        ((key, only),) = views.items()
        return only._replace(frame=lambda obs: only.frame(obs[key]), left_out=tuple(left_out))
    scales = {key: 255 if kinds[key] in ("screen", "planes") else 1 for key in views}

    def frame(obs: Any) -> Array:
        parts = [view.frame(obs[key]).ravel() / scales[key] for key, view in views.items()]
        return np.concatenate(parts, dtype=np.float32)

    size = sum(math.prod(view.shape) for view in views.values())
    return View((size,), "float32", frame, tuple(left_out))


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


def task_of(view: View, frame_stack: int, actions: list[Any]) -> TaskSpec:
    return TaskSpec(view.shape, frame_stack, tuple(map(str, actions)), view.dtype, view.left_out)

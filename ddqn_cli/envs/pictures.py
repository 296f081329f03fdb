"""Arrays with a height and a width: telling a picture from a grid, and resizing one."""

from typing import Any

import cv2
import numpy as np
from gymnasium import spaces

from ddqn_cli.errors import TaskError
from ddqn_cli.types import Array

_LARGEST_GRID = 32  # a side beyond this is a picture's
_SMALLEST_PICTURE = 16  # a side below this is a grid's, even if its cells are bytes


def as_frames(image: Any) -> Array:
    """[frames, height, width, planes], whichever of those axes it has, in whatever order."""
    array = np.asarray(image)
    if array.ndim < 4:
        array = (array[..., None] if array.ndim == 2 else array)[None]
        if np.ndim(image) == 2:
            return array
    _, first, second, third = array.shape
    planes_first = first != second == third or first <= 4 < min(second, third)
    return array.transpose(0, 2, 3, 1) if planes_first else array


def as_planes(image: Any) -> Array:
    """[height, width, planes]. The planes of several frames follow each other."""
    frames = as_frames(image)
    return frames[0] if len(frames) == 1 else np.concatenate(list(frames), axis=2)


def layout_of(space: spaces.Space[Any]) -> tuple[int, ...] | None:
    """The frames, height, width and planes of an array that has them."""
    if isinstance(space, spaces.Box | spaces.MultiBinary) and len(space.shape) in (2, 3, 4):
        return as_frames(np.empty(space.shape, bool)).shape
    return None


def is_picture(space: spaces.Space[Any], any_range: bool = True) -> bool:
    layout = layout_of(space)
    if not (layout and isinstance(space, spaces.Box)) or min(layout[1:3]) < _SMALLEST_PICTURE:
        return False
    low, high = float(space.low.min()), float(space.high.max())
    if space.dtype == np.uint8 and high == 255:
        return True
    # On two axes, fractions of any size are more likely a table, which resizing would ruin.
    is_deep = len(space.shape) > 2 or space.dtype == np.uint16
    plausible = -1 <= low < high <= 255 or (any_range and is_deep)
    return max(layout[1:3]) > _LARGEST_GRID and layout[3] <= 4 and plausible


def resized(image: Any, shape: tuple[int, int], grey: bool, dtype: Any) -> Array:
    """[height, width, planes], computed in `dtype`. If `grey`, each RGB frame becomes one plane."""
    planes: list[Any] = []
    for frame in as_frames(image):
        pixels = np.ascontiguousarray(frame, dtype)
        is_rgb = grey and pixels.shape[2] == 3
        planes += [cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)] if is_rgb else cv2.split(pixels)
    return np.dstack([cv2.resize(x, shape[::-1], interpolation=cv2.INTER_AREA) for x in planes])


def stretched(image: Any, space: Any) -> Array:
    """The range that the space declares, as 0 to 255."""
    low, span = float(space.low.min()), float(space.high.max()) - float(space.low.min())
    if (low, span) == (0, 255):
        return np.asarray(image)
    return np.clip(np.rint((np.asarray(image) - low) * (255 / span)), 0, 255)


def check_whole(image: Any) -> None:
    """For an image whose space says that it is bytes."""
    pixels = np.asarray(image)
    if pixels.dtype.kind == "f" and pixels.max() <= 1 and (pixels % 1).any():
        raise TaskError(
            "The task's observation_space says uint8, but it gave fractions from 0 to 1, which "
            "bytes cannot hold. Declare the space as float32."
        )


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

"""Gymnasium's observation spaces as an agent sees them: each observation becomes one frame."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import spaces

from ddqn_cli.config.settings import EnvSettings, ViewKind
from ddqn_cli.envs import pictures
from ddqn_cli.envs.actions import Actions
from ddqn_cli.envs.category import Category
from ddqn_cli.errors import TaskError, UsageError
from ddqn_cli.types import Array, TaskSpec

Space = spaces.Space[Any]
Composite: TypeAlias = "spaces.Dict | spaces.Tuple[Any]"
Path = tuple[Any, ...]  # the keys that lead to an entry of nested Dicts and Tuples
_NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_WIDE = (np.float64, np.int32, np.int64, np.uint32, np.uint64)  # float32 would round these


class View(NamedTuple):
    """How an observation becomes a frame."""

    shape: tuple[int, ...]
    dtype: str
    frame: Callable[[Any], Array]  # always a new array: a task may reuse its own
    left_out: tuple[str, ...] = ()  # entries that are not numbers, such as a mission's text
    parts: "tuple[View, ...]" = ()  # a picture and the other numbers, if a frame holds both

    def spec(self, frame_stack: int, actions: Actions, is_masked: bool = False) -> TaskSpec:
        parts = tuple(part.spec(frame_stack, actions) for part in self.parts)
        frames = self.shape, frame_stack, actions.names, self.dtype, self.left_out
        return TaskSpec(*frames, is_masked, parts, actions.choices, actions.is_binned)


def without_mask(space: Space, mask_key: str) -> Space:
    """A Dict's mask is no observation, unless it is all that there is."""
    if isinstance(space, spaces.Dict) and mask_key in space.spaces and len(space.spaces) > 1:
        return spaces.Dict([(key, x) for key, x in space.spaces.items() if key != mask_key])
    return space


def kind_of(space: Space) -> ViewKind:
    """The likeliest meaning of an observation. A picture that turns grey is a `screen`."""
    kinds = {kind_of_entry(entry) for entry in arrays_in(space).values()}
    return next((kind for kind in ("planes", "screen", "grid") if kind in kinds), "vector")


def main_layout(space: Space) -> tuple[int, ...] | None:
    """The frames, height, width and planes of the first picture."""
    found = filter(pictures.is_picture, arrays_in(space).values())
    return next(map(pictures.layout_of, found), None)


def kind_of_entry(space: Space, any_range: bool = True) -> ViewKind:
    if not (layout := pictures.layout_of(space)):
        return "vector"
    if pictures.is_picture(space, any_range):
        return "screen" if layout[3] in (1, 3) else "planes"
    is_table = len(space.shape or ()) == 2 and np.dtype(space.dtype).kind == "f"
    return "grid" if min(layout[1:3]) >= 3 and not is_table else "vector"


def view_of(space: Space, env: EnvSettings) -> View:
    space = without_mask(space, env.mask_key) if env.action_mask else space
    entries = arrays_in(space)
    if not entries:
        raise UsageError(
            f"An observation of {space} is not a fixed number of numbers. Turn it into a Box with "
            "an ObservationWrapper, and name that in env.wrappers."
        )
    if env.view == "vector":
        view = _vector(entries, env)
    elif not (spatial := spatial_among(entries, env.view)):
        raise _misfit(space, env.view)
    else:
        view = _grid(spatial) if env.view == "grid" else _pictures(spatial, env)
        if others := {path: entry for path, entry in entries.items() if path not in spatial}:
            view = _packed(view, _vector(others, env))
    left_out = (".".join(map(str, path)) for path, _ in _leaves(space) if path not in entries)
    return view._replace(left_out=tuple(left_out))


def _misfit(space: Space, kind: ViewKind) -> UsageError:
    return UsageError(f"env.view={kind} does not fit {space}. Try env.view={kind_of(space)}.")


def spatial_among(entries: dict[Path, Space], kind: ViewKind) -> dict[Path, Space]:
    """The entries for the convolutions: every picture, or else the largest grid."""
    found = {path: entry for path, entry in entries.items() if pictures.is_picture(entry)}
    if found and kind != "grid":
        return found
    planar = [path for path, entry in entries.items() if pictures.layout_of(entry)]
    planar.sort(key=lambda path: (kind_of_entry(entries[path]) == "vector", -_size(entries[path])))
    return {path: entries[path] for path in planar[:1]}


def _size(space: Space) -> int:
    return math.prod(space.shape or ())


def _grid(entries: dict[Path, Space]) -> View:
    ((path, space),) = entries.items()
    is_bytes = space.dtype in (bool, np.uint8) or isinstance(space, spaces.MultiBinary)
    dtype = "uint8" if is_bytes else "float32"

    def frame(obs: Any) -> Array:
        cells = entry_at(obs, path)
        if is_bytes:
            pictures.check_whole(cells)
        return np.array(pictures.as_planes(cells), dtype, order="C")

    return View(pictures.as_planes(np.empty(space.shape or (), bool)).shape, dtype, frame)


def _pictures(entries: dict[Path, Any], env: EnvSettings) -> View:
    """All in one size, as the planes of one frame. A single grey one has no axis for planes."""
    grey, shape = env.view == "screen", env.screen_shape
    for space in entries.values():
        planes = (pictures.layout_of(space) or ())[3]
        bounded = isinstance(space, spaces.Box) and space.is_bounded()
        if (grey and planes not in (1, 3)) or not (env.scale_free or bounded):
            raise _misfit(space, env.view)
    are_bytes = all(x.dtype == np.uint8 and x.high.max() == 255 for x in entries.values())

    def planes_of(image: Any, space: Space) -> Array:
        if not env.scale_free:
            return pictures.resized(pictures.stretched(image, space), shape, grey, np.uint8)
        small = pictures.resized(image, shape, grey, np.float32)
        if not are_bytes:
            return small
        pictures.check_whole(image)
        return np.ceil(small - 0.01).astype(np.uint8)  # rounding up keeps a faint, small object

    def frame(obs: Any) -> Array:
        planes = np.dstack(
            [planes_of(entry_at(obs, path), space) for path, space in entries.items()]
        )
        return planes[..., 0] if grey and planes.shape[2] == 1 else planes

    blank = [planes_of(np.zeros(x.shape, x.dtype), x) for x in entries.values()]
    count = sum(each.shape[2] for each in blank)
    return View(shape if grey and count == 1 else (*shape, count), blank[0].dtype.name, frame)


def _vector(entries: dict[Path, Space], env: EnvSettings) -> View:
    """The entries end to end. A discrete value becomes one-hot."""
    dtype = "float32"
    boxes = [entry for entry in entries.values() if isinstance(entry, spaces.Box)]
    if env.scale_free and not boxes:
        dtype = "uint8"
    elif env.scale_free and any(box.dtype in _WIDE for box in boxes):
        dtype = "float64"
    pieces = [_flattened(*item, env, alone=len(entries) == 1) for item in entries.items()]

    def frame(obs: Any) -> Array:
        return np.concatenate([piece(obs) for _, piece in pieces], dtype=dtype, casting="unsafe")

    def whole_frame(obs: Any) -> Array:
        return pieces[0][1](obs).astype(dtype)

    size = sum(size for size, _ in pieces)
    return View((size,), dtype, frame if len(pieces) > 1 else whole_frame)


def _flattened(
    path: Path, space: Space, env: EnvSettings, alone: bool
) -> tuple[int, Callable[[Any], Array]]:
    """An entry's number of values, and how to get them. Beside others, a picture is shrunk."""
    kind = kind_of_entry(space, any_range=False)
    if alone or kind == "vector" or len(space.shape or ()) > 3:
        if env.scale_free and isinstance(space, spaces.Box):  # not cast to the type it declares
            return _size(space), lambda obs: np.asarray(entry_at(obs, path)).ravel()
        return spaces.flatdim(space), lambda obs: _one_hot(space, entry_at(obs, path))
    if kind == "grid":
        grid = _grid({path: space})
        return math.prod(grid.shape), lambda obs: grid.frame(obs).ravel()
    picture = _pictures({path: space}, env.model_copy(update={"view": kind}))
    return math.prod(picture.shape), lambda obs: picture.frame(obs).ravel() / 255


def _one_hot(space: Space, value: Any) -> Array:
    if isinstance(space, spaces.Discrete):
        value = space.place(value) if isinstance(space, Category) else value
        index = (value if isinstance(value, int) else np.asarray(value).item()) - int(space.start)
        if 0 <= index < space.n:
            flags = np.zeros(space.n, np.uint8)
            flags[index] = 1
            return flags
    elif not isinstance(space, spaces.MultiDiscrete) or _is_within(space, np.asarray(value)):
        return np.asarray(spaces.flatten(space, value))
    raise TaskError(
        f"The task gave the observation {value}, which lies outside {space}. "
        "Correct its observation_space."
    )


def _is_within(space: spaces.MultiDiscrete, values: Array) -> bool:
    return bool(((space.start <= values) & (values < space.start + space.nvec)).all())


def _packed(*parts: View) -> View:
    def frame(obs: Any) -> Array:
        return np.concatenate([part.frame(obs).ravel().view(np.uint8) for part in parts])

    size = sum(math.prod(part.shape) * np.dtype(part.dtype).itemsize for part in parts)
    return View((size,), "uint8", frame, parts=parts)


def entry_at(obs: Any, path: Path) -> Any:
    for key in path:
        obs = obs[key]
    return obs


def _entries(space: Composite) -> dict[Any, Space]:
    return dict(space.spaces) if isinstance(space, spaces.Dict) else dict(enumerate(space.spaces))


def _leaves(space: Space, path: Path = ()) -> Iterator[tuple[Path, Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, entry in _entries(space).items():
            yield from _leaves(entry, (*path, key))
    else:
        yield path, space


def arrays_in(space: Space) -> dict[Path, Space]:
    return {path: entry for path, entry in _leaves(space) if isinstance(entry, _NUMERIC)}


def numeric_entries(space: Composite) -> dict[Any, Space]:
    return {key: entry for key, entry in _entries(space).items() if arrays_in(entry)}

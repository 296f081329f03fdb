"""A frame's numbers and an action's parts, under the names that the task gives them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.category import Category
from ddqn_cli.envs.spaces import Space, arrays_in, spatial_among, without_mask
from ddqn_cli.types import Array, TaskSpec


class Input(NamedTuple):
    name: str
    columns: range  # of a frame
    options: tuple[str, ...] = ()  # of a discrete input, which has a column for each

    def newest(self, obs: Array) -> Array:
        """Its value in each of `obs` [N, columns, stack], or the number of its option."""
        values = obs[:, self.columns, -1]
        return values.argmax(axis=1) if self.options else values[:, 0]


def inputs_of(space: Space, env: EnvSettings, task: TaskSpec) -> list[Input]:
    """None for a picture alone. Beside other numbers, a picture is the first input."""
    if len(task.frame_shape) > 1:
        return []
    entries = arrays_in(without_mask(space, env.mask_key) if env.action_mask else space)
    found, start, width = [], 0, 1
    if task.parts:  # a frame then holds bytes
        pictures = spatial_among(entries, env.view)
        entries = {path: entry for path, entry in entries.items() if path not in pictures}
        start, width = task.parts[0].frame_bytes, np.dtype(task.parts[1].dtype).itemsize
        found.append(Input(" and ".join(map(_name_of, pictures)), range(start)))
    for path, entry in entries.items():
        for name, options in _numbers_of(_name_of(path), entry):
            found.append(
                Input(name, range(start, start := start + width * (len(options) or 1)), options)
            )
    if start != task.frame_shape[0]:  # env.view=vector has shrunk a picture among them
        return [Input(f"input[{x}]", range(x, x + 1)) for x in range(task.frame_shape[0])]
    return found


def _name_of(path: tuple[Any, ...]) -> str:
    name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
    return name[1:] if name.startswith(".") else f"observation{name}"


def _numbers_of(name: str, space: Space) -> Iterator[tuple[str, tuple[str, ...]]]:
    shape = space.shape or ()
    for index in np.ndindex(*shape):
        options: Sequence[object] = ()
        if isinstance(space, Category):
            options = space.values
        elif isinstance(space, spaces.Discrete):
            options = range(space.start, space.start + space.n)
        elif isinstance(space, spaces.MultiDiscrete):
            options = range(space.start[index], space.start[index] + space.nvec[index])
        is_alone = np.prod(shape) == 1
        yield name if is_alone else f"{name}{list(index)}", tuple(map(str, options))


def choices_in(action: Any, name: str = "action") -> dict[str, Any]:
    """Each single value of an action as the task takes it."""
    action = action.tolist() if hasattr(action, "tolist") else action
    if isinstance(action, Mapping):
        parts = [choices_in(x, str(key)) for key, x in action.items()]
    elif isinstance(action, list | tuple):
        parts = [choices_in(x, f"{name}[{index}]") for index, x in enumerate(action)]
    else:
        return {name: float(f"{action:.6g}") if isinstance(action, float) else action}
    return {key: value for part in parts for key, value in part.items()}

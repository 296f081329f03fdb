"""Between a caller's task and a network: observations into stacks, and numbers into actions."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.actions import Actions, mask_in
from ddqn_cli.envs.category import Category
from ddqn_cli.envs.spaces import Space, numeric_entries, view_of
from ddqn_cli.errors import TaskError, UsageError
from ddqn_cli.types import Array, State, TaskSpec, all_legal, stack_frames


class SpaceAdapter:
    def __init__(
        self,
        space: Space,
        frame: Callable[[Any], Array],
        stack: int,
        task: TaskSpec,
        actions: Actions,
        mask_key: str = "",
    ) -> None:
        self.task, self._mask_key = task, mask_key
        self._space, self._frame, self._stack_size, self._actions = space, frame, stack, actions
        self._history = np.zeros((stack, 0))  # [stack, lanes, ...], oldest first
        self._ended = np.zeros(0, bool)

    @classmethod
    def of(cls, observations: Space, actions: Space, env: EnvSettings) -> Self:
        view, choices = view_of(observations, env), Actions.of(actions, env)
        task = view.spec(env.frame_stack, choices, env.action_mask)
        return cls(observations, view.frame, env.frame_stack, task, choices, env.mask_key)

    @classmethod
    def of_stacks(cls, task: TaskSpec) -> Self:
        """For a caller who preprocesses and stacks screens."""
        space = spaces.Box(0, 255, (task.frame_stack, *task.frame_shape), np.uint8)
        actions = Actions(spaces.Discrete(len(task.actions)))
        return cls(space, lambda obs: np.moveaxis(np.asarray(obs), 0, -1), 1, task, actions)

    def frames(self, obs: Any) -> tuple[Array, bool]:
        """Frames [lanes, ...], and whether `obs` was a single observation."""
        batch = _unbatched(self._space, obs)
        if not batch or not all(_is_one(self._space, each) for each in batch):
            if not _is_one(self._space, obs):
                raise UsageError(
                    f"Expected an observation of {self._space}, or a batch of them, and got "
                    f"{_described(obs)}.{_misfit(self._space, obs)}"
                )
            batch = []
        frames = np.array([self._frame(each) for each in batch or [obs]])
        if not self.task.is_finite(frames):
            raise UsageError("An observation holds a value that is not finite.")
        return frames, not batch

    def frames_after(self, obs: Any, before: Array, terminated: Array) -> tuple[Array, bool]:
        """The same for what followed `before`. A terminal observation may be anything."""
        try:
            return self.frames(obs)
        except UsageError:
            batch = [obs] if len(before) == 1 else _unbatched(self._space, obs)
            if len(batch) != len(before) or not terminated.any():
                raise
        frames = before.copy()
        for lane in np.flatnonzero(~terminated):
            frames[lane] = self.frames(batch[lane])[0][0]
        return frames, len(before) == 1

    def masks(self, obs: Any, given: Any, count: int, single: bool) -> Array | None:
        """The legal actions [lanes, actions], by `given` or a Dict's own; None without either."""
        if not self.task.is_masked:
            return None
        if given is None:
            is_list = isinstance(obs, list) and not single
            key = self._mask_key
            given = [mask_in(key, each) for each in obs] if is_list else mask_in(key, obs)
            if given is None or (is_list and given[0] is None):
                return None
        each = [given] if single else list(given)
        if len(each) != count:
            raise UsageError(f"mask needs a row for each of the {count} observations.")
        try:
            return np.array([self._actions.legal(mask) for mask in each])
        except TaskError as error:
            raise UsageError(str(error)) from None

    def stack(self, frames: Array, remember: bool = True) -> Array:
        """Observations [lanes, ..., stack] that end in `frames`."""
        history = np.array([frames] * self._stack_size)
        if len(frames) == len(self._ended):
            history[:-1, ~self._ended] = self._history[1:, ~self._ended]
        if remember:
            self._history, self._ended = history, np.zeros(len(frames), bool)
        return stack_frames(history).reshape(-1, *self.task.obs_shape)

    def reset(self, ended: Any) -> None:
        if len(self._ended):
            self._ended |= np.asarray(ended, bool)

    def actions(self, numbers: Array, single: bool) -> Any:
        chosen = [self._actions[number] for number in numbers]
        if single:
            return chosen[0]
        return chosen if isinstance(chosen[0], dict | tuple) else np.array(chosen)

    def numbers(self, given: Any, count: int, masks: Array | None) -> Array:
        """The numbers of one action, or of a batch of `count`, in the form that `actions` gives."""
        found = [self._actions.number_of(given)]
        if found[0] is None and (isinstance(given, list | tuple) or np.ndim(given)):
            found = [self._actions.number_of(action) for action in given]
        if len(found) != count or None in found:
            raise UsageError(f"action={given} must be {count} of the task's actions.")
        numbers = np.array(found)
        if masks is not None and not all_legal(masks, numbers).all():
            raise UsageError(f"action={given} is illegal by the mask that act was given.")
        return numbers

    def state_dict(self) -> State:
        return {"history": self._history, "ended": self._ended}

    def load_state_dict(self, state: State) -> None:
        self._history, self._ended = state["history"], state["ended"]


def _is_one(space: Space, obs: Any) -> bool:
    try:
        if isinstance(space, spaces.Dict | spaces.Tuple):
            return all(_is_one(entry, obs[key]) for key, entry in numeric_entries(space).items())
        values = np.asarray(obs)
    except (LookupError, TypeError, ValueError):
        return False
    if isinstance(space, Category):
        return isinstance(obs, str)
    if values.shape != space.shape or values.dtype.kind not in "biuf":
        return False
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):  # they become one-hot
        return values.dtype.kind != "f" and space.contains(values.astype(space.dtype))
    return True


def _unbatched(space: Space, obs: Any) -> list[Any]:
    """`obs` taken apart as a list of observations, or as Gymnasium's vector tasks batch them."""
    if _is_one(space, obs) and not (isinstance(obs, list) and obs and _is_one(space, obs[0])):
        return []
    if isinstance(obs, list) or (isinstance(obs, np.ndarray) and obs.ndim):
        return list(obs)
    if isinstance(space, spaces.Dict | spaces.Tuple) and isinstance(obs, Mapping | tuple):
        entries = numeric_entries(space)
        try:
            columns = [_unbatched(entry, obs[key]) for key, entry in entries.items()]
            return [dict(zip(entries, row, strict=True)) for row in zip(*columns, strict=True)]
        except (LookupError, TypeError, ValueError):
            return []
    return []


def _misfit(space: Space, obs: Any) -> str:
    """A sentence on the first entry of a Dict that is missing or does not fit."""
    if isinstance(space, spaces.Dict) and isinstance(obs, Mapping):
        for key, entry in numeric_entries(space).items():
            if not _is_one(entry, obs.get(key)):
                return f" The entry {key!r} must be of {entry}."
    return ""


def _described(obs: Any) -> str:
    if isinstance(obs, np.ndarray):
        return f"an array of shape {obs.shape}"
    return f"the {type(obs).__name__} {str(obs)[:60]}"

"""A log as a run sees it: the frames and the numbered actions of its task."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.actions import Actions
from ddqn_cli.envs.category import Category
from ddqn_cli.envs.logged import dotted, nested, places, sizes_of, split
from ddqn_cli.envs.spaces import Space, arrays_in, kind_of_entry, view_of, without_mask
from ddqn_cli.errors import UsageError
from ddqn_cli.logs.steps import Steps
from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.replay.transfer import copy_into
from ddqn_cli.types import Array, Block

_HELD_OUT = 10  # one in this many
_BLOCK_BYTES = 2**24


class Log:
    """With `holds_out`, every tenth episode is kept from learning, or of fewer, the last tenth."""

    def __init__(
        self, steps: Steps, observations: Space, actions: Space, env: EnvSettings, holds_out: bool
    ) -> None:
        self.steps, self._env, self._view = steps, env, view_of(observations, env)
        self._space = observations
        if env.action_mask and sizes_of(steps.observation_space) != sizes_of(observations):
            self._space = without_mask(observations, env.mask_key)
        self._places = _places(steps.observation_space, self._space, "data.observation")
        self._check_categories()
        choices = Actions.of(actions, env)
        self.task = self._view.spec(env.frame_stack, choices, env.action_mask)
        self.action = _numbers(steps, actions, choices)[steps.action]
        self._starts, rows = steps.starts, np.arange(len(steps.reward))
        self.is_held_out = np.zeros(len(rows), bool)
        if holds_out and len(self._starts) >= _HELD_OUT:
            self.is_held_out = self.episode_of(rows) % _HELD_OUT == _HELD_OUT - 1
        elif holds_out:
            self.is_held_out = rows >= len(rows) - len(rows) // _HELD_OUT

    def __str__(self) -> str:
        """Which of the log's entries each of the task's is made of."""
        logged = sizes_of(self.steps.observation_space)
        names = np.repeat([*logged], [*logged.values()])[self._places]
        entries = split(self._space, names[None])
        pairs = {dotted(at): " ".join(dict.fromkeys(x.ravel())) for at, x in entries.items()}
        shown = (own if own == name else f"{name or 'all'} = {own}" for name, own in pairs.items())
        return ", ".join(shown)

    def episode_of(self, rows: Array) -> Array:
        return np.searchsorted(self._starts, rows, "right") - 1

    def _check_categories(self) -> None:
        numbers = split(self._space, np.array([self._places]))
        for path, entry in arrays_in(self._space).items():
            if isinstance(entry, spaces.Discrete | spaces.MultiDiscrete):
                values = self.steps.obs[:, numbers[path].ravel()]
                first, counts = _ranges(entry)
                wrong = (values < first) | (values >= first + counts) | (values % 1 > 0)
                if wrong.any():
                    raise UsageError(
                        f"The log has {values[wrong][0]:g} where the task has {entry}. Check the "
                        f"order of data.observation, which now gives {self}."
                    )

    def observations(self, rows: Array) -> list[Any]:
        """As the task gives them, and a policy takes them."""
        kinds, entries = arrays_in(self._space), self._entries(rows)
        for path, kind in kinds.items():
            entries[path] = entries[path].astype(kind.dtype)
            if isinstance(kind, Category):
                entries[path] = np.array(kind.values, object)[entries[path]]
        each = zip(*entries.values(), strict=True)
        return [nested(self._space, dict(zip(entries, row, strict=True))) for row in each]

    def _entries(self, rows: Array) -> dict[Any, Array]:
        return split(self._space, self.steps.obs[rows][:, self._places])

    def frames(self, rows: Array) -> Array:
        """What the view makes of each observation, but for vectors in one go."""
        kinds = arrays_in(without_mask(self._space, self._env.mask_key * self._env.action_mask))
        if self._env.view != "vector" or {*map(kind_of_entry, kinds.values())} != {"vector"}:
            return np.array([self._view.frame(obs) for obs in self.observations(rows)])
        entries, pieces = self._entries(rows), []
        for path, kind in kinds.items():
            values = entries[path].reshape(len(rows), -1)
            if isinstance(kind, spaces.Discrete | spaces.MultiDiscrete):
                for column, first, count in zip(values.T, *_ranges(kind), strict=True):
                    pieces.append(column[:, None] == first + np.arange(count))
            else:
                pieces.append(values)
        return np.concatenate(pieces, axis=1, dtype=self.task.dtype, casting="unsafe")

    def stacks(self, rows: Array) -> Array:
        """Observations [B, ..., stack]. An episode's first frame stands in for earlier ones."""
        first, back = self._starts[self.episode_of(rows)], range(self.task.frame_stack)[::-1]
        return np.stack([self.frames(np.maximum(rows - x, first)) for x in back], axis=-1)

    def fill(self, replay: ReplayBuffer) -> None:
        """Put all that is not held out into an empty replay."""
        rows, layout = np.flatnonzero(~self.is_held_out), replay.layout
        if len(rows) + layout.lanes * (layout.horizon + self.task.frame_stack) > layout.capacity:
            raise UsageError(
                f"buffer.capacity={layout.capacity} is too small for the log's {len(rows):,} rows. "
                "Raise it."
            )
        copy_into(self._blocks(rows, replay), np.array([len(rows)]), np.array([0]), replay)
        for lane in range(layout.lanes):  # a row is sampled only once `horizon` rows follow it
            padding = np.repeat(rows[-1:], layout.horizon)
            replay.extend(lane, self.frames(padding), np.zeros(len(padding), [("playable", "?")]))

    def _blocks(self, kept: Array, replay: ReplayBuffer) -> Iterator[Block]:
        steps, size = self.steps, max(1, _BLOCK_BYTES // self.task.frame_bytes)
        for begin in range(0, len(kept), size):
            at = kept[begin : begin + size]
            rows = replay.blank(len(at))
            reward = steps.reward[at].clip(-1, 1) if self._env.clip_rewards else steps.reward[at]
            rows["action"], rows["reward"] = self.action[at], reward
            rows["terminated"], rows["playable"] = steps.terminated[at], steps.playable[at]
            rows["age"] = np.minimum(at - self._starts[self.episode_of(at)], 255)
            masks = {} if steps.masks is None else {"mask": steps.masks[at]}
            replay.fill(rows, {"logged": np.ones(len(at), bool), **masks})
            yield Block(0, begin, self.frames(at), rows)


def _places(logged: Space, task: Space, key: str) -> list[int]:
    if logged == task and [*sizes_of(logged)] == [*sizes_of(task)]:  # as when both are the log's
        return list(range(sum(sizes_of(task).values())))
    return places(logged, task, key)


def _ranges(space: Any) -> tuple[Array, Array]:
    """The first value and the number of values of each choice."""
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(space.start), np.ravel(counts)


def _numbers(steps: Steps, space: Space, choices: Actions) -> Array:
    """The task's number for each of the log's different actions."""
    order = _places(steps.action_space, space, "data.action")
    options = np.array(steps.options, object)[:, order]
    entries = {path: values.tolist() for path, values in split(space, options).items()}
    each = (dict(zip(entries, row, strict=True)) for row in zip(*entries.values(), strict=True))
    numbers = [choices.number_of(nested(space, action)) for action in each]
    if None in numbers:
        raise UsageError(
            f"The log has the action {options[numbers.index(None)].tolist()}, which is not among "
            f"the task's, {space}. Write the task's own numbers in the columns of data.action."
        )
    return np.array(numbers, np.int32)

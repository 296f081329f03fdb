"""What a log holds, wherever it came from, and how whole episodes become one."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ddqn_cli.envs.logged import as_text, flat
from ddqn_cli.envs.spaces import Space, arrays_in
from ddqn_cli.errors import UsageError
from ddqn_cli.types import Array


class Steps(NamedTuple):
    """R rows, episode after episode. One that was cut ends in a row that is not `playable`.

    That row is its last observation. It has a reward only if what followed it is not known.
    """

    observation_space: Space
    action_space: Space
    obs: Array  # [R, numbers] with a word as its place among its column's
    options: list[tuple[Any, ...]]  # the different actions, each as its numbers or words
    action: Array  # [R] the place among those
    reward: Array
    terminated: Array
    playable: Array
    lengths: Array  # [episodes] the steps in each
    masks: Array | None = None  # [R, actions] if they were played here

    @property
    def starts(self) -> Array:
        """Each episode's first row."""
        return np.flatnonzero(np.r_[True, self.terminated | ~self.playable][:-1])

    @property
    def returns(self) -> Array:
        return np.add.reduceat(self.reward, self.starts, dtype=np.float64)

    @property
    def checksum(self) -> str:
        """Of the content, so that another dialect or format changes nothing."""
        text = as_text(self.observation_space, self.action_space) + repr(self.options)
        digest = hashlib.sha256(text.encode())
        for array in (self.obs, self.action, self.reward, self.terminated, self.playable):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]


class Played(NamedTuple):
    """An episode of T steps, in the task's own terms."""

    obs: Array  # [T + 1, numbers]
    actions: Sequence[Any]
    rewards: Sequence[float]
    terminated: bool
    masks: Sequence[Array] = ()  # T + 1, or none


def number_type(space: Space) -> np.dtype[Any]:
    """One that holds every entry."""
    return np.result_type(*(str(entry.dtype) for entry in arrays_in(space).values()))


def from_episodes(observations: Space, actions: Space, episodes: Iterable[Played]) -> Steps:
    options: dict[tuple[Any, ...], int] = {}
    dtype = number_type(observations)
    parts, masks = [], list[Array]()
    for played in episodes:
        count = len(played.rewards)
        at = np.arange(count + (not played.terminated))
        taken = [options.setdefault(tuple(flat(actions, x)), len(options)) for x in played.actions]
        padded = np.array([*taken, 0], np.int32)[at], np.array([*played.rewards, 0], np.float32)[at]
        terminated = (at == count - 1) & played.terminated
        parts.append((played.obs[at].astype(dtype), *padded, terminated, at < count, [count]))
        masks += played.masks[: len(at)]
    if not options:
        raise UsageError("The log has no steps.")
    obs, action, reward, terminated, playable, lengths = map(
        np.concatenate, zip(*parts, strict=True)
    )
    return Steps(
        observations,
        actions,
        obs,
        list(options),
        action,
        reward,
        terminated,
        playable,
        lengths,
        np.array(masks) if masks else None,
    )

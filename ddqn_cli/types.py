"""The small records through which environments, replay, agent and run folder meet.

Shapes: L lanes (the environments of a batch), B batch. An observation is `frame_stack` frames,
oldest first, along the last axis: [height, width, stack], on which convolutions run fastest.
A frame may also be a vector, or have planes: [height, width, planes].
"""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Columns = dict[str, Array]  # by name; see `ddqn_cli.columns`
State = dict[str, Any]  # nested dicts of JSON values, arrays and tensors
Action = int | list[int]  # its number, or see `TaskSpec.choices`


class TaskSpec(NamedTuple):
    """What a network and a replay need to know of a task."""

    frame_shape: tuple[int, ...]
    frame_stack: int
    actions: tuple[str, ...]
    dtype: str = "uint8"  # of a frame
    left_out: tuple[str, ...] = ()  # parts of the task's observation that no frame holds
    is_masked: bool = False  # it says which actions are legal
    # Of a picture beside other numbers. A frame then is the bytes of the two, end to end.
    parts: "tuple[TaskSpec, ...]" = ()
    # The options in each choice, where the combinations are too many to list. `actions` then names
    # the options, and an action is a list with the number of one option for each choice.
    choices: tuple[int, ...] = ()
    is_binned: bool = False  # some choice stands for a continuous range

    @property
    def action_shape(self) -> tuple[int, ...]:
        return (len(self.choices),) if self.choices else ()

    @property
    def options(self) -> Array:
        """The numbers [choices, most options] of each choice's options. The last is repeated."""
        return _options(self.choices)

    def best(self, values: Array) -> Array:
        """The actions [L, ...] with the highest of `values` [L, actions]."""
        if not self.choices:
            return values.argmax(axis=1)
        return self.options[:, 0] + values[:, self.options].argmax(axis=2)

    def random_action(self, rng: np.random.Generator, mask: Array | None) -> Action:
        if self.choices:
            return self.random_actions(rng, 1, mask)[0].tolist()
        legal = range(len(self.actions)) if mask is None else np.flatnonzero(mask)
        return int(legal[rng.integers(len(legal))])

    def random_actions(self, rng: np.random.Generator, lanes: int, masks: Array | None) -> Array:
        if masks is None and not self.choices:
            return rng.integers(len(self.actions), size=lanes)
        draws = rng.random((lanes, len(self.actions)))
        return self.best(draws if masks is None else np.where(masks, draws, -1))

    @property
    def signature(self) -> State:
        """What two tasks must share for one agent to play both."""
        return {"frames": f"{list(self.frame_shape)} {self.dtype}", "actions": list(self.actions)}

    def mismatch(self, other: State) -> str | None:
        """How the task with the signature `other` differs from this one, if it does."""
        if other["frames"] != (frames := self.signature["frames"]):
            return f"other observations ({other['frames']}, not {frames})"
        if tuple(other["actions"]) != self.actions:
            return f"other actions ({' '.join(other['actions'])}, not {' '.join(self.actions)})"
        return None

    @property
    def input_shape(self) -> tuple[int, ...]:
        """An observation as a torso takes it: (features,) or (channels, height, width)."""
        if len(self.frame_shape) == 1:
            return (math.prod(self.obs_shape),)
        return (math.prod(self.obs_shape[2:]), *self.frame_shape[:2])

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.frame_shape) * np.dtype(self.dtype).itemsize

    def unpack(self, frames: Array) -> list[Array]:
        """The frames [N, ...] of each of the `parts`, or these alone if there are none."""
        if not self.parts:
            return [frames]
        pieces = np.split(frames, [self.parts[0].frame_bytes], axis=1)
        return [
            np.ascontiguousarray(piece).view(part.dtype).reshape(-1, *part.frame_shape)
            for piece, part in zip(pieces, self.parts, strict=True)
        ]

    def is_finite(self, frames: Array) -> bool:
        """Of one frame, or of several."""
        if self.parts:
            return all(np.isfinite(x).all() for x in self.unpack(np.atleast_2d(frames)))
        return self.dtype == "uint8" or np.count_nonzero(np.isfinite(frames)) == frames.size

    @property
    def obs_shape(self) -> tuple[int, ...]:
        return (*self.frame_shape, self.frame_stack)


@functools.cache
def _options(choices: tuple[int, ...]) -> Array:
    sizes = np.array(choices)[:, None]
    return sizes.cumsum(axis=0) - sizes + np.minimum(np.arange(max(choices)), sizes - 1)


def all_legal(masks: Array, actions: Array) -> Array:
    """Whether the mask [L, A] of each lane allows its action [L, ...]."""
    return np.take_along_axis(masks, actions.reshape(len(masks), -1), axis=1).min(axis=1)


class Final(NamedTuple):
    """What an episode that was cut short showed last."""

    frame: Array
    columns: Columns  # those that describe an observation


class Transitions(NamedTuple):
    """One step of every lane."""

    frame: Array  # [L, ...] the newest frame of the observation that was acted on
    action: Array  # [L], or [L, choices]
    reward: Array  # [L] as learned from, so clipped if rewards are
    terminated: Array  # [L] nothing follows, so no bootstrap; a lost life can be this alone
    last: Array  # [L] the episode ended, by its rules or by the cap, and another begins
    columns: Columns  # each [L, ...]
    finals: dict[int, Final]  # by lane


class Batch(NamedTuple):
    """Sampled n-step transitions, with the columns that `agent.targets.Sample` describes.

    Each is an array [B, ...], but observations are tensors if the replay is on a GPU.
    """

    slot: Array  # [B] where each transition is stored
    columns: dict[str, Any]


class Block(NamedTuple):
    """Consecutive rows of one lane of the replay, on their way to or from disk."""

    lane: int
    start: int  # the number of the first row
    frames: Array
    rows: Array


class Episode(NamedTuple):
    """A whole episode, over all of a game's lives."""

    score: float  # unclipped, over all lives
    clipped_return: float
    length: int  # frames
    capped: bool = False  # env.max_episode_frames ended it, and not the task
    success: bool | None = None  # if the task says
    info: Mapping[str, float] = {}  # the numbers that the task gave at its end
    stuck: bool = False  # it went round a loop that only the cap ends

    def logged(self, names: Iterable[str]) -> dict[str, float]:
        """The columns for `log.info`."""
        return {f"info.{name}": self.info[name] for name in names if name in self.info}


def stack_frames(frames: Array) -> Array:
    """Observations [B, ..., stack] from frames [stack, B, ...]."""
    if len(frames) == 1:
        return frames[0][..., None]
    # OpenCV interleaves with vector instructions; np.stack and torch copy byte by byte.
    planes = frames.reshape(len(frames), frames.shape[1], -1)
    return cv2.merge(list(planes)).reshape(*frames.shape[1:], len(frames))

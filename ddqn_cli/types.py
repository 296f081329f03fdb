"""The small records through which environments, replay, agent and run folder meet.

Shapes: L lanes (the environments of a batch), B batch. An observation is `frame_stack` frames,
oldest first, along the last axis: [height, width, stack], on which convolutions run fastest.
A frame may also be a vector, or have planes: [height, width, planes].
"""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:  # workers use these records, and do not load PyTorch
    from torch import Tensor

Array = NDArray[Any]
State = dict[str, Any]  # nested dicts of JSON values, arrays and tensors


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
        return all(np.isfinite(each).all() for each in self.unpack(frames))

    @property
    def obs_shape(self) -> tuple[int, ...]:
        return (*self.frame_shape, self.frame_stack)


class Transitions(NamedTuple):
    """One step of every lane."""

    frame: Array  # [L, ...] the newest frame of the observation that was acted on
    action: Array  # [L]
    reward: Array  # [L] as learned from, so clipped if rewards are
    terminated: Array  # [L] nothing follows, so no bootstrap; a lost life can be this alone
    last: Array  # [L] the episode ended, by its rules or by the cap, and another begins
    final_frames: dict[int, Array]  # by lane: what an episode that was cut short showed last
    mask: Array | None = None  # [L, A] the actions that were legal
    final_masks: dict[int, Array] | None = None  # by lane, beside the final frames
    explored: Array | None = None  # [L] the action was a random one


class Batch(NamedTuple):
    """Sampled n-step transitions."""

    obs: "Array | Tensor"  # [B, ...] a tensor if the replay is on a GPU
    action: Array  # [B]
    reward: Array  # [B] the discounted sum of up to n rewards
    discount: Array  # [B] multiplies the value of next_obs; 0 after a termination
    next_obs: "Array | Tensor"  # [B, ...]
    weight: Array  # [B] importance weights
    slot: Array  # [B] where each transition is stored
    mask: Array | None = None  # [B, A] the legal actions, if the task says which
    next_mask: Array | None = None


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
    stuck: bool = False  # an evaluation ended it early, since it would have looped up to the cap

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

"""What a lane needs of an environment."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import cv2

from ddqn_cli.types import Array, TaskSpec


class TimeStep(NamedTuple):
    frame: Array
    reward: float
    terminated: bool
    truncated: bool  # cut short by a limit of the task's own
    lives: int
    mask: Array | None = None  # [actions] which are legal now; at least one is
    success: bool | None = None  # of the episode, if the task says


class Camera(Protocol):
    rate: float  # frames in a second of real play

    def picture(self) -> Array:
        """The current frame for people to look at: RGB bytes [height, width, 3]."""


Watcher = Callable[[Camera], None]  # called after every frame, skipped ones too


def enlarged(picture: Array) -> Array:
    """By a whole factor, with sharp pixels, to a size that is good to look at."""
    factor = max(1, -(-400 // max(picture.shape[:2])))
    return cv2.resize(picture, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)


class Env(Protocol):
    """An environment that repeats, given its seed, its snapshot and the actions played."""

    task: TaskSpec
    watchers: list[Watcher]
    snapshot: bytes  # what, besides the seed, decided how the current episode began

    def reset(self, seed: int, snapshot: bytes | None = None) -> TimeStep:
        """Begin an episode; given a `snapshot`, begin that episode again."""

    def step(self, action: int) -> TimeStep: ...

    def close(self) -> None:
        """Let go of the simulator. The next `reset` opens it again."""

"""What a lane needs of an environment."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from ddqn_cli.types import Array, TaskSpec

SUCCESS_KEYS = ("is_success", "success")


class TimeStep(NamedTuple):
    frame: Array
    reward: float
    terminated: bool
    truncated: bool  # cut short by a limit of the task's own
    lives: int
    mask: Array | None = None  # [actions] which are legal now; at least one is
    info: Any = None  # as the task gave it
    score: float | None = None  # where that is not the reward
    columns: Mapping[str, Any] = {}  # of the step that led here, for the replay


def numbers_in(info: Any, prefix: str = "") -> dict[str, float]:
    """The single numbers in a task's `info`, by dotted name. Several successes count as one."""
    found: dict[str, float] = {}
    for key, value in info.items() if isinstance(info, Mapping) else ():
        if isinstance(value, Mapping):
            found |= numbers_in(value, f"{prefix}{key}.")
        elif key in SUCCESS_KEYS and value is not None:
            found[prefix + key] = float(np.all(value))
        elif isinstance(value, Real | np.bool_) or _holds_one_number(value):
            found[f"{prefix}{key}"] = float(np.ravel(value)[0])
    return found


def _holds_one_number(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biuf"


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

    def step(self, action: Any) -> TimeStep:
        """The action has the form that `task` describes."""

    def close(self) -> None:
        """Let go of the simulator. The next `reset` opens it again."""

"""What a lane needs of a game."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import cv2

from ddqn_cli.types import Array, Task


class Outcome(NamedTuple):
    frame: Array
    reward: float
    game_over: bool
    truncated: bool  # cut short by a limit of the game's own
    lives: int


class Camera(Protocol):
    rate: float  # frames in a second of real play

    def picture(self) -> Array:
        """The current frame for people to look at: RGB bytes [height, width, 3]."""


Watcher = Callable[[Camera], None]  # called after every frame, skipped ones too


def enlarged(picture: Array) -> Array:
    """By a whole factor, with sharp pixels, to a size that is good to look at."""
    factor = max(1, -(-400 // max(picture.shape[:2])))
    return cv2.resize(picture, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)


class Game(Protocol):
    """A game that repeats, given its seed, its origin and the actions played."""

    task: Task
    watchers: list[Watcher]
    origin: bytes  # what, besides the seed, decided how the current game began

    def reset(self, seed: int, origin: bytes | None = None) -> Outcome:
        """Begin a game; given an `origin`, begin that game again."""

    def step(self, action: int) -> Outcome: ...

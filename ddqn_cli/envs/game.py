"""What a lane needs of a game."""

from typing import NamedTuple, Protocol

from ddqn_cli.records import Array, Task


class Outcome(NamedTuple):
    frame: Array
    reward: float
    game_over: bool
    truncated: bool  # cut short by a limit of the game's own
    lives: int


class Game(Protocol):
    """A game that repeats, given its seed, its origin and the actions played."""

    task: Task
    origin: bytes  # what, besides the seed, decided how the current game began

    def reset(self, seed: int, origin: bytes | None = None) -> Outcome:
        """Begin a game; given an `origin`, begin that game again."""

    def step(self, action: int) -> Outcome: ...

"""One game in progress, for players who take turns at it. A move is an action's number."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.base import Watcher
from ddqn_cli.envs.self_play import GameEnv
from ddqn_cli.games.display import Display
from ddqn_cli.types import Array


class Board(GameEnv):
    viewer: int | None = None  # a person's seat, for whom it is drawn as in the window

    def start(self, seed: int) -> None:
        self.seed, self.now, self.moves = seed, self.reset(seed), list[int]()
        self.opener = self.game.mover  # the seat that moves first
        self._start = copy.deepcopy(self.game.seen_by(self.opener))
        self.rng = np.random.default_rng(seed)  # for the players

    def move(self, move: int) -> None:
        self.now = self.step(move)
        self.moves.append(move)

    def watch(self, watcher: Watcher) -> None:
        self.watchers.append(watcher)

    def random_move(self) -> int:
        return int(self.rng.choice(np.flatnonzero(self.legal)))

    @property
    def obs(self) -> Any:
        """The mover's, as a policy takes it."""
        return self._obs

    @property
    def legal(self) -> Array:
        return self._actions.legal(self.now.mask)

    def number_of(self, action: Any) -> int | None:
        number = self._actions.number_of(action)
        return number if isinstance(number, int) else None

    @property
    def is_capped(self) -> bool:
        has_ended = self.now.terminated or self.now.truncated
        return not has_ended and 0 < self._settings.max_episode_frames <= len(self.moves)

    @property
    def is_over(self) -> bool:
        return self.now.terminated or self.now.truncated or self.is_capped

    def display(self, seat: int) -> Display:
        return Display(self.game, seat, self._start)

    def picture(self) -> Array:
        """A game that draws nothing is shown from one side, and not from each mover's."""
        display = self.display(self.opener if self.viewer is None else self.viewer)
        draws_itself = self.viewer is None and self.env.render_mode == "rgb_array"
        return super().picture() if draws_itself or display.marks() is None else display.picture()


@contextmanager
def open_boards(env: EnvSettings, count: int, watched: bool = False) -> Iterator[list[Board]]:
    """Up to `count`, as far as the game allows. If `watched`, the first can show pictures."""
    with ExitStack() as stack:
        yield [
            stack.enter_context(closing(Board(env, watched and not index)))
            for index in range(1 if env.single_instance else count)
        ]

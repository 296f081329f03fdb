"""Games between two players, who take both sides of each random opening."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ddqn_cli.envs.base import numbers_in
from ddqn_cli.games.board import Board
from ddqn_cli.games.players import Player
from ddqn_cli.types import Array, Episode


class Outcome(NamedTuple):
    """A game, from the side of the player who is judged."""

    episode: Episode  # its score is that player's return, so above 0 is a win
    seed: int
    moved_first: bool
    estimates: list[float]  # the player's best value, at each of its moves
    returns: list[float]  # the discounted return that followed each


@dataclass
class _Playing:
    number: int
    seat: int
    estimates: dict[int, float] = field(default_factory=dict)  # by ply
    rewards: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Match:
    games: int
    opening: int  # random moves
    epsilon: float = 0.0  # the judged player's chance of a random move
    gamma: float = 1.0
    on_step: Callable[[int], None] = lambda games_done: None
    on_first_choice: Callable[[Array, int], None] = lambda values, move: None  # in the first game
    on_first_end: Callable[[], None] = lambda: None

    def play(
        self, player: Player, opponent: Player, boards: Sequence[Board], rng: np.random.Generator
    ) -> list[Outcome]:
        """Each game has its own generator, so the number of boards changes no draw."""
        seeds = rng.integers(2**63, size=(self.games + 1) // 2).tolist()
        waiting, playing = list(range(self.games)), dict[Board, _Playing]()
        outcomes: dict[int, Outcome] = {}
        while waiting or playing:
            for board in boards:
                if waiting and board not in playing:
                    number = waiting.pop(0)
                    self._open(board, seeds[number // 2])
                    playing[board] = _Playing(number, board.opener ^ number % 2)
            self.on_step(len(outcomes))
            ours = [board for board, game in playing.items() if board.game.mover == game.seat]
            theirs = [board for board in playing if board not in ours]
            for side, choose in ((ours, player), (theirs, opponent)):
                for board, values in zip(side, choose(side) if side else (), strict=True):
                    self._move(board, playing[board], values)
            for board in [board for board in playing if board.is_over]:
                game = playing.pop(board)
                outcomes[game.number] = self._outcome(board, game)
                if game.number == 0:
                    self.on_first_end()
        return [outcomes[number] for number in range(self.games)]

    def following(self, games_done: int) -> "Match":
        """The same, as a later part of one evaluation."""
        rules = self.games, self.opening, self.epsilon, self.gamma
        return Match(*rules, on_step=lambda done: self.on_step(games_done + done))

    def _open(self, board: Board, seed: int) -> None:
        """In a short game the opening is shorter, so that it leaves two moves."""
        board.start(seed)
        while not board.is_over and len(board.moves) < self.opening + 2:
            board.move(board.random_move())
        length = len(board.moves) - 2
        board.start(seed)
        for _ in range(length):
            board.move(board.random_move())

    def _move(self, board: Board, game: _Playing, values: Array) -> None:
        move, ply, before = int(values.argmax()), len(board.moves), board.game.returns[game.seat]
        if board.game.mover == game.seat:
            game.estimates[ply] = float(values[move])
            if self.epsilon and board.rng.random() < self.epsilon:
                move = board.random_move()
            if game.number == 0:
                self.on_first_choice(values, move)
        board.move(move)
        if reward := board.game.returns[game.seat] - before:
            game.rewards[ply] = reward

    def _outcome(self, board: Board, game: _Playing) -> Outcome:
        score, info = board.game.returns[game.seat], numbers_in(board.game.info_of(game.seat))
        returns = [
            sum(x * self.gamma ** (ply - start) for ply, x in game.rewards.items() if ply >= start)
            for start in game.estimates
        ]
        episode = Episode(score, score, len(board.moves), board.is_capped, info=info)
        return Outcome(
            episode, board.seed, game.seat == board.opener, [*game.estimates.values()], returns
        )

"""A person's games against an agent, apart from how they are shown."""

import numpy as np

from ddqn_cli.games.board import Board
from ddqn_cli.games.display import Display
from ddqn_cli.games.players import Player
from ddqn_cli.seeding import seeded_globals

Record = tuple[int, int, list[int]]  # a game's seed, the person's seat, and the moves


class Sitting:
    """After every method, the person is to move or the game is over."""

    def __init__(self, board: Board, agent: Player, moves_first: bool, seed: int | None) -> None:
        self.board, self._agent, self._moves_first = board, agent, moves_first
        self._rng = np.random.default_rng(seed)
        self._turns: list[int] = []  # the number of moves before each of the person's
        self._earlier: Record | None = None
        self.new_game()

    def new_game(self) -> None:
        self._earlier = self.record
        self._seed, self._turns = int(self._rng.integers(2**63)), []
        replay(self.board, self._seed, [])
        self.seat = self.board.opener ^ (not self._moves_first)
        self._go_to([])

    def swap_seats(self) -> None:
        self._moves_first = not self._moves_first
        self.new_game()

    def play(self, move: int) -> None:
        self._turns.append(len(self.board.moves))
        self._go_to([*self.board.moves, move])

    def take_back(self) -> bool:
        """The person's last move and its answers. Returns whether there was one."""
        if not self._turns:
            return False
        self._go_to(self.board.moves[: self._turns.pop()])
        return True

    def _go_to(self, moves: list[int]) -> None:
        board = self.board
        replay(board, self._seed, moves)
        self.answers: list[str] = []
        while not board.is_over and board.game.mover != self.seat:
            move = int(self._agent([board])[0].argmax())
            self.answers.append(self.display.name_of(move))
            replay(board, self._seed, [*board.moves, move])

    @property
    def record(self) -> Record | None:
        """The last game that has a move of the person's."""
        return (self._seed, self.seat, self.board.moves) if self._turns else self._earlier

    @property
    def display(self) -> Display:
        return self.board.display(self.seat)

    @property
    def legal(self) -> list[int]:
        return [] if self.board.is_over else np.flatnonzero(self.board.legal).tolist()

    def hints(self) -> dict[int, float]:
        """The agent's value of each legal move, for the person, from the best down."""
        values = self._agent([self.board])[0] if self.legal else []
        return {move: float(values[move]) for move in sorted(self.legal, key=lambda x: -values[x])}

    @property
    def verdict(self) -> str:
        score = self.board.game.returns[self.seat]
        return "You win." if score > 0 else "The agent wins." if score < 0 else "It is a draw."


def replay(board: Board, seed: int, moves: list[int]) -> None:
    """From the start, which every game allows, and with the same dice."""
    with seeded_globals(np.random.default_rng(seed)):
        board.start(seed)
        for move in moves:
            board.move(move)

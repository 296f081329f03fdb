"""Playing by mouse: a click on a cell or a column is a move, and buttons do the rest."""

from collections.abc import Callable

import numpy as np

from ddqn_cli.errors import UsageError
from ddqn_cli.games.display import write
from ddqn_cli.games.sitting import Sitting
from ddqn_cli.types import Array

_ROW = 44  # pixels, of the line of text and of the buttons
_PANEL, _BUTTON, _TEXT, _HINT = (28, 32, 40), (62, 70, 86), (240, 240, 240), (20, 20, 20)
_WAKE_MILLISECONDS = 200  # so that Ctrl-C is heard


def play_in_window(sitting: Sitting, title: str) -> None:
    import pygame

    window = _Window(sitting)
    pygame.display.init()
    screen = pygame.display.set_mode(window.picture().shape[1::-1])
    pygame.display.set_caption(title)
    try:
        while True:
            screen.blit(pygame.surfarray.make_surface(window.picture().swapaxes(0, 1)), (0, 0))
            pygame.display.flip()
            event = pygame.event.wait(_WAKE_MILLISECONDS)
            if event.type == pygame.QUIT:
                return
            if event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
                window.click(*event.pos)
    finally:
        pygame.display.quit()


class _Window:
    def __init__(self, sitting: Sitting) -> None:
        display = sitting.display
        if (moves := display.moves()) is None or display.marks() is None:
            raise UsageError(
                "render=true needs an observation that shows a board with a plane for each "
                "player's pieces, whose cells or columns are the moves. This game's does not. "
                "Leave it out, to play in the terminal."
            )
        self._sitting, self._moves, self._cell = sitting, moves, display.cell
        self._shows_hints = False
        self._buttons: dict[str, Callable[[], object]] = {
            "Undo": sitting.take_back,
            "Hint": self._toggle_hints,
            "Swap": sitting.swap_seats,
            "New": sitting.new_game,
        }
        if display.actions > moves.size:
            self._buttons["Pass"] = lambda: self._play(moves.size)
        self._button_width = display.width * display.cell // len(self._buttons)

    def _toggle_hints(self) -> None:
        self._shows_hints = not self._shows_hints

    def _play(self, move: int) -> None:
        if move in self._sitting.legal:
            self._sitting.play(move)

    def click(self, x: int, y: int) -> None:
        height, width = self._moves.shape
        if y < height * self._cell:
            self._play(int(self._moves[y // self._cell, min(x // self._cell, width - 1)]))
        elif y >= height * self._cell + _ROW:
            buttons = list(self._buttons.values())
            buttons[min(x // self._button_width, len(buttons) - 1)]()

    def picture(self) -> Array:
        sitting, display = self._sitting, self._sitting.display
        board = display.picture()
        for move, value in sitting.hints().items() if self._shows_hints else ():
            for row, column in np.argwhere(self._moves == move)[:1]:
                write(board, f"{value:+.2f}", display.centre(row, column), self._cell / 160, _HINT)
        width = board.shape[1]
        panel = np.full((2 * _ROW, width, 3), _PANEL, np.uint8)
        write(panel, self._status(), (width // 2, _ROW // 2), 0.6, _TEXT)
        for index, label in enumerate(self._buttons):
            left = index * self._button_width
            panel[_ROW:-6, left + 4 : left + self._button_width - 4] = _BUTTON
            write(panel, label, (left + self._button_width // 2, 3 * _ROW // 2 - 3), 0.6, _TEXT)
        return np.vstack([board, panel])

    def _status(self) -> str:
        sitting = self._sitting
        if not sitting.legal:
            return sitting.verdict
        return f"Your move. Click a {'column' if sitting.display.by_column else 'cell'}."

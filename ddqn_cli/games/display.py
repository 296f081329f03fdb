"""A position as one seat sees it, as text or as a picture, and which cell stands for which move."""

from collections.abc import Mapping
from typing import Any
from unittest import mock

import cv2
import numpy as np

from ddqn_cli.envs.pictures import as_planes
from ddqn_cli.envs.self_play import board_in
from ddqn_cli.envs.spaces import entry_at
from ddqn_cli.envs.two_player import Game
from ddqn_cli.types import Array

_SIGNS = ".XOABCD"
_COLORS = [(236, 239, 244), (208, 58, 58), (240, 196, 40), (70, 160, 100), (150, 110, 200)]
_FELT, _INK = (40, 78, 150), (25, 25, 25)
_SIDE = 560  # pixels, along a board's longer side


class Display:
    def __init__(self, game: Game, seat: int, start: Any) -> None:
        """`start` is the game's first observation."""
        self._game, self._seat, self._start = game, seat, start
        self._path, self.height, self.width = board_in(game.own_space)
        space: Any = game.action_space
        self.actions, self.first = int(space.n), int(space.start)
        self.cell = _SIDE // max(self.height, self.width, 1)  # pixels
        self._state: Any = getattr(game.aec.unwrapped, "game_state", None)
        if not type(self._state).__module__.startswith("pyspiel"):
            self._state = None

    def moves(self) -> Array | None:
        """The move [height, width] that each cell stands for, if moves are cells or columns.

        One move more than there are cells is taken to be a pass.
        """
        cells = self.height * self.width
        if cells and self.actions in (cells, cells + 1):
            return np.arange(cells).reshape(self.height, self.width)
        return np.tile(np.arange(self.width), (self.height, 1)) if self.by_column else None

    @property
    def by_column(self) -> bool:
        return self.actions == self.width

    def name_of(self, move: int) -> str:
        """Its number, with OpenSpiel's name for it."""
        if self._state is None:
            return str(self.first + move)
        return f"{move} ({self._state.action_to_string(self._game.mover, move)})"

    def marks(self) -> Array | None:
        """The kind of piece [height, width] in each cell, or 0, if the observation is a board."""
        if not self.height:
            return None
        obs = self._game.seen_by(self._seat)
        if self._state is not None:  # Shimmy leaves out a game's last position
            obs = np.reshape(self._state.observation_tensor(self._seat), obs.shape)
        planes = as_planes(entry_at(obs, self._path))
        if planes.shape[2] == 1 and np.isin(planes, (-1, 0, 1, 2)).all():
            return planes[..., 0].astype(int) % 3
        if not np.isin(planes, (0, 1)).all():
            return None
        start = as_planes(entry_at(self._start, self._path))
        if start.shape[2] > 2 and (start.sum(axis=2) == 1).all():  # one plane flags empty cells
            if start.shape[2] > 3:
                return None
            counts = start.sum(axis=(0, 1))  # the players begin with as many pieces each
            planes = np.delete(planes, np.abs(counts - np.median(counts)).argmax(), axis=2)
        planes = planes[..., ~planes.all(axis=(0, 1))]  # such a plane tells whose turn it is
        planes = planes if planes.shape[2] < len(_SIGNS) else planes[..., :2]  # the rest is history
        return np.dstack([~planes.any(axis=2), planes]).argmax(axis=2)

    def text(self) -> str:
        """The game's own, or else drawn from the observation."""
        raw = self._game.aec.unwrapped
        if self._state is not None:
            kind = raw.game_type
            if kind.information.name == "PERFECT_INFORMATION" or self._state.is_terminal():
                return str(self._state).rstrip()
            if kind.provides_observation_string:
                return self._state.observation_string(self._seat).rstrip()
        if "ansi" in self._game.metadata.get("render_modes", ()):
            with mock.patch.object(raw, "render_mode", "ansi", create=True):
                return str(raw.render()).rstrip()
        if (marks := self.marks()) is None:
            obs = self._game.seen_by(self._seat)
            entries = obs.items() if isinstance(obs, Mapping) else [("observation", obs)]
            return "\n".join(f"{key}: {x}" for key, x in entries if "mask" not in key)
        moves, digits = self.moves(), len(str(self.first + self.actions - 1))
        size = digits if self.by_column else 1
        rows = [" ".join(f"{_SIGNS[mark]:>{size}}" for mark in row) for row in marks]
        if moves is not None:
            keys = [" ".join(f"{self.first + move:>{digits}}" for move in row) for row in moves]
            beside = [f"{row}    {key}" for row, key in zip(rows, keys, strict=True)]
            rows = [*rows, keys[0]] if self.by_column else beside
        return "\n".join(rows)

    def picture(self) -> Array:
        """RGB bytes, with `cell` pixels for each cell."""
        picture = np.full((self.height * self.cell, self.width * self.cell, 3), _FELT, np.uint8)
        marks = self.marks()
        for (row, column), mark in np.ndenumerate(marks) if marks is not None else ():
            centre, color = self.centre(row, column), _COLORS[min(mark, len(_COLORS) - 1)]
            cv2.circle(picture, centre, int(0.42 * self.cell), color, -1, cv2.LINE_AA)
            if mark:
                write(picture, _SIGNS[mark], centre, self.cell / 70, _INK)
        return picture

    def centre(self, row: int, column: int) -> tuple[int, int]:
        return int((column + 0.5) * self.cell), int((row + 0.5) * self.cell)


def write(
    picture: Array, text: str, centre: tuple[int, int], size: float, color: tuple[int, int, int]
) -> None:
    font, weight = cv2.FONT_HERSHEY_SIMPLEX, max(1, round(1.7 * size))
    (width, height), _ = cv2.getTextSize(text, font, size, weight)
    place = (centre[0] - width // 2, centre[1] + height // 2)
    cv2.putText(picture, text, place, font, size, color, weight, cv2.LINE_AA)

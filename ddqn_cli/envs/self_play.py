"""A game as an environment in which one agent makes every move, and a first look at one."""

from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from ddqn_cli.columns import TURN
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.base import TimeStep
from ddqn_cli.envs.gym import GymEnv
from ddqn_cli.envs.instance import Instance
from ddqn_cli.envs.pictures import layout_of
from ddqn_cli.envs.spaces import Path, Space, arrays_in, kind_of_entry, spatial_among
from ddqn_cli.envs.two_player import Game
from ddqn_cli.errors import TaskError, UsageError
from ddqn_cli.types import Action

_SURVEYED_MOVES = 300
_SMALLEST_BOARD = 20  # cells


class GameEnv(GymEnv):
    """An episode's score is that of both players together, which is 0."""

    def _open(self) -> None:
        super()._open()
        if not isinstance(game := self.env.unwrapped, Game):
            raise UsageError(
                f"env.self_play is for a PettingZoo game, and {self._settings.name} is none. "
                "Train a new run with env.self_play=auto."
            )
        self.game = game

    def definitions(self) -> tuple[object, type]:
        return super().definitions()[0], type(self.game.aec.unwrapped)

    def step(self, action: Action) -> TimeStep:
        return super().step(action)._replace(score=0.0, columns={TURN.name: self.game.turn})


class Survey(NamedTuple):
    needs_seat: bool  # the mover cannot be told from the observation, or not for certain
    can_be_copied: bool
    has_board: bool  # a grid that is large enough for convolutions to help


def survey(settings: EnvSettings) -> Survey:
    """By some random play, which also finds most rewards that do not sum to zero.

    A board is taken to be shown from the mover's side if the players mostly see it differently,
    and no move from one observation has had different results for the two.
    """
    rng, alike, is_ambiguous = np.random.default_rng(0), 0, False
    results: dict[bytes, dict[int, bytes]] = {}
    with closing(Instance(settings)) as instance:
        game = instance.env.unwrapped
        assert isinstance(game, Game)

        def view(seat: int) -> bytes:
            return _as_bytes(game.seen_by(seat), settings.mask_key)

        instance.reset(0)
        has_own_moves = instance.env.action_space == game.action_space  # no wrapper changes them
        can_be_copied = has_own_moves and _can_be_copied(game, settings.mask_key)
        for number in range(_SURVEYED_MOVES):
            seat, move = game.mover, int(rng.choice(game.legal_moves()))
            before = view(seat)
            alike += before == view(1 - seat)
            try:
                result = f"{game.play(move)} {game.turn}".encode()
            except TaskError as error:
                raise UsageError(str(error)) from None
            by_seat = results.setdefault(before + str(move).encode(), {})
            by_seat[seat] = result + (b"" if game.terminated else view(game.mover))
            is_ambiguous |= len(set(by_seat.values())) > 1
            if game.terminated or game.truncated:
                instance.reset(number + 1)
    _, height, width = board_in(game.own_space)
    needs_seat = is_ambiguous or alike > _SURVEYED_MOVES / 2
    return Survey(needs_seat, can_be_copied, height * width >= _SMALLEST_BOARD)


def board_in(space: Space) -> tuple[Path, int, int]:
    """The place of an observation's grid, with its height and width, which are 0 without one."""
    for path, entry in spatial_among(arrays_in(space), "grid").items():
        if kind_of_entry(entry) == "grid" and (layout := layout_of(entry)):
            return path, layout[1], layout[2]
    return (), 0, 0


def _can_be_copied(game: Game, mask_key: str) -> bool:
    def position(each: Game) -> list[Any]:
        return [each.legal_moves(), *(_as_bytes(each.seen_by(seat), mask_key) for seat in (0, 1))]

    before = position(game)
    try:
        other = game.copy()
        is_same = position(other) == before
        other.play(other.legal_moves()[0])
    except Exception:  # a game may hold anything
        return False
    return is_same and position(game) == before


def _as_bytes(obs: Any, mask_key: str) -> bytes:
    if isinstance(obs, dict):
        return b"".join(_as_bytes(x, mask_key) for key, x in obs.items() if key != mask_key)
    return obs.tobytes() if isinstance(obs, np.ndarray) else repr(obs).encode()

"""Who can sit at a board: a network, random play, a search, or a rule of the user's own."""

import inspect
import math
from collections.abc import Callable, Sequence

import numpy as np

from ddqn_cli import plugins
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.agent.policy import GreedyPolicy
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.registry import blamed_on_task
from ddqn_cli.envs.spaces import view_of
from ddqn_cli.envs.two_player import Game
from ddqn_cli.errors import CodeError, UsageError
from ddqn_cli.games.board import Board
from ddqn_cli.types import Array

# Values [boards, actions], of which the highest is played. An illegal move has -inf.
Player = Callable[[Sequence[Board]], Array]
_IMPATIENCE = 0.999  # for each ply, so that a search wins soon and loses late


def network_player(network: QNetwork, env: EnvSettings, board: Board) -> Player:
    """`env` holds the settings that it was trained with, and `board` is any of the game's."""
    policy, view = GreedyPolicy(network), view_of(board.env.observation_space, env)

    def play(boards: Sequence[Board]) -> Array:
        obs = np.array([view.frame(each.obs) for each in boards])[..., None]
        return policy.act(obs, np.array([each.legal for each in boards])).q

    return play


def with_true_gaps(player: Player, share: float) -> Player:
    """The same play. It gives back the `share` of each gap that advantage learning has taken."""

    def play(boards: Sequence[Board]) -> Array:
        values = player(boards)
        return values + share * np.minimum(values.max(axis=1, keepdims=True) - values, 1)

    return play


def _one_by_one(choose: Callable[[Board], int]) -> Player:
    def play(boards: Sequence[Board]) -> Array:
        values = np.full((len(boards), len(boards[0].legal)), -np.inf)
        values[np.arange(len(boards)), [choose(board) for board in boards]] = 0
        return values

    return play


random_player = _one_by_one(Board.random_move)


def search_player(depth: int, name: str) -> Player:
    """Minimax over the rewards of `depth` moves of the game `name`. It breaks ties at random."""

    def choose(board: Board) -> int:
        with blamed_on_task(name):
            legal = board.game.legal_moves()
            shuffled = board.rng.permutation(legal).tolist()
            action = _negamax(board.game, shuffled, depth, -math.inf, math.inf)[1]
        return int(np.flatnonzero(board.legal)[legal.index(action)])

    return _one_by_one(choose)


def _negamax(
    game: Game, actions: list[int], depth: int, alpha: float, beta: float
) -> tuple[float, int]:
    """The mover's value, exact between `alpha` and `beta`, and the first action that has it."""
    best = -math.inf, actions[0]
    for action in actions:
        after = game.copy()
        value = after.play(action) * _IMPATIENCE**-depth
        if depth > 1 and not (after.terminated or after.truncated):
            window = sorted(after.turn * (bound - value) for bound in (max(alpha, best[0]), beta))
            value += after.turn * _negamax(after, after.legal_moves(), depth - 1, *window)[0]
        if value > best[0] + 1e-9:
            best = value, action
        if value >= beta:
            break
    return best


def rule_player(path: str, key: str) -> Player:
    """`rule(obs)` is given the game's own observation, and `mask` and `seat` if it names them."""
    rule = plugins.load(path, key)
    if not inspect.isfunction(rule):
        raise UsageError(f"{key}={path} must name a function from an observation to an action.")
    wanted = inspect.signature(rule).parameters

    def choose(board: Board) -> int:
        offered = {"mask": board.legal.copy(), "seat": board.game.mover}
        more = {name: value for name, value in offered.items() if name in wanted}
        with plugins.blamed(f"{key}={path}"):
            action = rule(board.game.seen_by(board.game.mover), **more)
        if (move := board.number_of(action)) is None or not board.legal[move]:
            raise CodeError(
                f"{key}={path} chose {action!r}, which is no legal move. A rule that has an "
                "argument called mask is given a flag for each legal one."
            )
        return move

    return _one_by_one(choose)

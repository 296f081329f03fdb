"""The game that settings name."""

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.atari import AtariGame
from ddqn_cli.envs.game import Game
from ddqn_cli.envs.gym import GymGame


def make_game(env: EnvSettings, watched: bool = False) -> Game:
    """If `watched`, it can show pictures."""
    return GymGame(env, watched) if env.id else AtariGame(env)

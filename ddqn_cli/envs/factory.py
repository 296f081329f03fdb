"""The environment that settings name."""

from contextlib import closing

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.atari import AtariEnv
from ddqn_cli.envs.base import Env
from ddqn_cli.envs.gym import GymEnv
from ddqn_cli.envs.self_play import GameEnv
from ddqn_cli.envs.wrapped_atari import WrappedAtariEnv
from ddqn_cli.types import TaskSpec


def make_env(env: EnvSettings, watched: bool = False) -> Env:
    """If `watched`, it can show pictures."""
    if env.id:
        return (GameEnv if env.self_play else GymEnv)(env, watched)
    return WrappedAtariEnv(env) if env.wrappers else AtariEnv(env)


def task_spec(env: EnvSettings) -> TaskSpec:
    with closing(make_env(env)) as instance:
        return instance.task

"""The user's own code behind a run or its weights: is it trusted, and is it what it was?"""

from collections.abc import Collection, Sequence
from contextlib import closing

from ddqn_cli import plugins
from ddqn_cli.config.settings import EnvSettings, Settings
from ddqn_cli.envs.gym import GymEnv
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.weights import Weights
from ddqn_cli.training.callbacks import Callback


def code_hashes(settings: Settings, callbacks: Sequence[Callback] = ()) -> dict[str, str]:
    """A hash of the source behind each import path, and of each callback given as an object."""
    hashes = _task_hashes(settings.env)
    if settings.eval_env.imports != settings.env.imports:
        hashes |= _task_hashes(settings.eval_env)
    hashes |= {path: _hash_of(path, key) for path, key in settings.own_code.items()}
    return hashes | {type(each).__name__: plugins.fingerprint(type(each)) for each in callbacks}


def _task_hashes(env: EnvSettings) -> dict[str, str]:
    hashes = {wrapper.path: _hash_of(wrapper.path, "env.wrappers") for wrapper in env.wrappers}
    if env.name in env.imports:
        with closing(GymEnv(env)) as task:
            hashes[env.name] = task.fingerprint()
    return hashes


def _hash_of(path: str, key: str) -> str:
    return plugins.fingerprint(plugins.load(path, key))


def check_code(
    weights: Weights, env: EnvSettings, trust: bool, terminal: Terminal, typed: Collection[str] = ()
) -> list[str]:
    """Refuse the imports that weights ask for, unless trusted. Tells how that code changed.

    `env` is the task that they are to play, and `typed` are the paths in it that the user gave.
    """
    model = [weights.model.path] if weights.model.path else []
    asked = [path for path in env.imports if path not in typed]
    plugins.check_trusted(model + asked, weights.path, trust)
    now = {path: _hash_of(path, "model.path") for path in model} | _task_hashes(env)
    then = {name: digest for name, digest in weights.code.items() if name in now}
    changes = plugins.code_changes(then, now)
    for change in changes:
        terminal.warn(f"Since these weights were saved, {change}.")
    return changes

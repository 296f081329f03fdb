"""The user's own code behind a run or its weights: is it trusted, and is it what it was?"""

from collections.abc import Sequence

from ddqn_cli import plugins
from ddqn_cli.config.settings import EnvSettings, Settings
from ddqn_cli.envs.gym import GymEnv
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.weights import Weights
from ddqn_cli.training.callbacks import Callback


def code_hashes(settings: Settings, callbacks: Sequence[Callback] = ()) -> dict[str, str]:
    """A hash of the source behind each import path, and of each callback given as an object."""
    tasks = {env.name: env for env in (settings.env, settings.eval_env) if env.imports}
    paths = {f"{key}.path": getattr(settings, key).path for key in ("model", "loss", "callback")}
    return (
        {name: GymEnv(env).fingerprint() for name, env in tasks.items()}
        | {
            path: plugins.fingerprint(plugins.load(path, key))
            for key, path in paths.items()
            if path
        }
        | {type(each).__name__: plugins.fingerprint(type(each)) for each in callbacks}
    )


def check_code(
    weights: Weights, env: EnvSettings, trust: bool, terminal: Terminal, typed_task: bool = False
) -> list[str]:
    """Refuse the imports that weights ask for, unless trusted. Tells how that code changed."""
    model = [weights.model.path] if weights.model.path else []
    plugins.check_trusted(model + ([] if typed_task else env.imports), weights.path, trust)
    now = {path: plugins.fingerprint(plugins.load(path, "model.path")) for path in model}
    now |= {name: GymEnv(env).fingerprint() for name in env.imports}
    changes = plugins.code_changes(
        {name: x for name, x in weights.code.items() if name in now}, now
    )
    for change in changes:
        terminal.warn(f"Since these weights were saved, {change}.")
    return changes

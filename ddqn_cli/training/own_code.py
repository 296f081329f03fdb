"""The user's own code behind a run or its weights: is it trusted, and is it what it was?"""

import functools
import importlib.metadata
import json
import sys
from collections.abc import Collection, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ddqn_cli import plugins, sources
from ddqn_cli.config.arguments import as_meant
from ddqn_cli.config.secrets import texts_in, variables_in
from ddqn_cli.config.settings import EnvSettings, Settings
from ddqn_cli.envs.gym import GymEnv
from ddqn_cli.envs.self_play import GameEnv
from ddqn_cli.errors import UsageError
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.weights import Weights, code_of
from ddqn_cli.training.callbacks import Callback
from ddqn_cli.types import State


class OwnCode(NamedTuple):
    hashes: dict[str, str]  # of each import path or callback, and of each file that those import
    files: dict[str, Path]  # by module; those that are not installed

    def copies(self) -> dict[str, bytes]:
        return {sources.relative_name(*x): sources.text_of(*x) for x in self.files.items()}

    def commits(self) -> dict[str, str]:
        """That of ddqn, and that of each of the user's top-level modules, where there is one."""
        files = {module.partition(".")[0]: file for module, file in self.files.items()}
        found = {name: sources.commit_of(file) for name, file in files.items()}
        return {name: x for name, x in ({"ddqn": _our_commit()} | found).items() if x}


@functools.cache
def _our_commit() -> str | None:
    origin = importlib.metadata.distribution("ddqn").read_text("direct_url.json") or "{}"
    installed_from = json.loads(origin).get("vcs_info", {}).get("commit_id")
    return installed_from or sources.commit_of(sources.PACKAGE / "__init__.py")


def own_code(settings: Settings, callbacks: Sequence[Callback] = ()) -> OwnCode:
    parts = _task_parts(settings.env)
    if settings.eval_env.imports != settings.env.imports:
        parts |= _task_parts(settings.eval_env)
    parts |= {path: [plugins.load(path, key)] for path, key in settings.own_code.items()}
    return _identified(parts | {type(each).__name__: [type(each)] for each in callbacks})


def _task_parts(env: EnvSettings) -> dict[str, list[object]]:
    parts = {each.path: [plugins.load(each.path, "env.wrappers")] for each in env.wrappers}
    if env.name in env.imports:
        with closing((GameEnv if env.self_play else GymEnv)(env)) as task:
            parts[env.name] = [*task.definitions()]
    return parts


def _identified(parts: dict[str, list[object]]) -> OwnCode:
    defined_in = {name: sources.files_of(*things) for name, things in parts.items()}
    defining = {module: file for files in defined_in.values() for module, file in files.items()}
    # A path's own module may only hand on what another defines, with arguments of its own.
    named = [name.partition(":")[0] if ":" in name else name.rpartition(".")[0] for name in parts]
    own = sources.own_files(sources.files_of(*filter(None, map(sys.modules.get, named))) | defining)
    helpers = {
        sources.relative_name(module, file): {module: file}
        for module, file in own.items()
        if module not in defining
    }
    hashes = {name: sources.fingerprint(files) for name, files in (defined_in | helpers).items()}
    return OwnCode(hashes, own)


def check_code(
    weights: Weights, env: EnvSettings, trust: bool, terminal: Terminal, typed: Collection[str] = ()
) -> list[str]:
    """Refuse weights' imports and variables, unless trusted. Tells how their code changed.

    `env` is the task that they are to play, and `typed` are the paths in it that the user gave.
    """
    model = [weights.model.path] if weights.model.path else []
    asked = [path for path in env.imports if path not in typed]
    saved = [each.model_dump(mode="json") for each in (weights.env, weights.eval_env)]
    played = env.model_dump(mode="json")
    asked += [name for name in variables_in(played) if name in variables_in(saved)]
    plugins.check_trusted(code_of(weights.model) + asked, weights.path, trust)
    if played not in saved:
        _check_typed_arguments(played, saved)
    networks = {path: [plugins.load(path, "model.path")] for path in model}
    now = _identified(networks | _task_parts(env)).hashes
    then = {name: digest for name, digest in weights.code.items() if name in now}
    changes = plugins.code_changes(then, now)
    for change in changes:
        terminal.warn(f"Since these weights were saved, {change}.")
    return changes


def _check_typed_arguments(env: State, saved: list[State]) -> None:
    """Refuse text that was typed just now for a switch or a number of the task."""
    known = {pair for each in saved for pair in texts_in(each)}
    if typed := {key for key, text in texts_in(env) if (key, text) not in known}:
        env = env | {"kwargs": {k: x for k, x in env["kwargs"].items() if f"kwargs.{k}" in typed}}
        before, after = (dict(texts_in(x)) for x in (env, as_meant({"env": env}, {})["env"]))
        for key in typed & before.keys() - after.keys():
            raise UsageError(f"env.{key} is not text. Write true, false or a number, unquoted.")

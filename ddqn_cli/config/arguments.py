"""New arguments as the code that takes them means them: `no` for a switch is saved as false.

Saved settings do not pass through here, so a run goes on with the values that it began with.
"""

import importlib.metadata
import pkgutil
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ddqn_cli import plugins
from ddqn_cli.config.fields import as_module, flatten
from ddqn_cli.errors import UsageError

Spellings = Mapping[str, tuple[Any, str]]  # by dotted key: what YAML made of a word, and the word


def as_meant(raw: dict[str, Any], spellings: Spellings) -> dict[str, Any]:
    """Composed settings, which are yet to be checked, with the arguments of each section read."""
    sections = {key: _section(section, key, spellings) for key, section in raw.items()}
    match raw:
        case {"env": {"id": task}, "eval": {"env": dict(changes)}} if changes:
            changes = _section(changes, "eval.env", spellings, task)
            sections["eval"] = raw["eval"] | {"env": changes}
    return sections


def _section(section: Any, key: str, spellings: Spellings, task: Any = None) -> Any:
    if not isinstance(section, dict):
        return section
    if isinstance(wrappers := section.get("wrappers"), list):
        section = section | {"wrappers": [_section(x, f"{key}.wrappers", {}) for x in wrappers]}
    if isinstance(options := section.get("options"), dict):
        for name, value in flatten(options).items():
            _check_plain(value, f"{key}.options.{name}")
    if not (isinstance(kwargs := section.get("kwargs"), dict) and kwargs):
        return section

    def read(given: Any, where: str, find: Callable[[str], plugins.Kinds], name: Any) -> Any:
        kinds: plugins.Kinds = {}
        with suppress(UsageError, ValueError):  # a wrong name is explained where it is used
            kinds = find(as_module(name)) if isinstance(name, str) else {}
        if not isinstance(given, dict):
            return given
        return {k: _value(x, kinds.get(k), f"{where}.{k}", spellings) for k, x in given.items()}

    where, path = f"{key}.kwargs", section.get("path")
    if task := section.get("id", task):
        kwargs = read(kwargs, where, kinds_of_task, task)
    elif isinstance(path, list):  # callbacks, each with its arguments under its name
        paths = {re.split("[.:]", str(each))[-1]: each for each in path}
        kwargs = {k: read(x, f"{where}.{k}", _kinds_at, paths.get(k)) for k, x in kwargs.items()}
    elif key != "optim":
        kwargs = read(kwargs, where, _kinds_at, path)
    elif any(isinstance(value, str) for value in kwargs.values()):  # or PyTorch need not load
        kwargs = read(kwargs, where, _kinds_of_optimizer, section.get("name"))
    return section | {"kwargs": kwargs}


def _check_plain(value: Any, key: str) -> None:
    """Where no signature says what is meant, text such as `no` would count as true."""
    if isinstance(value, str) and plugins.SWITCHES.get(value.strip().lower()) is False:
        raise UsageError(
            f"{key}={value} would arrive as text, which Python takes for true. For a switch, "
            "write false without quotes. For that text, give the code an argument of type str."
        )


def _value(value: Any, kind: plugins.Kind | None, key: str, spellings: Spellings) -> Any:
    if kind is None or set(kind.types) <= {type(None)}:
        _check_plain(value, key)
    if kind is None or (isinstance(value, str) and plugins.refers_to_variable(value)):
        return value
    made, word = spellings.get(key, (None, ""))
    is_word = value is made and isinstance(value, bool) and word.lower() not in ("true", "false")
    if word and str in kind.types and (is_word or (kind.is_only_text and value == made)):
        return word
    if kind.is_only_text and type(value) is int:
        return str(value)
    if kind.is_only_text and isinstance(value, bool | float):
        raise UsageError(
            f"{key} takes text, but was read as {value}. Put it in quotes; in a shell, as in "
            f"{key}='\"text\"'."
        )
    return kind.read(value, key)


def _kinds_at(path: str) -> plugins.Kinds:
    return plugins.kinds_of(plugins.load(path, path))


def _kinds_of_optimizer(name: str) -> plugins.Kinds:
    if {":", "."} & set(name):
        return _kinds_at(name)
    known = {key.lower(): x for key, x in vars(plugins.load("torch.optim", name)).items()}
    return plugins.kinds_of(known.get(name.lower()))


def kinds_of_task(name: str) -> plugins.Kinds:
    import gymnasium  # only now, so that other mistakes are reported at once

    maker, spec = find_task(name)
    if spec is None:
        return plugins.kinds_of(maker)
    registered = {key: plugins.Kind((type(x),), False) for key, x in spec.kwargs.items()}
    return registered | plugins.kinds_of(maker) | plugins.kinds_of(gymnasium.make)


def find_task(name: str) -> tuple[Any, Any]:
    """The class or function that `env.id` means, and its registration. Either may be None."""
    from gymnasium import error, registry

    module, _, task = name.rpartition(":")
    if module:
        plugins.load(module, "env.id")
    if task not in registry:
        _register_plugins(task)
    if module and task not in registry and task.isidentifier():
        return plugins.load(name, "env.id"), None
    versions = (spec for spec in registry.values() if spec.id.rpartition("-v")[0] == task)
    spec = registry.get(task) or max(versions, key=lambda spec: spec.version or 0, default=None)
    maker = spec and spec.entry_point
    if isinstance(maker, str):
        with suppress(ImportError, error.Error):  # `make` explains
            maker = pkgutil.resolve_name(maker)
    return maker, spec


def _register_plugins(task: str) -> None:
    """Packages such as MinAtar announce their tasks in a way that Gymnasium no longer reads."""
    if "/" in task:
        for plugin in importlib.metadata.entry_points(group="gymnasium.envs"):
            register = plugin.load() if task.startswith(f"{plugin.name}/") else None
            if callable(register):
                register()

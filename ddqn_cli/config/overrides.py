"""`key=value` as people type it in a shell: made ready for Hydra, read, or turned into a name."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import OverrideParseException

from ddqn_cli.config.checks import implied
from ddqn_cli.config.fields import flatten, is_argument
from ddqn_cli.config.games import find_game, is_atari_id, suites
from ddqn_cli.config.secrets import masked, redacted_override
from ddqn_cli.config.units import format_count
from ddqn_cli.config.yaml_limits import excess_in
from ddqn_cli.errors import UsageError

GROUPS = ("env", "recipe", "model", "buffer", "schedule", "optim")
PATH_KEYS = {"run.dir", "output", "video", "init.weights", "init.replay", "env.rom"}
PATH_KEYS |= {"record", "baseline", "eval.baseline"}
OPEN_ENDED = re.compile(r"(eval\.env|env\.options|\w+\.kwargs)\b")  # these take any key
WHOLE = ("kwargs", "options", "params")  # sections whose own keys may hold dots
_GRAMMAR = re.compile(r"""[,'"()\[\]{}]""")
_NEEDS_QUOTES = re.compile(r"[^\w/:+.\\$%*@?| -]", re.ASCII)
_AS_TYPED = {"True": "true", "False": "false", "None": "null"}
_LONGEST_NAME = 120


def split(override: str) -> tuple[str, str]:
    """The key, without Hydra's `+` or `~`, and the value as typed."""
    key, equals, value = override.partition("=")
    if not key or not (equals or key.startswith("~")):
        hint = " A file follows --config-name." if override.endswith((".yaml", ".yml")) else ""
        raise UsageError(f"{override!r} is not of the form key=value, as in env=pong.{hint}")
    return key.lstrip("+~"), value


def with_task(overrides: Sequence[str]) -> list[str]:
    """For a new run, `env.id` alone means a Gymnasium task, and an Atari id means that game."""
    typed = dict(map(split, overrides))
    if chosen := {group: x for group, x in for_log(typed).items() if group not in typed}:
        return with_task([*(f"{group}={x}" for group, x in chosen.items()), *overrides])
    names = typed.get("env.id", "").split(",")
    if any(map(is_atari_id, names)) and typed.get("env", "gym") == "gym":
        if not all(map(is_atari_id, names)):
            raise UsageError("env.id mixes Atari games with other tasks. Make a sweep for each.")
        others = [each for each in overrides if split(each)[0] not in ("env", "env.id")]
        return with_task([f"env={typed['env.id']}", *others])
    if "-ram" in typed.get("env", "") and "env.view" not in typed:
        return [*overrides, "env.view=ram"]
    return ["env=gym", *overrides] if "env.id" in typed and "env" not in typed else list(overrides)


def for_log(given: Mapping[str, Any]) -> dict[str, str]:
    """The groups that these keys choose, if a run is to learn from a log alone."""
    if str(given.get("data.only")).lower() == "true" and given.keys() & {"env", "env.id"}:
        return {"recipe": "log"}
    has_log = given.get("data.path") not in (None, "null")
    return {"env": "log"} if has_log and not given.keys() & {"env", "env.id", "env.game"} else {}


def for_hydra(override: str, env_options: Collection[str]) -> str:
    key, value = split(override)
    if key in PATH_KEYS and (path := typed_path(key, value)):
        return f"++{key}={literal(path)}"
    if key == "env" and value[:1] != "{" and "(" not in value:  # not a dict, choice() or glob()
        names = [game for name in value.split(",") for game in _tasks(name, env_options)]
        return f"env={','.join(dict.fromkeys(names))}"
    if key == "run.label":
        return f"++{key}={literal(value)}"
    if key == "schedule.epsilon" and value[:1] != "{":
        return f"schedule.epsilon.points={value}"
    if key.startswith("data.") and "=" in override and not _GRAMMAR.search(value):
        return f"{key}={literal(value)}" if _NEEDS_QUOTES.search(value) else override
    if key == "hydra.mode":
        return f"{key}={value.upper()}"
    return f"++{key}={_as_one_value(key, value)}" if OPEN_ENDED.match(override) else override


def _as_one_value(key: str, text: str) -> str:
    """Quotes around an argument that Hydra could not read: a tuple, or unusual characters."""
    plain = re.sub(r"\$\{[^{}]*\}", "", text)
    is_text = _NEEDS_QUOTES.search(plain) and not _GRAMMAR.search(plain) and "\\=" not in text
    is_tuple = re.fullmatch(r"\(([^()]|\([^()]*\))*\)", text)
    return quoted(text) if is_argument(key) and (is_text or is_tuple) else text


def _tasks(name: str, env_options: Collection[str]) -> list[str]:
    return [name] if name in env_options else suites().get(name) or [find_game(name)]


def typed_form(value: Any) -> str:
    """A setting's value as one would type it."""
    if type(value) is int and value >= 10_000:
        return format_count(value).replace(",", "")
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def comparable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted key. Arguments have no declared type, so 1.0 among them is made the same as 1."""
    return {
        key: int(x) if is_argument(key) and isinstance(x, float) and x.is_integer() else x
        for key, x in flatten(settings).items()
    }


def portable_command(words: Iterable[str]) -> str:
    """A command for a run's record: without `run.dir` or secrets, and with relative paths."""
    words = (redacted_override(x) for x in words if not x.lstrip("+").startswith("run.dir="))

    def portable(piece: re.Match[str]) -> str:
        return relative_path(piece[0]) if Path(piece[0]).is_absolute() else piece[0]

    pieces = re.compile(r"""[^=,'"\[\]{}]+""")  # between the marks of Hydra's grammar
    shown = (relative_path(x) if Path(x).is_absolute() else pieces.sub(portable, x) for x in words)
    return shlex.join(["ddqn", *shown])


def relative_path(path: str) -> str:
    """A run folder holds no absolute path, unless it leads to another drive of Windows."""
    return os.path.relpath(path) if Path(path).drive in ("", Path.cwd().drive) else path


def typed_path(key: str, value: str) -> str | None:
    if not value:
        raise UsageError(f"{key}= is empty. Give a path, or leave the key out.")
    # A shell does not expand the ~ in run.dir=~/runs.
    return None if value == "null" else os.path.expanduser(value)  # noqa: PTH111


def literal(text: str | Path) -> str:
    """`text` quoted so that neither Hydra nor OmegaConf reads anything into it."""
    return quoted(uninterpolated(str(text)))


def quoted(text: str) -> str:
    """`text` as one value for Hydra. A `${...}` in it is still filled in."""
    mark = '"' if "'" in text else "'"  # an escaped quote within a ${...} is a mistake to Hydra
    text = re.sub(rf"(\\*)({mark}|\Z)", lambda m: m[1] * 2 + ("\\" + mark if m[2] else ""), text)
    return mark + text + mark


def uninterpolated(text: str) -> str:
    """`text` with each `${` escaped, so that OmegaConf takes it as it stands."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def name_for(overrides: Iterable[str], keys: Collection[str]) -> str:
    """The overrides of `keys` as a name that any file system takes."""
    pairs = {key: masked(key, text) for key, text in map(split, overrides)}
    words = [f"{key}={_AS_TYPED.get(pairs[key], pairs[key])}" for key in keys if key in pairs]
    name = quote(re.sub(r"\\(.)", r"\1", ",".join(words)), safe="=,+[]")  # less Hydra's escapes
    if len(name) > _LONGEST_NAME:
        return f"{name[:_LONGEST_NAME]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return name or "job"


def parse(override: str, loader: ConfigLoader | None = None) -> Override:
    if problem := excess_in(override):
        raise UsageError(f"In {split(override)[0]}, {problem}.")
    try:
        return OverridesParser.create(loader).parse_overrides([override])[0]
    except RecursionError:
        raise UsageError(f"{split(override)[0]} is nested too deep. Flatten it.") from None
    except OverrideParseException:
        raise UsageError(
            f"Cannot read {redacted_override(override)}. Write key=value without spaces, lists as "
            "[1,2], and text with unusual characters in quotes that the shell passes on: "
            "key='\"a b\"', or in a list, key='[\"a b\",c]'."
        ) from None


def read_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    """The value of each typed key, for the commands that start from saved settings."""
    values: dict[str, Any] = {}
    for override in overrides:
        key, text = split(override)
        if key in PATH_KEYS or (key == "data.path" and not _GRAMMAR.search(text)):
            values[key] = typed_path(key, text)
        elif key in ("run.label", "opponent"):
            values[key] = text
        elif key == "env":
            values["env.game"] = text
        else:
            parsed = parse(f"{key}={_as_one_value(key, text)}" if is_argument(key) else override)
            if parsed.is_sweep_override():
                shown = redacted_override(override)
                raise UsageError(f"{shown} gives several values, and only `ddqn train` sweeps.")
            values[key] = parsed.value()
    return values | implied(values)


def pop_switch(values: dict[str, Any], key: str) -> bool:
    """Take out a key that is the command's own, and not a setting of the run."""
    value = values.pop(key, False)
    if not isinstance(value, bool):
        raise UsageError(f"{key}={value}: expected true or false.")
    return value

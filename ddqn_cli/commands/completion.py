"""`ddqn completion`, and the answers to a shell's Tab key."""

import argparse
import functools
import re
from collections.abc import Iterable
from typing import Any, Literal, get_args, get_origin

import argcomplete
from argcomplete.completers import FilesCompleter

from ddqn_cli.commands.listing import TOPICS
from ddqn_cli.commands.registry import COMMANDS, form_of, keys_of_verb, parser_for
from ddqn_cli.config.fields import types_of
from ddqn_cli.config.games import all_games, suites
from ddqn_cli.config.options import EvaluateSettings
from ddqn_cli.config.overrides import GROUPS, PATH_KEYS
from ddqn_cli.config.presets import options_of
from ddqn_cli.config.settings import Settings
from ddqn_cli.errors import UsageError

SHELLS = ("bash", "zsh", "fish")


def print_hook(flags: argparse.Namespace) -> None:
    shell = " ".join(flags.words)
    if shell not in SHELLS:
        raise UsageError(f"For which shell? {form_of('completion')}")
    print(argcomplete.shellcode(["ddqn"], shell=shell))


def answer_shell() -> None:
    """The hook has put the line into the environment. This ends the process."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--version", action="store_true")
    verbs = parser.add_subparsers()
    for verb in COMMANDS:
        # argcomplete cannot follow flags that stand among the words, so here they are words too.
        flagless = verbs.add_parser(verb, add_help=False, prefix_chars="@")
        words = flagless.add_argument("words", nargs="*")
        vars(words)["completer"] = functools.partial(_candidates, verb)
    argcomplete.autocomplete(parser, always_complete_options=False)


def _candidates(verb: str, prefix: str, parsed_args: argparse.Namespace, **_: Any) -> list[str]:
    if prefix.startswith("-"):
        return re.findall(r"--[a-z-]+", parser_for(verb).format_help())
    if parsed_args.words and parsed_args.words[-1].startswith("--config"):
        return FilesCompleter()(prefix)
    if verb in ("list", "completion"):
        return list(TOPICS if verb == "list" else SHELLS)
    key, equals, value = prefix.partition("=")
    if equals and key in keys_of_verb(verb):
        return [f"{key}={each}" for each in _values(key, value)]
    keys = [f"{key}=" for key in keys_of_verb(verb)]
    if verb == "train":
        return keys
    if verb == "sequence":
        return [*all_games(), "cartpole", *keys]
    if not parsed_args.words:
        return FilesCompleter()(prefix)
    return [*FilesCompleter()(prefix), *keys] if verb == "report" else keys


def _values(key: str, typed: str) -> Iterable[str]:
    if key in PATH_KEYS:
        return FilesCompleter()(typed)
    earlier, comma, _ = typed.rpartition(",")  # of a sweep
    return (earlier + comma + choice for choice in _choices(key))


def _choices(key: str) -> Iterable[str]:
    if key in (*GROUPS, "launcher"):
        return [*options_of(key), *((*all_games(), *suites()) if key == "env" else ())]
    kind = (types_of(Settings) | types_of(EvaluateSettings)).get(key)
    if kind is bool:
        return "true", "false"
    return get_args(kind) if get_origin(kind) is Literal else ()

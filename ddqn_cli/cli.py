"""The `ddqn` command: verbs in, an exit status out.

Each verb imports what it needs when it runs, so help and mistakes never wait for PyTorch.
"""

import argparse
import importlib.metadata
import io
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from ddqn_cli.commands.help import OVERVIEW
from ddqn_cli.commands.registry import COMMANDS, form_of, keys_of_verb, parser_for
from ddqn_cli.config.secrets import scrubbed
from ddqn_cli.errors import DdqnError, Stopped, UsageError, did_you_mean


def main(argv: Sequence[str] | None = None) -> int:
    if "_ARGCOMPLETE" in os.environ:
        from ddqn_cli.commands.completion import answer_shell

        answer_shell()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a path may hold any character
    try:
        _dispatch(list(sys.argv[1:] if argv is None else argv))
    except DdqnError as error:
        print(f"Error: {scrubbed(str(error))}", file=sys.stderr)
        return error.exit_status
    except Stopped as stopped:
        return stopped.exit_status
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    except OSError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0


def _dispatch(arguments: list[str]) -> None:
    verb, *rest = arguments or ["--help"]
    if "--version" in arguments:
        print(f"ddqn {importlib.metadata.version('ddqn')}")
    elif verb in COMMANDS:
        _run(verb, rest)
    elif verb == "help" and rest and rest[0] in COMMANDS:
        parser_for(rest[0]).print_help()
    elif verb in ("--help", "-h", "help"):
        print(OVERVIEW, end="")
    else:
        hint = did_you_mean(verb, COMMANDS) or f" The commands are {', '.join(COMMANDS)}."
        raise UsageError(f"There is no command {verb!r}.{hint}")


def _run(verb: str, arguments: list[str]) -> None:
    command, flags = COMMANDS[verb], parser_for(verb).parse_intermixed_args(arguments)
    flags.arguments = arguments  # for a command that tells how to type it again
    if command.takes_run:
        path, overrides = _path_and_overrides(verb, flags.words)
        _check_keys(verb, overrides)
        _check_header(path)
        pkgutil.resolve_name(command.function)(path, overrides)
        return
    # A user's configs may add groups.
    if command.takes_configs and not flags.config_dir and flags.config_name == "train":
        _check_keys(verb, [word for word in flags.words if "=" in word])
    pkgutil.resolve_name(command.function)(flags)


def train_or_sweep(flags: argparse.Namespace) -> None:
    from ddqn_cli.config.compose import composer

    with composer(flags.words, flags.config_dir, flags.config_name) as config:
        if flags.cfg:
            config.show_config(flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            config.show_info(flags.info)
        elif flags.multirun or config.asks_for_sweep():
            plan = config.plan()
            from ddqn_cli.sweeps.sweep import sweep

            sweep(config, plan, flags.arguments)
        else:
            job = config.job()
            from ddqn_cli.commands.train import train

            train(job)


def resume_run_or_sweep(path: Path, overrides: Sequence[str]) -> None:
    from ddqn_cli.commands.resume import resume
    from ddqn_cli.sweeps.job_files import is_sweep

    if is_sweep(path):
        from ddqn_cli.sweeps.resume import resume_sweep

        resume_sweep(path, overrides)
    else:
        resume(path, overrides)


def _path_and_overrides(verb: str, words: list[str]) -> tuple[Path, list[str]]:
    # The folders of a sweep have = in their names, so a word that exists is the path too.
    paths = [word for word in words if "=" not in word or Path(word).exists()]
    paths += [word for word in words[:1] if "/" in word.partition("=")[0]]
    if not paths or not paths[0]:
        raise UsageError(f"Which run? Give the folder that `ddqn train` printed: {form_of(verb)}")
    words.remove(paths[0])
    return Path(paths[0]), words


def _check_keys(verb: str, overrides: Sequence[str]) -> None:
    from ddqn_cli.config.keys import check_keys

    check_keys(overrides, keys_of_verb(verb))


def _check_header(path: Path) -> None:
    """A file that is past a limit is refused without the wait for PyTorch."""
    from ddqn_cli.runs.header import read_header

    if path.is_file():
        read_header(path, "checkpoint" if path.name == "state.safetensors" else "weights")

"""The `ddqn` command: verbs in, an exit status out.

Each verb imports what it needs when it runs, so help and mistakes never wait for PyTorch.
"""

import importlib.metadata
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from ddqn_cli.commands import usage
from ddqn_cli.commands.listing import TOPICS, list_choices
from ddqn_cli.commands.registry import SHELLS, form_of, parser_for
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
        print(f"Error: {error}", file=sys.stderr)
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
    verbs = {
        "train": _train,
        "resume": _resume,
        "evaluate": _evaluate,
        "sequence": _sequence,
        "report": _report,
        "export": _export,
        "list": _list,
        "completion": _completion,
    }
    verb, *rest = arguments or ["--help"]
    if "--version" in arguments:
        print(f"ddqn {importlib.metadata.version('ddqn')}")
    elif verb in verbs:
        verbs[verb](rest)
    elif verb == "help" and rest and rest[0] in verbs:
        parser_for(rest[0]).print_help()
    elif verb in ("--help", "-h", "help"):
        print(usage.OVERVIEW, end="")
    else:
        hint = did_you_mean(verb, verbs) or f" The commands are {', '.join(verbs)}."
        raise UsageError(f"There is no command {verb!r}.{hint}")


def _train(arguments: list[str]) -> None:
    flags = parser_for("train").parse_intermixed_args(arguments)
    if not flags.config_dir and flags.config_name == "train":  # a user's configs may add groups
        _check_keys("train", flags.words)
    from ddqn_cli.config.compose import composer

    with composer(flags.words, flags.config_dir, flags.config_name) as config:
        if flags.cfg:
            config.show_config(flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            config.show_info(flags.info)
        elif flags.multirun or config.asks_for_sweep():
            plan = config.plan()
            from ddqn_cli.sweeps.sweep import sweep

            sweep(config, plan, arguments)
        else:
            job = config.job()
            from ddqn_cli.commands.train import train

            train(job)


def _resume(arguments: list[str]) -> None:
    path, overrides = _path_and_overrides("resume", arguments)
    from ddqn_cli.commands.resume import resume

    resume(path, overrides)


def _evaluate(arguments: list[str]) -> None:
    path, overrides = _path_and_overrides("evaluate", arguments)
    _check_header(path)
    from ddqn_cli.commands.evaluate import evaluate

    evaluate(path, overrides)


def _sequence(arguments: list[str]) -> None:
    flags = parser_for("sequence").parse_intermixed_args(arguments)
    if not flags.config_dir:
        _check_keys("sequence", [word for word in flags.words if "=" in word])
    from ddqn_cli.commands.sequence import sequence

    sequence(flags.words, flags.config_dir, arguments)


def _report(arguments: list[str]) -> None:
    words = parser_for("report").parse_args(arguments).words
    # The folders of a sweep have = in their names, so only this is taken for a key.
    overrides = [word for word in words if word.startswith("output=")]
    if not (places := [Path(word) for word in words if word not in overrides]):
        raise UsageError("Which runs? Give folders of runs or sweeps: ddqn report FOLDER ...")
    from ddqn_cli.commands.report import report

    report(places, overrides)


def _export(arguments: list[str]) -> None:
    path, overrides = _path_and_overrides("export", arguments)
    _check_header(path)
    from ddqn_cli.commands.export import export

    export(path, overrides)


def _list(arguments: list[str]) -> None:
    match parser_for("list").parse_args(arguments).words:
        case []:
            list_choices(None)
        case [topic] if topic in TOPICS:
            list_choices(topic)
        case words:
            raise UsageError(f"Cannot list {' '.join(words)}. Choose one of {', '.join(TOPICS)}.")


def _completion(arguments: list[str]) -> None:
    match parser_for("completion").parse_args(arguments).words:
        case [shell] if shell in SHELLS:
            from ddqn_cli.commands.completion import print_hook

            print_hook(shell)
        case _:
            raise UsageError(f"For which shell? {form_of('completion')}")


def _path_and_overrides(verb: str, arguments: list[str]) -> tuple[Path, list[str]]:
    words = parser_for(verb).parse_intermixed_args(arguments).words
    # The folders of a sweep have = in their names, so a word that exists is the path too.
    paths = [word for word in words if "=" not in word or Path(word).exists()]
    paths += [word for word in words[:1] if "/" in word.partition("=")[0]]
    if not paths or not paths[0]:
        raise UsageError(f"Which run? Give the folder that `ddqn train` printed: {form_of(verb)}")
    words.remove(paths[0])
    _check_keys(verb, words)
    return Path(paths[0]), words


def _check_header(path: Path) -> None:
    from ddqn_cli.runs.header import read_header

    if path.is_file():
        read_header(path, "weights")


def _check_keys(verb: str, overrides: Sequence[str]) -> None:
    from ddqn_cli.config.keys import check_keys

    check_keys(verb, overrides)

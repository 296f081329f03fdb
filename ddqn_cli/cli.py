"""The `ddqn` command: verbs in, an exit status out.

Each verb imports what it needs when it runs, so help and mistakes never wait for PyTorch.
"""

import argparse
import importlib.metadata
import io
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from ddqn_cli.commands import usage
from ddqn_cli.commands.listing import TOPICS, list_choices
from ddqn_cli.errors import DdqnError, Stopped, UsageError, did_you_mean


def main(argv: Sequence[str] | None = None) -> int:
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
    }
    verb, *rest = arguments or ["--help"]
    if "--version" in arguments:
        print(f"ddqn {importlib.metadata.version('ddqn')}")
    elif verb in verbs:
        verbs[verb](rest)
    elif verb in ("--help", "-h", "help"):
        print(usage.OVERVIEW, end="")
    else:
        hint = did_you_mean(verb, verbs) or f" The commands are {', '.join(verbs)}."
        raise UsageError(f"There is no command {verb!r}.{hint}")


def _train(arguments: list[str]) -> None:
    parser = _parser("train [key=value ...] [--multirun]", usage.TRAIN)
    parser.add_argument("--multirun", "-m", action="store_true", help="run every combination")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"], help="show the settings")
    parser.add_argument("--resolve", action="store_true", help="with --cfg: fill in ${...}")
    parser.add_argument("--package", "-p", metavar="GROUP", help="with --cfg: one group alone")
    folder = ("--config-dir", "-cd", "--config-path", "-cp")
    parser.add_argument(*folder, metavar="DIR", help="a folder of your own configs")
    parser.add_argument("--config-name", "-cn", metavar="FILE", default="train", help="YAML to run")
    info = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
    parser.add_argument(
        "--info", "-i", nargs="?", const="all", choices=info, metavar="TOPIC", help="Hydra's report"
    )
    flags = parser.parse_intermixed_args(arguments)
    if not flags.config_dir and flags.config_name == "train":  # a user's configs may add groups
        _check_keys("train", flags.words)
    from ddqn_cli.compose import composer

    with composer(flags.words, flags.config_dir, flags.config_name) as config:
        if flags.cfg:
            config.show_config(flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            config.show_info(flags.info)
        elif flags.multirun:
            plan = config.plan()
            from ddqn_cli.commands.sweep import sweep

            sweep(config, plan, arguments)
        else:
            job = config.job()
            from ddqn_cli.commands.train import train

            train(job)


def _resume(arguments: list[str]) -> None:
    path, overrides = _path_and_overrides("resume RUN", usage.RESUME, arguments)
    from ddqn_cli.commands.resume import resume

    resume(path, overrides)


def _evaluate(arguments: list[str]) -> None:
    path, overrides = _path_and_overrides("evaluate RUN_OR_WEIGHTS", usage.EVALUATE, arguments)
    from ddqn_cli.commands.evaluate import evaluate

    evaluate(path, overrides)


def _sequence(arguments: list[str]) -> None:
    parser = _parser("sequence TASK TASK ... [key=value ...]", usage.SEQUENCE)
    parser.add_argument("--config-dir", "-cd", metavar="DIR", help="a folder of your own configs")
    flags = parser.parse_intermixed_args(arguments)
    if not flags.config_dir:
        _check_keys("sequence", [word for word in flags.words if "=" in word])
    from ddqn_cli.commands.sequence import sequence

    sequence(flags.words, flags.config_dir, arguments)


def _report(arguments: list[str]) -> None:
    words = _parser("report FOLDER ... [output=DIR]", usage.REPORT).parse_args(arguments).words
    # The folders of a sweep have = in their names, so only these keys are taken for keys.
    overrides = [word for word in words if word.startswith(("output=", "trust="))]
    if not (places := [Path(word) for word in words if word not in overrides]):
        raise UsageError("Which runs? Give folders of runs or sweeps: ddqn report FOLDER ...")
    from ddqn_cli.commands.report import report

    report(places, overrides)


def _export(arguments: list[str]) -> None:
    path, overrides = _path_and_overrides("export RUN_OR_WEIGHTS", usage.EXPORT, arguments)
    from ddqn_cli.commands.export import export

    export(path, overrides)


def _list(arguments: list[str]) -> None:
    match _parser(f"list [{'|'.join(TOPICS)}]", usage.LIST).parse_args(arguments).words:
        case []:
            list_choices(None)
        case [topic] if topic in TOPICS:
            list_choices(topic)
        case words:
            raise UsageError(f"Cannot list {' '.join(words)}. Choose one of {', '.join(TOPICS)}.")


def _path_and_overrides(form: str, text: str, arguments: list[str]) -> tuple[Path, list[str]]:
    words = _parser(f"{form} [key=value ...]", text).parse_intermixed_args(arguments).words
    # The folders of a sweep have = in their names, so a word that exists is the path too.
    paths = [word for word in words if "=" not in word or Path(word).exists()]
    paths += [word for word in words[:1] if "/" in word.partition("=")[0]]
    if not paths or not paths[0]:
        raise UsageError(f"Which run? Give the folder that `ddqn train` printed: ddqn {form}")
    words.remove(paths[0])
    _check_keys(form.split()[0], words)
    return Path(paths[0]), words


def _check_keys(verb: str, overrides: Sequence[str]) -> None:
    from ddqn_cli.spelling import check_keys

    check_keys(verb, overrides)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. Settings are key=value, as in env=pong. See --help.")


def _parser(form: str, text: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="ddqn",
        usage=f"ddqn {form}",
        description=text,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    return parser

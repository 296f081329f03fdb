"""The verbs and their flags. Whatever else is typed is left in `words`."""

import argparse
from typing import NoReturn

from ddqn_cli.commands import usage
from ddqn_cli.commands.listing import TOPICS
from ddqn_cli.errors import UsageError

SHELLS = ("bash", "zsh", "fish")
VERBS = {
    "train": ("[key=value ...] [--multirun]", usage.TRAIN),
    "resume": ("RUN [key=value ...]", usage.RESUME),
    "evaluate": ("RUN_OR_WEIGHTS [key=value ...]", usage.EVALUATE),
    "sequence": ("TASK TASK ... [key=value ...]", usage.SEQUENCE),
    "report": ("FOLDER ... [output=DIR]", usage.REPORT),
    "export": ("RUN_OR_WEIGHTS [key=value ...]", usage.EXPORT),
    "list": (f"[{'|'.join(TOPICS)}]", usage.LIST),
    "completion": ("|".join(SHELLS), usage.COMPLETION),
}
_INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        hint = "Settings are key=value, as in env=pong."
        if ".yaml" in message or "--config" in message.split():
            hint = "A file of settings follows `ddqn train --config-name`."
        raise UsageError(f"{message}. {hint} See --help.")


def form_of(verb: str) -> str:
    return f"ddqn {verb} {VERBS[verb][0]}"


def parser_for(verb: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="ddqn",
        usage=form_of(verb),
        description=VERBS[verb][1],
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    if verb in ("train", "sequence"):
        folder = ("--config-dir", "-cd", "--config-path", "-cp")
        parser.add_argument(*folder, metavar="DIR", help="a folder of your own configs")
    if verb == "train":
        _add_hydra_flags(parser)
    return parser


def _add_hydra_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config-name", "-cn", metavar="FILE", default="train", help="YAML to run")
    add("--multirun", "-m", action="store_true", help="run every combination")
    add("--cfg", "-c", choices=["job", "hydra", "all"], help="show the settings")
    add("--resolve", action="store_true", help="with --cfg: fill in ${...}")
    add("--package", "-p", metavar="GROUP", help="with --cfg: one group alone")
    add(
        "--info",
        "-i",
        nargs="?",
        const="all",
        choices=_INFO,
        metavar="TOPIC",
        help="Hydra's report",
    )

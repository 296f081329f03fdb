"""Every verb, in one table. Nothing large is imported here, so that help comes at once."""

import argparse
import textwrap
from typing import NamedTuple, NoReturn

from ddqn_cli.commands import help as texts
from ddqn_cli.errors import UsageError


class Command(NamedTuple):
    form: str
    help: str
    function: str  # its import path. It takes the parsed flags, unless the command `takes_run`
    settings: str | None = None  # the class in `config` that holds its keys
    more_keys: tuple[str, ...] = ()
    takes_run: bool = False  # its function takes a path and the overrides
    takes_configs: bool = False  # it has --config-dir


COMMANDS = {
    "train": Command(
        "[key=value ...] [--multirun]",
        texts.TRAIN,
        "ddqn_cli.cli:train_or_sweep",
        "Settings",
        more_keys=("launcher",),
        takes_configs=True,
    ),
    "resume": Command(
        "RUN_OR_SWEEP [key=value ...]",
        texts.RESUME,
        "ddqn_cli.cli:resume_run_or_sweep",
        "Settings",
        more_keys=("drop_replay", "launcher"),
        takes_run=True,
    ),
    "evaluate": Command(
        "RUN_OR_WEIGHTS [key=value ...]",
        texts.EVALUATE,
        "ddqn_cli.commands.evaluate:evaluate",
        "EvaluateSettings",
        takes_run=True,
    ),
    "play": Command(
        "RUN_OR_WEIGHTS [key=value ...]",
        texts.PLAY,
        "ddqn_cli.commands.play:play",
        "PlaySettings",
        takes_run=True,
    ),
    "sequence": Command(
        "TASK TASK ... [key=value ...]",
        texts.SEQUENCE,
        "ddqn_cli.commands.sequence:sequence",
        "Settings",
        more_keys=("keep_replay",),
        takes_configs=True,
    ),
    "report": Command(
        "FOLDER ... [key=value ...]",
        texts.REPORT,
        "ddqn_cli.commands.report:report",
        "ReportSettings",
    ),
    "explain": Command(
        "RUN_OR_WEIGHTS [key=value ...]",
        texts.EXPLAIN,
        "ddqn_cli.explain.command:explain",
        "ExplainSettings",
        takes_run=True,
    ),
    "tune": Command(
        "[key=value ...]",
        texts.TUNE,
        "ddqn_cli.sweeps.tune:tune",
        "Settings",
        more_keys=("launcher", "tune.trials", "tune.seeds"),
        takes_configs=True,
    ),
    "plan": Command(
        "[key=value ...] [--multirun]",
        texts.PLAN,
        "ddqn_cli.sweeps.plan:plan",
        "Settings",
        more_keys=("launcher",),
        takes_configs=True,
    ),
    "export": Command(
        "RUN_OR_WEIGHTS [key=value ...]",
        texts.EXPORT,
        "ddqn_cli.commands.export:export",
        "ExportSettings",
        takes_run=True,
    ),
    "doctor": Command("", texts.DOCTOR, "ddqn_cli.commands.doctor:doctor"),
    "list": Command(
        "[games|suites|recipes|models]", texts.LIST, "ddqn_cli.commands.listing:list_choices"
    ),
    "completion": Command(
        "bash|zsh|fish", texts.COMPLETION, "ddqn_cli.commands.completion:print_hook"
    ),
}
_INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


def keys_of_verb(verb: str) -> list[str]:
    from ddqn_cli.config.keys import typable_keys

    command = COMMANDS[verb]
    return [*typable_keys(command.settings), *command.more_keys] if command.settings else []


def form_of(verb: str) -> str:
    return f"ddqn {verb} {COMMANDS[verb].form}"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        hint = "Settings are key=value, as in env=pong."
        if ".yaml" in message or "--config" in message.split():
            hint = "A file of settings follows `ddqn train --config-name`."
        raise UsageError(f"{message}. {hint} See --help.")

    def format_help(self) -> str:
        text = super().format_help()
        if texts.RESUMABLE_KEYS in text:
            from ddqn_cli.config.keys import RESUMABLE

            keys = textwrap.fill(", ".join(RESUMABLE), 96, subsequent_indent="  ")
            text = text.replace(texts.RESUMABLE_KEYS, keys)
        return text


def parser_for(verb: str) -> argparse.ArgumentParser:
    """Whatever is typed besides flags is left in `words`."""
    parser = _Parser(
        prog="ddqn",
        usage=form_of(verb),
        description=COMMANDS[verb].help,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    parser.set_defaults(config_name="train")
    if COMMANDS[verb].takes_configs:
        folder = ("--config-dir", "-cd", "--config-path", "-cp")
        parser.add_argument(*folder, metavar="DIR", help="a folder of your own configs")
    if verb in ("train", "tune", "plan"):
        parser.add_argument("--config-name", "-cn", metavar="FILE", help="YAML to run")
    if verb in ("train", "plan"):
        parser.add_argument("--multirun", "-m", action="store_true", help="run every combination")
    if verb == "train":
        _add_hydra_flags(parser)
    return parser


def _add_hydra_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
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

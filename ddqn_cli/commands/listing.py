"""`ddqn list`: what can be chosen."""

import argparse
import itertools
import textwrap

from ddqn_cli.config.games import all_games, suites
from ddqn_cli.config.presets import options_of
from ddqn_cli.errors import UsageError

_GROUPS = {"recipes": "recipe", "models": "model"}
TOPICS = ("games", "suites", *_GROUPS)


def list_choices(flags: argparse.Namespace) -> None:
    """One topic, with a choice at the start of each line, or an overview of all."""
    topic = " ".join(flags.words)
    if topic and topic not in TOPICS:
        raise UsageError(f"Cannot list {topic}. Choose one of {', '.join(TOPICS)}.")
    if topic == "games":
        print("\n".join(all_games()))
    elif topic == "suites":
        print(_suites())
    elif topic:
        print(_described(_GROUPS[topic]))
    else:
        for title, group in _GROUPS.items():
            print(
                f"{title.capitalize()} ({group}=NAME)\n{textwrap.indent(_described(group), '  ')}\n"
            )
        print(f"Gymnasium tasks (env=NAME)\n{textwrap.indent(_described('env'), '  ')}\n")
        print(f"Suites (env=NAME --multirun)\n{textwrap.indent(_suites(), '  ')}\n")
        games = textwrap.fill(" ".join(all_games()), 98)
        print(f"Games (env=NAME)\n{textwrap.indent(games, '  ')}")


def _suites() -> str:
    lines = (
        f"{name:<10} {len(games)} games: {' '.join(games)}" for name, games in suites().items()
    )
    return "\n".join(textwrap.fill(line, 98, subsequent_indent=" " * 11) for line in lines)


def _described(group: str) -> str:
    """Each option, with the last line of the comment that opens its file."""
    lines = []
    for name, file in options_of(group).items():
        text = file.read_text("utf-8").splitlines()
        *_, description = itertools.takewhile(lambda line: line.startswith("#"), text)
        lines.append(f"{name:<17}{description.lstrip('#')}")
    return "\n".join(sorted(lines))

"""The names of a game's opponents: `random`, `search:DEPTH`, a rule's import path, or a run."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from ddqn_cli.config.players import names_rule, rule_or_run

RANDOM, SEARCH = "random", "search:"
_DEEPEST = 12


def is_rule(name: str) -> bool:
    return not name.startswith(SEARCH) and names_rule(name)


def _checked(name: str) -> str:
    if name.startswith(SEARCH) or name == "search":
        depth = name.removeprefix(SEARCH)
        if not (depth.isdecimal() and 1 <= int(depth) <= _DEEPEST):
            raise ValueError(f"expected search:DEPTH, with a depth from 1 to {_DEEPEST}")
        return name
    return rule_or_run(name)


def _listed(given: Any) -> list[str]:
    """Where the task is no game, `auto` stays as it is, and means none."""
    if isinstance(given, str) and given.startswith("["):
        given = given.strip("[]").split(",")
    names = [str(x).strip() for x in (given if isinstance(given, list | tuple) else [given])]
    return [_checked(x) for x in dict.fromkeys(names) if x not in ("", "auto", "null", "None")]


Opponents = Annotated[tuple[str, ...], BeforeValidator(_listed)]

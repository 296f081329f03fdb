"""The names of the Atari games. Nothing here loads the emulator."""

import csv
import functools
import importlib.resources
import importlib.util
import re
import sys
from pathlib import Path

from ddqn_cli.errors import UsageError, did_you_mean

GYM = "gym"  # in place of a game: the Gymnasium task that `env.id` names
LOG = "log"  # in place of such an id: no simulator, but the spaces of a log
# ale-py ships these, but loading one ends the process: they have no one-player mode.
_UNLOADABLE = {"combat", "joust", "maze_craze", "warlords"}
_GYMNASIUM_PARTS = re.compile(
    r"^(ale_py:)?(ALE/)?|(-ram)?(NoFrameskip|Deterministic)?(-v[045])?$", re.I
)


@functools.cache
def all_games() -> list[str]:
    """The id of every ROM that loads."""
    package = importlib.util.find_spec("ale_py")
    assert package is not None
    roms = Path(str(package.origin)).with_name("roms").glob("*.bin")
    return sorted({rom.stem for rom in roms} - _UNLOADABLE)


def data_table(name: str) -> list[dict[str, str]]:
    """The rows of one of the shipped tables about the games."""
    table = importlib.resources.files("ddqn_cli") / "data" / name
    return list(csv.DictReader(table.read_text("utf-8").splitlines()))


@functools.cache
def suites() -> dict[str, list[str]]:
    """The games of each standard suite."""
    found: dict[str, list[str]] = {}
    for row in data_table("atari_suites.csv"):
        found.setdefault(row["suite"], []).append(row["game"])
    return found | {"atari57": [row["game"] for row in data_table("atari_scores.csv")]}


def find_game(name: str) -> str:
    """The ROM id for `space_invaders`, `SpaceInvaders`, `ALE/SpaceInvaders-v5` and the like."""
    wanted = _letters(_GYMNASIUM_PARTS.sub("", name))
    for game in all_games():
        if _letters(game) == wanted:
            return game
    if wanted in suites():
        raise UsageError(
            f"{name} is a suite of games. Sweep it: ddqn train env={wanted} --multirun"
        )
    if wanted in map(_letters, _UNLOADABLE):
        raise UsageError(f"The emulator cannot run {name} for one player. See `ddqn list games`.")
    hint = did_you_mean(wanted, [*all_games(), *suites(), "cartpole", "tictactoe", "connect_four"])
    raise UsageError(
        f"There is no game called {name!r}.{hint} "
        f"See `ddqn list games`. A Gymnasium task is env=gym env.id={name}."
    )


def is_game(name: str) -> bool:
    return _letters(_GYMNASIUM_PARTS.sub("", name)) in map(_letters, all_games())


def is_atari_id(name: str) -> bool:
    """Whether it is one of the ids under which Gymnasium knows an Atari game."""
    spec = sys.modules["gymnasium"].registry.get(name) if "gymnasium" in sys.modules else None
    if spec and "ale_py" not in str(spec.entry_point):  # a program has registered its own
        return False
    return bool(re.match(r"(ale_py:)?(ALE/.*|[\w-]+-v[04]$)", name)) and is_game(name)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())

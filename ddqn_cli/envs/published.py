"""Published scores of the Atari games, and scores as shares of a human's."""

import csv
import functools
import importlib.resources
import importlib.util

FULL_EPISODE = 108_000  # frames: the cap under which the published and the human scores were taken


def human_normalized(game: str, score: float) -> float | None:
    """0 for random play and 1 for a human tester; None outside the 57 games that have both."""
    if (row := published_scores(game)) is None:
        return None
    return (score - row["random"]) / (row["human"] - row["random"])


def published_scores(game: str) -> dict[str, float] | None:
    """Of `random`, `human`, `dqn` and `double_dqn`, by Wang et al. 2016 (arXiv 1511.06581)."""
    row = _published_table().get(game)
    return {name: float(cell) for name, cell in row.items() if name != "game"} if row else None


@functools.cache
def _published_table() -> dict[str, dict[str, str]]:
    table = importlib.resources.files("ddqn_cli") / "data" / "atari_scores.csv"
    return {row["game"]: row for row in csv.DictReader(table.read_text("utf-8").splitlines())}

"""Published scores of the Atari games, and scores as shares of a human's."""

import functools

import numpy as np

from ddqn_cli.config.games import data_table
from ddqn_cli.types import Array

DOPAMINE_AGENTS = {
    "dqn": "DQN",
    "dqn_adam": "DQN with Adam",
    "c51": "C51",
    "qr_dqn": "QR-DQN",
    "iqn": "IQN",
    "rainbow": "Rainbow",
}
DOPAMINE_RECIPES = {"dopamine_dqn": "dqn_adam", "dopamine_rainbow": "rainbow"}
PAPER_FRAMES = 200_000_000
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
    return {row["game"]: row for row in data_table("atari_scores.csv")}


def dopamine_curve(agent: str, game: str) -> tuple[Array, Array] | None:
    """Frames, and the mean score of the training episodes in the million frames before each."""
    if (row := _dopamine_table().get((agent, game))) is None:
        return None
    frames, scores = np.array([cell for cell in row.items() if cell[0].isdecimal()], float).T
    return frames, scores


def dopamine_score(agent: str, game: str, frames: float) -> float | None:
    """On a straight line between the curve's points; None before its first."""
    curve = dopamine_curve(agent, game)
    return float(np.interp(frames, *curve)) if curve and frames >= curve[0][0] else None


@functools.cache
def _dopamine_table() -> dict[tuple[str, str], dict[str, str]]:
    return {(row["agent"], row["game"]): row for row in data_table("dopamine_curves.csv")}


def subset_weights() -> dict[str, dict[str, float]]:
    """By suite and game: the weights that estimate the 57-game median (Aitchison et al. 2023)."""
    weights: dict[str, dict[str, float]] = {}
    for row in data_table("atari_suites.csv"):
        if row["weight"]:
            weights.setdefault(row["suite"], {})[row["game"]] = float(row["weight"])
    return weights

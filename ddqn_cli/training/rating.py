"""A rating of a run's saved weights, from games of each against each."""

import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ddqn_cli.config.settings import Settings
from ddqn_cli.errors import DamagedFileError
from ddqn_cli.games.board import open_boards
from ddqn_cli.games.match import Match
from ddqn_cli.games.players import network_player
from ddqn_cli.games.tally import Tally, elo
from ddqn_cli.runs.archive import write_json
from ddqn_cli.runs.curves import curve_path
from ddqn_cli.runs.directory import RunRecord
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.weights import numbered_weights, read_own_weights
from ddqn_cli.seeding import RngStream, generator, seeded_globals
from ddqn_cli.training.networks import load_network

_MOST_PLAYERS, _MOST_GAMES = 10, 20  # the latter for each pair


def rate(run: Path, record: RunRecord, terminal: Terminal, on_step: Callable[[], None]) -> None:
    """Write `curves/rating.json`, if there are weights to compare."""
    files = sorted(numbered_weights(run).items())
    if len(files) < 2:
        return
    places = np.linspace(0, len(files) - 1, min(len(files), _MOST_PLAYERS)).round().astype(int)
    chosen = dict(files[place] for place in places)
    games = min(_MOST_GAMES, record.settings.eval.episodes or _MOST_GAMES)
    try:
        points = _round_robin(list(chosen.values()), record.settings, games, on_step)
    except DamagedFileError as error:
        terminal.warn(f"The weights were not rated: {error}")
        return
    ratings = dict(zip(chosen, elo(points).round().astype(int).tolist(), strict=True))
    rows = [{"frames": frames, "rating": rating} for frames, rating in ratings.items()]
    path = curve_path(run, "rating")
    path.parent.mkdir(exist_ok=True)
    write_json(path, {"run": record.id, "games": games, "points": rows})
    listed = " ".join(map(str, ratings.values()))
    terminal.info(f"Elo ratings of the saved weights, oldest first: {listed}")


def _round_robin(
    files: list[Path], settings: Settings, games: int, on_step: Callable[[], None]
) -> np.ndarray:
    """What each has scored against each other, with half a point for a draw."""
    points, rng = np.zeros((len(files), len(files))), generator(settings.seed, RngStream.RATING)
    match = Match(games, settings.eval.opening, on_step=lambda _: on_step())
    count = min(games, settings.eval.num_envs)
    with seeded_globals(rng), open_boards(settings.eval_env, count) as boards:
        saved = (read_own_weights(file, settings) for file in files)
        networks = (load_network(weights, boards[0].task, "cpu") for weights in saved)
        players = [network_player(network, settings.env, boards[0]) for network in networks]
        for one, other in itertools.combinations(range(len(files)), 2):
            outcomes = match.play(players[one], players[other], boards, rng)
            wins, draws, losses = Tally.of([each.episode.score for each in outcomes])
            points[one, other], points[other, one] = wins + draws / 2, losses + draws / 2
    return points

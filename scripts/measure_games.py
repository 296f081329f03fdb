"""Trains games by self-play on one core, and adds their results to docs/measurements/games.csv.

python scripts/measure_games.py tictactoe --seeds 0,1,2,3,4

A game is tictactoe, connect_four, or the name of one of OpenSpiel's.
"""

import argparse
import csv
import json
import sys
import time
from pathlib import Path

import ddqn_cli
from ddqn_cli.cli import main as ddqn
from ddqn_cli.games.board import Board
from ddqn_cli.runs.directory import read_record

TABLE = Path(__file__).parents[1] / "docs/measurements/games.csv"
COLUMNS = ["game", "seed", "frames", "cpu_seconds", "opponent", "wins", "draws", "losses"]
EVERY_LINE = "every line"


def lines(run: Path) -> list[float]:
    """The policy's result in every game that an opponent can play, from both seats."""
    policy, board = ddqn_cli.load_policy(run), Board(read_record(run).settings.env)

    def results(seat: int, moves: list[int]) -> list[float]:
        board.start(0)
        for move in moves:
            board.move(move)
        if board.is_over:
            return [board.game.returns[seat]]
        choices = [policy.act(board.obs)] if board.game.mover == seat else board.game.legal_moves()
        return [result for move in choices for result in results(seat, [*moves, move])]

    return results(0, []) + results(1, [])


def measure(game: str, seed: int, flags: argparse.Namespace) -> list[list[object]]:
    task = ["env.id=shimmy:OpenSpielCompatibilityV0", f"env.kwargs.game_name={game}"]
    task = [f"env={game}"] if game in ("tictactoe", "connect_four") else task
    run, began = flags.folder / f"{game}-{seed}", time.process_time()
    if run.exists():
        sys.exit(f"{run} exists, so its training cannot be timed. Move it away.")
    if status := ddqn(["train", *task, f"seed={seed}", "threads=1", *flags.keys, f"run.dir={run}"]):
        sys.exit(status)
    about = [game, seed, read_record(run).frames, round(time.process_time() - began)]
    if game == "tictactoe":
        found = lines(run)
        return [[*about, EVERY_LINE, *map(found.count, (1, 0, -1))]]
    rows, output = [], run / "scores.json"
    for opponent in ("random", f"search:{flags.depth}"):
        keys = [f"opponent={opponent}", f"episodes={flags.games}", f"output={output}"]
        if status := ddqn(["evaluate", str(run), *keys, "threads=1", "trust=true"]):
            sys.exit(status)
        scores = json.loads(output.read_text())
        rows.append([*about, opponent, *(scores[key] for key in COLUMNS[-3:])])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("game")
    parser.add_argument("keys", nargs="*", help="of `ddqn train`")
    parser.add_argument("--seeds", default="0", help="separated by commas (%(default)s)")
    parser.add_argument("--games", type=int, default=200, help="for each opponent (%(default)s)")
    parser.add_argument("--depth", type=int, default=4, help="of the search (%(default)s)")
    parser.add_argument("--folder", type=Path, default="outputs/games", help="(%(default)s)")
    flags = parser.parse_intermixed_args()
    for seed in map(int, flags.seeds.split(",")):
        rows = measure(flags.game, seed, flags)
        header = [] if TABLE.exists() else [COLUMNS]
        with TABLE.open("a", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([*header, *rows])


if __name__ == "__main__":
    main()

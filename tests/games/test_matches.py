"""Opponents, matches and ratings."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

from ddqn_cli.games import players
from ddqn_cli.games.board import open_boards
from ddqn_cli.games.match import Match
from ddqn_cli.games.tally import Tally, elo
from ddqn_cli.runs.weights import numbered_weights, read_weights, write_weights
from tests.games.test_self_play import AGAIN, NIM, SHORT, best_value
from tests.support import ddqn, settings_for, train


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("game") / "run", "env=tictactoe", base=SHORT)


def searched(task, moves, depth):
    """The moves that a search makes there, over several draws."""
    with open_boards(settings_for(*task.split()).env, 1) as (board,):
        board.start(0)
        for move in moves:
            board.move(move)
        search = players.search_player(depth, "the game")
        return {int(search([board]).argmax()) for _ in range(8)}


def test_a_search_sees_exactly_as_far_as_its_depth():
    assert searched("env=connect_four", [0, 6, 0, 6, 0, 6], 1) == {0}
    assert len(searched("env=connect_four", [0, 6, 0, 6, 0], 1)) > 1
    assert searched("env=connect_four", [0, 6, 0, 6, 0], 2) == {0}
    assert searched("env=connect_four", [2, 2, 3, 3], 3) == {1, 4}  # an open three
    assert not searched("env=connect_four", [2, 2, 3], 3) <= {1, 4}
    assert searched("env=connect_four", [2, 2, 3], 4) == {1, 4}


@pytest.mark.parametrize("heap", [3, 4, 5, 6, 7])
def test_a_search_knows_whose_turn_it_is(heap):
    values = [-best_value(heap - 1, 0.999), best_value(heap - 2, 0.999)]
    best = {move for move in (0, 1) if values[move] == max(values)}
    assert searched(f"{AGAIN} env.kwargs.heap={heap}", [], 7) == best


def test_both_players_take_both_sides_of_each_opening():
    perfect = players.rule_player("tests.two_players:perfect_nim", "opponent")
    found = []
    for count in (1, 5):
        with open_boards(settings_for(NIM).env, count) as boards:
            games = Match(20, opening=2).play(perfect, perfect, boards, np.random.default_rng(0))
        found.append([game.episode.score for game in games])
    assert found[0] == found[1]
    assert [game.moved_first for game in games] == [True, False] * 10
    assert found[0][::2] == [-score for score in found[0][1::2]]
    assert set(found[0][::2]) == {-1, 1}
    assert [game.episode.info["prize"] for game in games] == found[1]


def test_an_opening_leaves_two_moves():
    slow = players.rule_player("tests.rules:first_action", "opponent")
    with open_boards(settings_for(NIM).env, 1) as boards:
        games = Match(8, opening=50).play(slow, slow, boards, np.random.default_rng(0))
    assert all(game.estimates for game in games)


def test_intervals_and_ratings_are_the_known_ones():
    assert Tally.of([1, 0.5, 0, -2]) == (2, 1, 1)
    assert Tally(50, 10, 40).interval == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert Tally(10, 0, 0).interval == pytest.approx((0.7225, 1), abs=1e-4)
    three_to_one = 400 * math.log10(3)
    points = np.array([[0, 24.5, 9.5], [74.5, 0, 24.5], [89.5, 74.5, 0]])
    assert elo(points) == pytest.approx([0, three_to_one, 2 * three_to_one])


def test_evaluate_plays_rules_and_runs(run):
    names = f"[tests.two_players:last_legal,{run}]"
    assert ddqn("evaluate", run, f"opponent={names}", "episodes=6", "output=out.json") == 0
    found = json.loads(Path("out.json").read_text())
    assert found["wins"] + found["draws"] + found["losses"] == len(found["scores"]) == 12
    rule, itself = found["protocol"]["opponent"]
    assert not Path(itself).is_absolute()
    assert found[f"vs.{itself}.first.wins"] == found[f"vs.{itself}.second.losses"]
    assert found[f"vs.{rule}.wins"] == found["scores"][:6].count(1)


def test_a_saved_rule_needs_trust_and_an_illegal_move_is_named(tmp_path, capsys):
    rule = "eval.opponent=tests.two_players:last_legal"
    run = train(tmp_path / "run", "env=tictactoe", rule, base=SHORT)
    for verb in ("evaluate", "resume"):
        assert ddqn(verb, run) == 2
        assert "trust=true" in capsys.readouterr().err
    assert ddqn("evaluate", run, "opponent=tests.two_players:take_two") == 1
    assert "chose 1, which is no legal move" in capsys.readouterr().err


def test_one_file_among_a_runs_weights_cannot_bring_code_of_its_own(run, capsys):
    copy = shutil.copytree(run, Path("copy"))
    Path("stranger.py").write_text("open('imported', 'w').close()")
    weights = read_weights(min(numbered_weights(copy).values()))
    model = weights.model.model_copy(update={"path": "stranger:Torso"})
    write_weights(weights.model_copy(update={"model": model}))
    assert ddqn("evaluate", copy, "weights=all", "episodes=2", "opponent=random") == 0
    assert capsys.readouterr().err.count("names other code for its network") == 2  # and the rating
    assert not Path("imported").exists()


def test_a_report_plots_opponents_and_ratings_and_not_self_play(run):
    assert ddqn("report", run, "output=out") == 0
    plots = {file.stem for file in Path("out").glob("*.png")}
    assert plots == {"games-1", "games-2", "games-rating", "evaluations", "metrics"}
    assert "<td>search:2</td>" in Path("out/report.html").read_text()

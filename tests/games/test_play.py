"""`ddqn play`, by typed lines and by mouse."""

import io
from pathlib import Path

import av
import pygame
import pytest

from ddqn_cli.games.sitting import Sitting
from tests.games.test_self_play import AGAIN, SHORT
from tests.support import ddqn, train

UNJUDGED = [*(key for key in SHORT if not key.startswith("eval.")), "eval.every=0"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    tasks = {"cells": "env=tictactoe", "columns": "env=connect_four", "heap": AGAIN}
    folder = tmp_path_factory.mktemp("games")
    return {name: train(folder / name, task, base=UNJUDGED) for name, task in tasks.items()}


@pytest.fixture
def typing(monkeypatch, capsys):
    """What is shown before the first prompt, and after each."""

    def play(lines, *arguments):
        capsys.readouterr()
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        assert ddqn("play", *arguments) == 0
        return capsys.readouterr().out.split("Your move: ")

    return play


def test_mistakes_are_asked_again_and_a_move_can_be_taken_back(runs, typing):
    shown = typing(["u", "5", "5", "9", "five", "", "hint", "UNDO"], runs["cells"])
    assert "no move to take back" in shown[1]
    assert "The agent plays" in shown[2]
    assert "X    3 4 5" in shown[2]
    assert all("is not a legal move" in text for text in shown[3:7])
    assert shown[7].count(": ") == 7
    assert ". . .    3 4 5" in shown[8]
    assert "Legal moves: 0, 1, 2, 3, 4, 5, 6, 7, 8" in shown[8]


def test_the_person_picks_the_seat(runs, typing):
    shown = typing(["swap", "quit", "3"], runs["columns"], "seat=second")
    assert ["The agent plays" in text for text in shown] == [True, False, False]
    assert [text.count("O") for text in shown[1:]] == [0, 0]


def test_an_extra_turn_stays_with_the_person(runs, typing):
    shown = typing(["1", "1", "1", "0"], runs["heap"], "trust=true")
    assert "The agent plays" not in "".join(shown)
    assert "observation: 1" in shown[3]
    assert "The agent wins." in shown[4]


def test_a_video_holds_the_moves_that_stood(runs, typing):
    typing(["0", "undo", "3"], runs["columns"], "video=game.mp4")
    with av.open("game.mp4") as video:
        assert len(list(video.decode())) == 1 + 2 + 4  # the start, two moves, and two seconds
    typing(["0", "undo"], runs["columns"], "video=none.mp4")
    assert not Path("none.mp4").exists()


@pytest.mark.parametrize(("name", "move", "undo"), [("cells", 5, 610), ("columns", 6, 530)])
def test_a_click_is_a_move(name, move, undo, runs, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    clicks = [(500, 280), (200, undo), (50, undo)]  # a move, the hints, and back
    events = [pygame.event.Event(pygame.MOUSEBUTTONDOWN, button=1, pos=x) for x in clicks]
    screens, played, play = [], [], Sitting.play

    def wait(milliseconds):
        screens.append(pygame.image.tobytes(pygame.display.get_surface(), "RGB"))
        return events.pop(0) if events else pygame.event.Event(pygame.QUIT)

    monkeypatch.setattr(pygame.event, "wait", wait)
    monkeypatch.setattr(Sitting, "play", lambda self, x: (played.append(x), play(self, x)))
    assert ddqn("play", runs[name], "render=true") == 0
    assert played == [move]
    assert len(set(screens)) == 4


def test_what_cannot_be_played_is_refused(runs, monkeypatch, capsys):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert ddqn("play", "demo") == 2
    assert "no two-player game" in capsys.readouterr().err
    assert ddqn("play", runs["heap"], "trust=true", "render=true") == 2
    assert "play in the terminal" in capsys.readouterr().err

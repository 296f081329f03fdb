import io
from types import SimpleNamespace

import pytest
from rich.console import Console

from ddqn_cli.runs import progress


@pytest.fixture
def clock(monkeypatch):
    def tells(*times):
        monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=iter(times).__next__))

    return tells


def test_the_bar_and_the_lines_give_the_pace_without_the_pauses(clock):
    clock(0, 1, 1.1, 101, 102)
    lines, screen = [], io.StringIO()
    console = Console(file=screen, force_terminal=True, width=100)
    with progress.Progress(1000, "frames", lines.append, console) as bar:
        bar.show(0)
        bar.show(100, "score 3")
        bar.show(110, "too soon")
        bar.show(100, "evaluating", paused=True)
        bar.show(200, "[score] 4")
    assert lines == [
        "100/1,000 frames  100/s  0:00:09 left  score 3",
        "100/1,000 frames  100/s  0:00:09 left  evaluating",
    ]
    assert "200/1,000 frames  100/s  0:00:08 left  [score] 4" in screen.getvalue()
    assert "too soon" not in screen.getvalue()


def test_time_left_never_comes_from_the_rate_of_a_warm_up(clock):
    clock(0, 20, 40, 60, 80)
    bar = progress.Progress(90_000, "frames", (lines := []).append, None)
    bar.show(16, warming_up=True)
    bar.show(40_000, warming_up=True)
    bar.show(40_000, "evaluating", paused=True, warming_up=True)
    bar.show(52_000)
    bar.show(54_000)
    assert lines == [
        "16/90,000 frames  warming up",
        "40,000/90,000 frames  warming up",
        "40,000/90,000 frames  warming up  evaluating",
        "52,000/90,000 frames",
        "54,000/90,000 frames  100/s  0:06:00 left",
    ]


def test_the_first_line_comes_with_the_first_progress(clock):
    clock(0, 0.01, 0.02, 0.03)
    bar = progress.Progress(30, "episodes", (lines := []).append, None)
    for done in (0, 0, 1, 2):
        bar.show(done)
    assert lines == ["1/30 episodes"]

import io
from types import SimpleNamespace

from rich.console import Console

from ddqn_cli.runs import progress


def test_the_bar_and_the_lines_give_the_pace_without_the_pauses(monkeypatch):
    times, lines, screen = iter([0, 1, 1.1, 101, 102]), [], io.StringIO()
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(times)))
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

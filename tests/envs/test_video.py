from pathlib import Path

import av
import numpy as np
import pygame
import pytest
from PIL import Image

from ddqn_cli import evaluate
from tests.support import FORK, GYM, HARD, ddqn, results, slow, train

SHORT = ["episodes=2", "threads=1", "epsilon=0.5", "env.max_episode_frames=240"]


def frames_of(path):
    with av.open(f"file:{path}") as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


@pytest.mark.parametrize(("suffix", "count"), [("mp4", 240), ("gif", 80), *slow(("webm", 240))])
def test_a_video_has_the_first_game_in_colour_and_changes_no_score(suffix, count, straight):
    path = Path(f"new folder/a:é=1,.{suffix}")
    assert evaluate(straight, [*SHORT, f"video={path}"]) == evaluate(straight, SHORT)
    frames = frames_of(path)
    assert (len(frames), frames[0].shape) == (count, (420, 320, 3))
    assert np.abs(frames[-1][200, 8].astype(int) - (144, 72, 17)).max() < 8  # Pong's brown
    assert list(path.parent.iterdir()) == [path]


def test_q_values_stand_beside_the_game(straight):
    evaluate(straight, [*SHORT, "video=v.gif", "q_values=true"])
    with Image.open("v.gif") as gif:
        assert (gif.size, gif.info["duration"]) == ((580, 420), 50)
    panels = {frame[:, 320:].tobytes() for frame in frames_of("v.gif")}
    assert len(panels) > 3


@pytest.mark.parametrize("task", ["CartPole-v1", "tests.tasks:Noise env.kwargs.space=grid"])
def test_a_task_is_shown_as_it_renders_or_as_it_is_seen(task):
    keys = [*f"env.id={task}".split(), "env.max_episode_frames=6", "schedule.frames=440"]
    run = train(Path("run"), *keys, base=GYM)
    evaluate(run, "episodes=1 trust=true video=v.mp4")
    frames = frames_of("v.mp4")
    assert len(frames) == 6
    assert np.ptp(frames[0]) > 100


def test_what_cannot_be_shown_is_refused(straight, monkeypatch, capsys):
    assert ddqn("evaluate", straight, "video=v.avi") == 2
    run = train(Path("run"), "schedule.frames=440", base=FORK)
    assert ddqn("evaluate", run, "trust=true", "video=v.mp4") == 2
    assert "no picture to show" in capsys.readouterr().err
    monkeypatch.setenv("SDL_VIDEODRIVER", "no such driver")
    assert ddqn("train", *HARD, "env.render=true") == 2
    assert "no display" in capsys.readouterr().err
    assert list(Path().iterdir()) == [run]


def test_a_window_changes_no_result_even_if_it_is_closed(straight, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    colors, flip = [], pygame.display.flip

    def look_and_then_close():
        colors.append(tuple(pygame.display.get_surface().get_at((8, 200)))[:3])
        flip()
        if len(colors) == 5:
            pygame.event.post(pygame.event.Event(pygame.QUIT))

    monkeypatch.setattr(pygame.display, "flip", look_and_then_close)
    assert results(train(Path("run"), "env.render=true", base=HARD)) == results(straight)
    assert len(colors) == 5
    colors.clear()
    assert evaluate(straight, [*SHORT, "render=true"]) == evaluate(straight, SHORT)
    assert colors[-1] == (144, 72, 17)


def test_q_values_stand_beside_every_episode_in_a_window(straight, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    shown = []
    monkeypatch.setattr(
        pygame.display,
        "flip",
        lambda: shown.append(pygame.surfarray.array3d(pygame.display.get_surface())),
    )
    evaluate(
        straight,
        [*SHORT, "env.max_episode_frames=24", "num_envs=1", "render=true", "q_values=true"],
    )
    assert (len(shown), shown[0].shape) == (48, (580, 420, 3))
    assert len({picture[320:].tobytes() for picture in shown[24:]}) > 1

import json
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from ddqn_cli.commands.evaluate import evaluate
from ddqn_cli.runs.archive import read_archive, write_archive
from tests.support import HARD, contents, ddqn, train


def test_a_run_and_its_lone_weights_file_play_the_same_games(finished, straight, capsys):
    shutil.copy(finished / "weights/latest.safetensors", "lone")
    assert ddqn("evaluate", finished, "episodes=3", "output=new folder/a=b,é.json") == 0
    assert "latest weights" in capsys.readouterr().out
    report = json.loads(Path("new folder/a=b,é.json").read_text())
    assert report["scores"] == evaluate(Path("lone"), ["episodes=3"])["scores"]
    assert (report["episodes"], report["mean"]) == (3, statistics.fmean(report["scores"]))
    assert report["human_normalized"] == pytest.approx((report["mean"] + 20.7) / 35.3)
    assert (report["protocol"]["sticky_prob"], report["protocol"]["epsilon"]) == (0.25, 0.001)
    assert report["average_updates"] == 400
    assert contents(finished) == contents(straight)


def test_a_typed_key_beats_the_saved_one(straight):
    report = evaluate(straight, ["episodes=1", "epsilon=1", "env.max_episode_frames=10steps"])
    assert (report["lengths"], report["protocol"]["epsilon"]) == ([40], 1)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("epsiodes=3", "Did you mean episodes?"),
        ("episodes=0", "episodes=0"),
        ("env.screen_size=84", "Use the same value"),
        ("env=boxing", "does not fit this network"),
        ("output=.", "is a folder"),
        ("output=finished/run.json", "not a file to overwrite"),
        ("env.clip_rewards=false", "acts on learning alone"),
        ("env.life_loss_terminal=false", "acts on learning alone"),
        ("num_envs=2 env.num_envs=3", "are one setting"),
    ],
)
def test_mistakes(typed, message, finished, capsys):
    assert ddqn("evaluate", finished, *typed.split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (b"PK\x03\x04 a pickle in a zip", "is not a ddqn weights file"),
        (safetensors.numpy.save({"x": np.ones(3)}), "is not a ddqn weights file"),
    ],
)
def test_a_file_that_holds_no_weights_of_ours_is_named(data, message, capsys):
    if data is not None:
        Path("file").write_bytes(data)
    assert ddqn("evaluate", "file") == 2
    error = capsys.readouterr().err
    assert error.startswith("Error: file ")
    assert message in error


@pytest.mark.parametrize(
    ("group", "key", "value"), [("model", "hidden", [10**6] * 3), ("env", "screen_size", 10**6)]
)
def test_an_absurd_header_is_refused_before_memory_is_taken(group, key, value, straight, capsys):
    content = read_archive(straight / "weights/best.safetensors", "weights").content
    content[group][key] = value
    write_archive(Path("absurd"), "weights", content)
    assert ddqn("evaluate", "absurd") == 2
    assert capsys.readouterr().err.startswith("Error: absurd ")


def test_another_runs_weights_in_the_folder_are_noticed(finished, capsys):
    other = train(Path("other"), "optim.lr=0.01", "schedule.frames=440", "eval.every=0", base=HARD)
    shutil.copy(other / "weights/latest.safetensors", finished / "weights")
    assert ddqn("evaluate", finished) == 2
    assert "latest.safetensors belongs to another run" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("[" * 100_000, "more than 100 deep"),
        ('{"a":' * 200 + "1" + "}" * 200, "more than 100 deep"),
        (json.dumps({"a": [0] * 10**6}), "over 2,000,000 bytes"),
    ],
    ids=["very deep", "deep", "large"],
)
def test_a_header_past_a_limit_is_refused(header, message, capsys):
    safetensors.numpy.save_file({}, "file", {"ddqn": header})
    assert ddqn("evaluate", "file") == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("target", ["output=f.json", "video=f.mp4", "video=f.gif", "video=f.webm"])
def test_it_replaces_a_file_of_its_own_and_no_other(target, straight, capsys):
    command = ["evaluate", straight, "episodes=1", "env.max_episode_frames=8", target]
    assert (ddqn(*command), ddqn(*command)) == (0, 0)
    file = Path(target.partition("=")[2])
    file.write_bytes(edited := file.read_bytes() + b" ")
    assert ddqn(*command) == 2
    assert "has been edited" in capsys.readouterr().err
    assert file.read_bytes() == edited


def test_the_shipped_agent_wins_points_at_pong():
    assert (
        ddqn("evaluate", "demo", "episodes=1", "env.max_episode_frames=1500", "output=s.json") == 0
    )
    assert json.loads(Path("s.json").read_text())["mean"] >= 2

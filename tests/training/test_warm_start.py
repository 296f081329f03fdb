import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import SMOKE, column, contents, ddqn, network, record, results, train

IDLE = ["schedule.update_every=0", "eval.every=0", "seed=9"]


def test_a_new_run_begins_with_the_weights_and_the_replay_of_an_old_one(straight):
    run = train(Path("run"), *IDLE, f"init.weights={straight}", f"init.replay={straight}")
    assert network(run) == network(straight)
    assert column(run, "metrics", "buffer_size")[0] == 201 + 200 / 4
    absolute = re.compile(rb"(?<![.\w])" + re.escape(bytes(straight)))
    assert not [name for name, data in contents(run).items() if absolute.search(data)]


def test_warm_up_can_play_the_loaded_policy(straight, monkeypatch):
    def refuse(*_):
        raise AssertionError

    overrides = [*SMOKE, *IDLE, f"init.weights={straight}", "schedule.frames=400"]
    monkeypatch.setattr("ddqn_cli.agent.networks.QNetwork.predict", refuse)
    assert ddqn("train", *overrides) == 0
    with pytest.raises(AssertionError):
        ddqn("train", *overrides, "schedule.epsilon.start=0.05")


def test_a_warm_run_resumes_without_the_old_one(finished, stop_at):
    warm = [f"init.weights={finished}", f"init.replay={finished}", "eval.every=0"]
    whole = train(Path("whole"), *warm)
    stop_at(600, "train", *SMOKE, *warm, "run.dir=run")
    shutil.rmtree(finished)
    assert ddqn("resume", "run") == 0
    assert results(Path("run")) == results(whole)


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("weights", "model.hidden=[7]", "does not fit this network"),
        ("weights", "model.activation=tanh", "model.activation=relu"),
        ("weights", "agent.histogram_limit=10", "trained with agent.histogram_limit="),
        ("replay", "env=breakout", "holds pong, with other actions"),
        ("weights", "env=cartpole", "cannot see CartPole-v1"),
    ],
)
def test_what_does_not_fit_is_refused(key, change, message, straight, capsys):
    assert ddqn("train", *SMOKE, f"init.{key}={straight}", change) == 2
    assert message in capsys.readouterr().err
    assert not Path("outputs").exists()


def test_a_warm_start_keeps_the_form_of_its_weights_and_finds_a_new_background():
    brief = ["schedule.frames=480", "eval.every=0", "env.full_action_space=true"]
    old = train(Path("old"), *brief, "env.screen_size=42", "model.level_rows=false")
    for _ in range(2):  # typed again, it is the same run
        run = train(Path("run"), *brief, "env=boxing", f"init.weights={old}")
    assert record(run)["settings"]["model"]["level_rows"] is False
    backgrounds = [np.frombuffer(network(x)["network.input.mean"], "f") for x in (old, run)]
    assert [np.median(each) for each in backgrounds] == [87, 132]

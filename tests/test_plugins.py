import random
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import ddqn_cli
from ddqn_cli import load_policy
from tests.support import FORK, column, contents, ddqn, record, results, resumed_copy, train

NETWORK = """
from torch import nn

def torso(shape, width=4):
    return nn.Linear(shape[0], width)
"""


@pytest.fixture
def mine(monkeypatch):
    """A module in the working directory, which no later test can see."""
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    (file := Path("mine.py")).write_text(NETWORK)
    yield file
    sys.modules.pop("mine", None)


def test_a_path_from_a_file_is_imported_only_with_trust(mine, capsys):
    run = train(Path("run"), "env=cartpole", "model.path=mine:torso", base=FORK[1:-1])
    assert "ddqn evaluate run trust=true" in capsys.readouterr().out
    del sys.modules["mine"]
    before = contents(run)
    for command in (["resume", run, "schedule.frames=2100"], ["evaluate", run, "episodes=1"]):
        assert ddqn(*command) == 2
        assert "add trust=true" in capsys.readouterr().err
    assert "mine" not in sys.modules
    assert contents(run) == before
    assert ddqn("evaluate", run, "episodes=1", "trust=true") == 0


def test_changed_code_is_flagged_but_other_line_endings_are_not(mine, capsys):
    run = train(Path("run"), "model.path=mine:torso", base=FORK)
    mine.write_bytes(NETWORK.replace("\n", "\r\n").encode())
    del sys.modules["mine"]
    assert ddqn("resume", run, "schedule.frames=2100", "trust=true") == 0
    assert record(run)["exact"]
    mine.write_text(f"{NETWORK}\nWIDTH = 9\n")
    del sys.modules["mine"]
    longer = ["resume", run, "schedule.frames=2200"]
    for command in (["evaluate", run, "episodes=1"], ["resume", run], longer):
        assert ddqn(*command, "trust=true") == 0
        assert "the code of mine:torso has changed" in capsys.readouterr().err
    assert not record(run)["exact"]


@pytest.mark.slow
def test_a_losss_arguments_can_be_swept():
    loss = ["loss.path=tests.losses:pull_to", "loss.kwargs.value=-1,2", "optim.lr=0.03"]
    assert ddqn("train", *FORK, *loss, "schedule.update_every=8", "run.dir=sweep", "-m") == 0
    for value in (-1, 2):
        policy = load_policy(f"sweep/loss.kwargs.value={value}", trust=True)
        assert policy.q_values(0) == pytest.approx([value, value], abs=0.1)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.path=mine.py", "as in mine.py:Name"),
        ("model.path=mine:torsoo", "Did you mean torso"),
        ("model.path=mine:torso model.kwargs.depth=2", "do not fit torso(shape, width=4)"),
        ("model.kwargs.width=2", "model.path names none"),
        ("callback.path=tests.tasks:Fork", "subclass of Callback"),
        ("loss.path=tests.losses:averaged_loss", "Do not average"),
    ],
)
def test_code_that_does_not_fit_is_explained(overrides, message, mine, capsys):
    assert ddqn("train", *FORK, *overrides.split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("how", ["declared", "assigned"])
def test_layers_that_a_loss_makes_in_its_first_call_are_trained_and_resumed(how):
    keys = ["loss.path=tests.losses:LazyLoss", f"loss.kwargs.how={how}", "optim.lr=0.2"]
    keys += ["optim.weight_decay=0", "optim.lr_factor=1"]
    run = train(Path("run"), *keys, "checkpoint.every=400", "checkpoint.keep=5", base=FORK)
    assert column(run, "metrics", "loss.output")[-1] == pytest.approx(3, abs=0.3)
    assert results(resumed_copy(run)) == results(run)
    assert ddqn("resume", run / "checkpoints/400", "trust=true", "run.dir=early") == 0
    assert results(Path("early")) == results(run)


class Noisy(ddqn_cli.Callback):
    def on_step(self, run):
        weight = next(run.network.parameters()).detach()
        weight += 0.01 * (torch.randn_like(weight) + random.random() + np.random.random())

    def on_evaluation(self, run, row):
        random.random()


def test_a_callbacks_random_numbers_follow_the_seed_across_resumes():
    before = random.getstate()
    whole = ddqn_cli.train([*FORK, "run.dir=whole"], [Noisy()]).folder
    assert random.getstate() == before
    random.random(), np.random.random(), torch.rand(1)
    again = ddqn_cli.train([*FORK, "run.dir=again"], [Noisy()]).folder
    branch = ddqn_cli.resume(whole / "checkpoints/1000", "trust=true", [Noisy()]).folder
    assert results(whole) == results(again) == results(branch)


def test_a_task_that_draws_from_the_global_generators_repeats_for_a_seed():
    keys = ["env.id=tests.tasks:Global", "schedule.frames=480"]
    first = train(Path("first"), *keys, base=FORK)
    random.random(), np.random.random()
    second = train(Path("second"), *keys, "eval.every=0", base=FORK)
    assert results(first)["episodes"] == results(second)["episodes"]


def test_a_bad_argument_of_a_function_does_not_end_in_advice_to_resume(mine, capsys):
    mine.write_text("def scale(batch, by):\n    return 1 / by and batch")
    assert ddqn("train", *FORK, "transform.path=mine:scale", "transform.kwargs.by=0") == 1
    told = capsys.readouterr().err
    assert "given transform.kwargs.by, raised ZeroDivisionError" in told
    assert 'mine.py", line 2' in told
    assert "ddqn resume" not in told


def test_a_module_that_exits_as_it_is_imported_is_named(mine, capsys):
    mine.write_text("raise SystemExit(0)")
    assert ddqn("train", *FORK, "model.path=mine:torso") == 2
    assert "importing mine:torso raised SystemExit(0)" in capsys.readouterr().err

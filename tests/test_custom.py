import sys
from pathlib import Path

import pytest

from ddqn_cli import load_policy
from tests.support import FORK, contents, ddqn, record, train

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
    loss = ["loss.path=tests.tasks:pull_to", "loss.kwargs.value=-1,2", "optim.lr=0.03"]
    assert ddqn("train", *FORK, *loss, "schedule.update_every=8", "run.dir=sweep", "-m") == 0
    for value in (-1, 2):
        policy = load_policy(f"sweep/loss.kwargs.value={value}", trust=True)
        assert policy.q_values(0) == pytest.approx([value, value], abs=0.1)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.path=mine.py", "expected module:Name"),
        ("model.path=mine:torsoo", "Did you mean torso"),
        ("model.path=mine:torso model.kwargs.depth=2", "do not fit torso(shape, width=4)"),
        ("model.kwargs.width=2", "model.path names none"),
        ("callback.path=tests.tasks:Fork", "subclass of Callback"),
        ("loss.path=tests.tasks:averaged_loss", "Do not average"),
    ],
)
def test_code_that_does_not_fit_is_explained(overrides, message, mine, capsys):
    assert ddqn("train", *FORK, *overrides.split()) == 2
    assert message in capsys.readouterr().err

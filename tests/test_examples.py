"""Each example in docs/examples, by the command in its docstring."""

import runpy
import shlex
from pathlib import Path

import pytest

from tests.support import GYM, column, ddqn, record, results, resumed_copy

EXAMPLES = Path(__file__).parents[1] / "docs/examples"
BRIEFLY = GYM[1:]


@pytest.fixture(autouse=True)
def _examples_can_be_imported(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


def run_example(name, *overrides):
    lines = (EXAMPLES / f"{name}.py").read_text().splitlines()
    (command,) = (line for line in lines if line.startswith("ddqn "))
    assert ddqn(*shlex.split(command)[1:], *overrides, "run.dir=run") == 0
    return Path("run")


@pytest.mark.slow
def test_the_pixel_game_is_learned():
    run = run_example("catch", "threads=1", "device=cpu")
    assert record(run)["score"] >= 0.8


def test_the_network_is_swept_logged_and_resumed_with_its_dropout():
    sweep = run_example("network", *BRIEFLY, "model.kwargs.dropout=0.2", "agent.head=qr")
    narrow, wide = (sweep / f"model.kwargs.width={width}" for width in (32, 64))
    norms = [column(run, "metrics", "model.gate_norm")[-1] for run in (narrow, wide)]
    assert 0 < norms[0] < norms[1]
    assert results(resumed_copy(wide)) == results(wide)


def test_the_loss_is_logged_and_resumed_with_its_state():
    run = run_example("loss", *BRIEFLY)
    assert column(run, "metrics", "loss.gap")[-1] > 0
    assert results(resumed_copy(run)) == results(run)


def test_the_callback_finishes_a_run_and_is_resumed_with_its_state():
    idle = ["schedule.update_every=0", "env.max_episode_frames=5"]  # every evaluation scores 5
    run = run_example("callback", *BRIEFLY, *idle, "eval.every=400", "checkpoint.every=800")
    assert (record(run)["reason"], record(run)["frames"]) == ("callback", 1200)
    assert column(run, "metrics", "callback.waited") == [0, 0, 0, 0, 1, 1]
    assert results(resumed_copy(run)) == results(run)


def test_the_agent_exploits_its_opponent():
    assert runpy.run_path(str(EXAMPLES / "opponent.py"))["main"]() > 0.6

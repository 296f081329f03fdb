"""Files of the first format, which every later release must open. Never write them again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from ddqn_cli import Agent, evaluate, load_policy, resume
from ddqn_cli.runs.checkpoint import list_checkpoints, read_checkpoint
from tests.support import column, record, rows

DATA = Path(__file__).parent / "data/format-1"


@pytest.fixture
def run():
    return shutil.copytree(DATA / "run", Path("run"))


def test_the_run_resumes_whole(run):
    past = rows(run, "metrics")
    assert resume(run).frames == 2000
    assert [{name: row[name] for name in past[0]} for row in rows(run, "metrics")[:7]] == past
    assert column(run, "metrics", "updates")[-1] == 50
    assert not (run / "damaged").exists()
    # Another machine or library may round otherwise. Nothing else may be amiss.
    assert all(" and is now " in reason for reason in record(run)["resumes"][0]["inexact"])


def test_the_replay_reads_as_it_was_written(run):
    blocks = list(read_checkpoint(list_checkpoints(run)[0]).blocks())
    assert sum(int(block.frames.sum()) for block in blocks) == 5_018_867
    assert sum(int(block.rows["action"].sum()) for block in blocks) == 598


def test_the_weights_give_the_values_that_they_gave():
    weights = DATA / "run/weights/latest.safetensors"
    obs = (np.arange(4 * 12 * 12) % 256).astype(np.uint8).reshape(4, 12, 12)
    expected = [-3.98113, 0.30822, -2.48495, -4.13842, -1.14576, 1.74323]
    assert load_policy(weights).q_values(obs) == pytest.approx(expected, abs=1e-4)
    assert evaluate(weights, "episodes=1")["frames"] == 1504


def test_the_agent_goes_on_learning():
    agent = Agent.load(DATA / "agent.safetensors", device="cpu")
    before = [0.08056, -0.03869]
    assert agent.q_values(0) == pytest.approx(before, abs=1e-4)
    for _ in range(20):
        agent.act(0)
        agent.observe(1, 5.0, True)
    assert agent.frames == 80
    assert agent.q_values(0) != pytest.approx(before, abs=1e-4)

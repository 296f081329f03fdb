"""Files of each format, which every later release must open. Never write them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from ddqn_cli import Agent, evaluate, load_policy, resume
from ddqn_cli.reports.reading import read_runs
from ddqn_cli.runs.checkpoint import list_checkpoints, read_checkpoint
from tests.support import column, ddqn, record, rows

DATA = Path(__file__).parent / "data/format-1"
SCREENS = (np.arange(4 * 12 * 12) % 256).astype(np.uint8).reshape(4, 12, 12)
# By run: what the release that wrote it gave, as the run stands and once resumed to its end.
Q_VALUES = json.loads((DATA / "q_values.json").read_text())
SECOND = DATA.with_name("format-2")
SECOND_Q_VALUES = json.loads((SECOND / "q_values.json").read_text())
KEYS = ["threads=1", "device=cpu", "precision=fp32", "schedule=smoke", "schedule.warmup=200"]
KEYS += ["schedule.epsilon.frames=200", "env.num_envs=2", "buffer.capacity=120", "log.every=200"]
KEYS += ["agent.batch_size=4", "model.hidden=[4]", "eval.episodes=1", "checkpoint.every=600"]
KEYS += ["checkpoint.keep=2"]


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
    expected = [-3.98113, 0.30822, -2.48495, -4.13842, -1.14576, 1.74323]
    assert load_policy(weights).q_values(SCREENS) == pytest.approx(expected, abs=1e-4)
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


@pytest.mark.parametrize("name", Q_VALUES)
def test_every_kind_of_agent_ends_where_its_release_would_have(name):
    run = shutil.copytree(DATA / name, Path(name))
    obs = np.array([0.1, -0.2, 0.03, 0.4]) if name == "cartpole" else SCREENS
    assert load_policy(run).q_values(obs) == pytest.approx(Q_VALUES[name]["stopped"], abs=1e-5)
    assert resume(run).frames == 800
    assert load_policy(run).q_values(obs) == pytest.approx(Q_VALUES[name]["finished"], abs=1e-4)
    assert not (run / "damaged").exists()


def test_the_sequence_goes_on_with_its_scores():
    folder = shutil.copytree(DATA / "sequence", Path("sequence"))
    past = rows(folder, "sequence")
    assert (
        ddqn(
            "sequence",
            "cartpole@400",
            "CartPole-v1@400",
            "cartpole@300",
            *KEYS,
            "eval.every=0",
            "run.dir=sequence",
        )
        == 0
    )
    now = [{name: row[name] for name in past[0]} for row in rows(folder, "sequence")]
    assert (now[:4], len(now)) == (past, 6)


def test_the_curve_scores_its_run_and_is_not_played_again():
    run = shutil.copytree(DATA / "sequence/1-cartpole", Path("run"))
    ((read,), _) = read_runs([run])
    assert (read.scored_by, read.score) == ("curve", 9)
    before = (run / "curves/episodes=2,seed=0.json").read_bytes()
    assert evaluate(run, "weights=all episodes=2")["points"][0]["scores"] == [9, 9]
    assert (run / "curves/episodes=2,seed=0.json").read_bytes() == before


def test_its_command_continues_a_run_with_the_defaults_that_it_began_with(capsys):
    run = shutil.copytree(DATA / "cartpole", Path("run"))
    command = ["train", "env=cartpole", *KEYS, "schedule.frames=800", "eval.every=400"]
    assert ddqn(*command, "agent.batch_size=5", "run.dir=run") == 2
    assert "agent.batch_size is 4 there, and 5 here" in capsys.readouterr().err
    assert ddqn(*command, "run.dir=run") == 0
    assert (record(run)["status"], record(run)["settings"]["agent"]["head"]) == ("finished", "q")


def test_a_longer_budget_keeps_an_older_runs_schedule_and_says_so(run, capsys):
    resume(run, "schedule.frames=2200")
    assert "stays at 0.1 from 2,000 on" in capsys.readouterr().err


@pytest.mark.parametrize("name", SECOND_Q_VALUES)
def test_runs_of_the_second_format_end_where_their_release_would_have(name):
    run, expected = shutil.copytree(SECOND / name, Path(name)), SECOND_Q_VALUES[name]
    obs = SCREENS if name == "pong" else 123
    assert load_policy(run).q_values(obs) == pytest.approx(expected["stopped"], abs=1e-4)
    assert resume(run).frames == 800
    assert load_policy(run).q_values(obs) == pytest.approx(expected["finished"], abs=1e-3)
    assert not (run / "damaged").exists()


def test_an_agent_of_the_second_format_goes_on_learning():
    agent = Agent.load(SECOND / "agent.safetensors", device="cpu")
    before = agent.q_values(0)
    for _ in range(20):
        assert agent.act(0, mask=[0, 1]) == 1
        agent.observe(1, 5.0, True)
    assert agent.frames == 80
    assert agent.q_values(0)[1] > before[1]

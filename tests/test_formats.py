"""Files of each format, which every later release must open. Never write them again."""

import importlib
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
KINDS = json.loads((SECOND / "kinds.json").read_text())
THIRD = DATA.with_name("format-3")
THIRD_Q_VALUES = json.loads((THIRD / "q_values.json").read_text())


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


@pytest.fixture
def frozen(monkeypatch):
    """The module of tasks and parts that the runs of the second and third formats import."""
    monkeypatch.syspath_prepend(SECOND)
    return importlib.import_module("frozen")


def late_observation(task):
    task.reset(seed=0)
    return [task.step(0)[0] for _ in range(160)][-1]


def assert_values(run, obs, expected):
    values = load_policy(run, trust=True).q_values(obs)
    assert values[np.isfinite(values)] == close_to(expected)


def close_to(expected):
    return pytest.approx(expected, abs=2e-4 * max(1, *np.abs(expected)))


def assert_goes_on_as_its_release_did(name, obs, *keys):
    run = shutil.copytree(SECOND / name, Path(name))
    assert_values(run, obs, KINDS[name]["stopped"])
    resume(run, ["trust=true", *keys])
    assert_values(run, obs, KINDS[name]["finished"])
    assert not (run / "damaged").exists()
    return run


def test_a_task_that_failed_in_mid_step_goes_on_to_outgrow_its_scales_again(frozen):
    """It has a float64 origin, held actions and an average. Gains and bins move on either side."""
    run = assert_goes_on_as_its_release_did("gauge", late_observation(frozen.Gauge()))
    assert column(run, "metrics", "updates")[-1] == 40


def test_a_warm_start_goes_on_without_the_run_that_it_began_from(frozen):
    assert_goes_on_as_its_release_did("warm", late_observation(frozen.Gauge()))


def test_every_part_of_a_users_own_gets_its_state_back(frozen):
    run = assert_goes_on_as_its_release_did("own", np.array([0.1, -0.2, 0.03, 0.4]))
    counts = [column(run, "metrics", f"{x}.calls")[-1] for x in ("explore", "buffer", "callback")]
    assert counts == [200, 40, 200]
    assert all(" and is now " in reason for reason in record(run)["resumes"][0]["inexact"])


def test_a_picture_beside_numbers_gets_the_evaluation_that_was_due(frozen):
    """Its agent is a noisy C51 with RMSProp, and its task has a mask and a frame stack."""
    run = assert_goes_on_as_its_release_did("cockpit", late_observation(frozen.Cockpit()))
    assert column(run, "evaluations", "frames") == [240, 400]


def test_a_wrapped_picture_task_refills_the_replay_that_it_did_not_save(frozen):
    """Its agent is an IQN with SGD."""
    run = assert_goes_on_as_its_release_did("camera", late_observation(frozen.Camera()))
    assert column(run, "metrics", "updates")[-1] == 30


def test_a_grid_that_a_callback_finished_takes_another_budget(frozen):
    obs = late_observation(frozen.Board())
    assert_goes_on_as_its_release_did("board", obs, "schedule.frames=440")


def test_a_run_on_the_consoles_memory_goes_on():
    """Its agent is a QR-DQN with DeepMind's RMSProp."""
    assert_goes_on_as_its_release_did("ram", np.arange(128, dtype=np.uint8)[None])


def test_a_sequence_of_the_second_format_finishes_the_stage_that_was_stopped(frozen):
    folder = shutil.copytree(SECOND / "sequence", Path("sequence"))
    (past,), obs = rows(folder, "sequence"), late_observation(frozen.Gauge())
    assert_values(folder / "2-frozen-Gauge", obs, KINDS["sequence"]["stopped"])
    keys = """threads=1 device=cpu precision=fp32 schedule=smoke schedule.warmup=80
        schedule.update_every=8 schedule.target_every=40 schedule.epsilon.frames=200 env.num_envs=2
        buffer.capacity=60 agent.batch_size=4 model.hidden=[4] eval.episodes=1 checkpoint.every=0
        log.every=100 eval.every=0 agent.n_step=2 agent.histogram_limit=2 run.dir=sequence"""
    assert ddqn("sequence", "frozen:Gauge@200", "frozen:Gauge@400", *keys.split()) == 0
    assert_values(folder / "2-frozen-Gauge", obs, KINDS["sequence"]["finished"])
    first, _ = rows(folder, "sequence")
    assert {name: first[name] for name in past} == past


def test_a_curve_of_the_second_format_scores_its_run_and_is_not_played_again(frozen):
    run = shutil.copytree(SECOND / "sequence/1-frozen-Gauge", Path("run"))
    before = (run / "curves/episodes=2,seed=0.json").read_bytes()
    (point,) = json.loads(before)["points"]
    ((read,), _) = read_runs([run])
    assert (read.scored_by, read.score) == ("curve", np.mean(point["scores"]))
    (again,) = evaluate(run, "weights=all episodes=2 trust=true")["points"]
    assert again["scores"] == point["scores"]
    assert (run / "curves/episodes=2,seed=0.json").read_bytes() == before


def test_an_agent_that_was_saved_between_act_and_observe_ends_where_its_release_did(frozen):
    """It has three lanes, a frame stack and an average."""
    agent = Agent.load(SECOND / "agent-lanes.safetensors", device="cpu")
    expected, tasks = KINDS["agent-lanes"], [frozen.Gauge() for _ in range(3)]
    for seed, task in enumerate(tasks):
        task.reset(seed=seed)
    obs = [[task.step(0)[0] for _ in range(120)][-1] for task in tasks]
    assert agent.q_values(obs)[0] == close_to(expected["stopped"])
    actions = expected["actions"]
    for _ in range(60):
        steps = [task.step(action) for task, action in zip(tasks, actions, strict=True)]
        obs, rewards, over, cut, _ = map(list, zip(*steps, strict=True))
        agent.observe(obs, rewards, over, cut)
        actions = agent.act(obs)
    agent.learning = False
    assert agent.q_values(obs)[0] == close_to(expected["finished"])


@pytest.mark.parametrize("name", ["gauge", "cockpit", "enduro", "padded"])
def test_runs_of_the_third_format_end_where_their_release_would_have(name, frozen):
    run, expected = shutil.copytree(THIRD / name, Path(name)), THIRD_Q_VALUES[name]
    task = getattr(frozen, name.title(), None)
    obs = late_observation(task()) if task else SCREENS
    assert_values(run, obs, expected["stopped"])
    assert resume(run, "trust=true").frames == 400
    assert_values(run, obs, expected["finished"])
    assert not (run / "damaged").exists()


@pytest.mark.parametrize("name", ["memory", "choices", "game", "log"])
def test_each_new_kind_of_run_of_the_third_format_ends_where_it_would_have(name, frozen):
    run, expected = shutil.copytree(THIRD / name, Path(name)), THIRD_Q_VALUES[name]
    shutil.copy(THIRD / "log.csv", ".")
    board = {"observation": np.zeros((3, 3, 2), np.int8), "action_mask": np.ones(9, np.int8)}
    obs = {"choices": np.float32([1, 0, -1, 1]), "game": board, "log": 3}
    obs = obs.get(name, late_observation(frozen.Gauge()))
    assert_values(run, obs, expected["stopped"])
    resume(run, "trust=true")
    assert_values(run, obs, expected["finished"])


def test_an_agent_of_the_third_format_ends_where_its_release_did(frozen):
    agent, task = Agent.load(THIRD / "agent.safetensors", device="cpu"), frozen.Gauge()
    obs, _ = task.reset(seed=0)
    for _ in range(40):
        obs, reward, *_ = task.step(agent.act(obs))
        agent.observe(obs, reward, False)
    assert agent.q_values(obs) == close_to(THIRD_Q_VALUES["agent"]["finished"])


def test_a_sweep_and_a_sequence_of_the_third_format_are_finished():
    sweep, sequence = (shutil.copytree(THIRD / x, Path(x)) for x in ("sweep", "sequence"))
    assert ddqn("resume", sweep) == 0
    assert [record(sweep / f"seed={seed}")["frames"] for seed in (0, 1)] == [160, 160]
    keys = """threads=1 device=cpu precision=fp32 schedule=smoke schedule.warmup=80
        schedule.update_every=8 schedule.target_every=40 schedule.epsilon.frames=200 env.num_envs=2
        buffer.capacity=60 agent.batch_size=4 model.hidden=[4] eval.episodes=1 checkpoint.every=0
        log.every=100 eval.every=0 agent.n_step=2 run.dir=sequence"""
    past = rows(sequence, "sequence")
    assert ddqn("sequence", "cartpole@160", "CartPole-v1@240", *keys.split()) == 0
    assert rows(sequence, "sequence")[: len(past)] == past
    assert record(sequence / "2-CartPole-v1")["resumes"][0]["frames"] == 200

"""Runs that learn from a log."""

import importlib
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import ddqn_cli
from ddqn_cli.runs.directory import read_record
from ddqn_cli.training.from_log import open_log
from tests.support import (
    column,
    ddqn,
    record,
    results,
    resumed_copy,
    rows,
    settings_for,
    slow,
    train,
)

FAST = ["threads=1", "device=cpu", "model.hidden=[32]", "agent.batch_size=32"]
WORDS = ["data.observation=[sky,heat]", "data.action=coat", "data.reward=joy", "data.episode=walk"]
WORDS += ["data.terminated=home", "schedule.frames=400", *FAST]
SHOP = ["data.path=orders.csv", "data.observation=[weekday,stock,due]", "data.action=crates"]
SHOP += ["data.reward=profit", "data.episode=shop", "threads=1", "device=cpu"]
BRIEF = [*FAST, "schedule.frames=40", "eval.episodes=2"]
TEACHER = ["env.id=inventory:Shop", "data.teacher=inventory:rule", "threads=1", "device=cpu"]
RAIN, SUN = {"sky": "rain", "heat": 10}, {"sky": "sun % ${x}", "heat": 20.5}


def logged_observations(run):
    log = open_log(read_record(run).settings, np.random.default_rng(0))
    return log.observations(np.flatnonzero(log.steps.playable))


@pytest.fixture
def inventory(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "docs/examples")
    module = importlib.import_module("inventory")
    module.write_log("orders.csv", shops=10)
    return module


def write_walks(file, unit=1.0):
    """One step each. In rain, the rarer coat pays 3 and none pays 1. In sun, no coat was tried."""
    rng, lines = np.random.default_rng(0), ["walk,sky,heat,coat,joy,home"]
    for walk in range(400):
        sky = (RAIN, SUN)[rng.integers(2)]["sky"]
        coat, joy = ("on", 3) if rng.random() < 0.4 else ("off", 1)
        coat, joy = (coat, joy) if sky == "rain" else ("off", -2)
        lines.append(f"{walk},{sky},{rng.uniform(5, 25):.1f},{coat},{joy * unit},1")
    Path(file).write_text("\n".join(lines))
    return f"data.path={file}"


@pytest.fixture(scope="module")
def walks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walks")
    return train(folder / "run", write_walks(folder / "walks.csv"), base=WORDS)


def test_it_beats_the_log_where_that_shows_how_and_keeps_to_it_elsewhere(walks):
    policy = ddqn_cli.load_policy(walks)
    assert policy.act([RAIN, SUN]).tolist() == ["on", "off"]
    assert policy.q_values([RAIN, SUN]).max(axis=1) == pytest.approx([3, -2], abs=0.5)
    with pytest.raises(ddqn_cli.DdqnError, match="The log has no 'snow'"):
        policy.act({"sky": "snow", "heat": 0})


def test_the_unit_of_the_rewards_changes_nothing(walks):
    run = train(Path("run"), write_walks("cents.csv", 1 / 1024), base=WORDS)
    small, usual = (ddqn_cli.load_policy(x).q_values([RAIN, SUN]) for x in (run, walks))
    assert small * 1024 == pytest.approx(usual, rel=1e-3)


def test_the_estimates_are_right_and_a_report_says_what_they_are(walks, report):
    last = {name: float(x) for name, x in rows(walks, "evaluations")[-1].items() if x}
    assert last["data.low"] < 0.5 < last["data.high"] < 1.5  # half pay 3, and half -2
    assert last["data.log_score"] == pytest.approx(-0.1, abs=0.3)
    assert last["data.agreement"] == pytest.approx(0.7, abs=0.15)
    assert (last["data.uncovered"], last["mean"]) == (0, last["data.estimate"])
    assert "Scored by an estimate from a log" in report(walks)


def test_the_export_takes_and_gives_words(walks):
    assert ddqn("export", walks, "output=policy.onnx") == 0
    session = onnxruntime.InferenceSession("policy.onnx")
    feed = {"sky": np.array(["rain", SUN["sky"]]), "heat": np.float32([10, 20])}
    assert session.run(["task_action"], feed)[0].tolist() == ["on", "off"]
    with pytest.raises(Exception, match="INVALID_ARGUMENT"):
        session.run(None, feed | {"sky": np.array(["rain", "snow"])})


def test_it_resumes_exactly_and_notices_another_log(inventory, capsys):
    run = train(Path("run"), *BRIEF, "buffer=prioritized", base=SHOP)
    assert results(resumed_copy(run)) == results(run)
    assert logged_observations(run)[0] == {"weekday": 0, "stock": 18, "due": 0}
    shutil.copy("orders.csv", "kept.csv")
    inventory.write_log("orders.csv", shops=11)
    assert ddqn("resume", run, "schedule.frames=50") == 2
    assert "orders.csv is not the log that this run began with" in capsys.readouterr().err
    assert ddqn("train", *SHOP, *BRIEF, "buffer=prioritized", "run.dir=run") == 2
    assert ddqn("resume", run, "schedule.frames=50", "data.path=kept.csv") == 0
    assert record(run)["exact"]


def test_a_sweep_and_its_settings_file_work(inventory):
    Path("own.yaml").write_text("data: {path: orders.csv}\neval: {every: 0}")
    sweep = ["--config-name=own.yaml", *SHOP[1:], *BRIEF, "seed=0,1", "--multirun", "run.dir=all"]
    assert ddqn("train", *sweep) == 0
    assert ddqn("train", "--config-name=all/seed=1/config.yaml", "run.dir=again") == 0
    assert results(Path("again")) == results(Path("all/seed=1")) != results(Path("all/seed=0"))


def test_a_simulator_that_comes_later_is_seen_through_the_columns(inventory, capsys):
    run = train(Path("run"), *BRIEF, "eval.every=0", base=SHOP)
    assert ddqn("evaluate", run) == 2
    assert "has no simulator" in capsys.readouterr().err
    assert ddqn("evaluate", run, "env.id=inventory:Shop", "episodes=1", "record=seen.csv") == 0
    played = rows(Path(), "seen")
    names = ("weekday", "stock", "due")
    obs = [{name: float(row[f"observation.{name}"]) for name in names} for row in played]
    assert obs[0] == {"weekday": 0, "stock": 18, "due": 0}
    assert ddqn_cli.load_policy(run).act(obs).tolist() == [int(row["action"]) for row in played]


@pytest.mark.parametrize("file", ["play.csv", *slow("play.parquet")])
def test_a_recording_is_a_log_that_needs_no_other_key(inventory, file):
    run = train(Path("run"), *BRIEF, "env.id=inventory:Shop", "data.only=true", base=SHOP)
    assert len(column(run, "evaluations", "data.estimate")) == 2
    assert column(run, "episodes", "score") == []
    played = ddqn_cli.evaluate(run, f"episodes=3 num_envs=2 trust=true record={file}")
    again = train(Path("again"), f"data.path={file}", base=BRIEF)
    assert column(again, "evaluations", "data.log_score")[0] == pytest.approx(played["mean"])
    assert logged_observations(again)[0] == inventory.Shop().reset(seed=0)[0]
    assert len(logged_observations(again)) == 3 * inventory.DAYS
    assert ddqn("evaluate", run, "trust=true", f"record={file}") == 2


def test_a_head_start_is_evaluated_before_play_and_resumes_exactly(inventory):
    short = ["data.episodes=2", "data.updates=20", "schedule.frames=400", "schedule.warmup=100"]
    short += ["eval.episodes=1", "eval.every=100%", "env.num_envs=3", "env.frame_stack=2", *FAST]
    run = train(Path("run"), *short, base=TEACHER)
    assert column(run, "evaluations", "frames") == [0, 402]
    assert results(resumed_copy(run)) == results(run)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["agent.memory=true"], "which no log has"),
        (["agent.curiosity=1"], "plays nothing"),
        (["env=pong"], "A log is for a Gymnasium task"),
        (["env=cartpole"], "gives 3 numbers, and the task has 4"),
        (["env.id=inventory:Shop", "data.action=day"], r"has the action [6], which is not"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(inventory, keys, message, capsys):
    assert ddqn("train", *SHOP, *keys, "run.dir=run") == 2
    assert message in capsys.readouterr().err
    assert not Path("run").exists()


@pytest.mark.slow
def test_the_shops_log_gives_a_better_policy_than_its_rule(inventory):
    inventory.write_log("orders.csv")
    run = train(Path("run"), "env.id=inventory:Shop", "data.only=true", base=SHOP)
    assert record(run)["score"] > 255  # the rule scores about 225


@pytest.mark.slow
def test_a_head_start_begins_near_the_rule_and_passes_it(inventory):
    run = train(Path("run"), "schedule.frames=40k", "eval.episodes=20", base=TEACHER)
    first, *_, last = column(run, "evaluations", "mean")
    assert first > 205
    assert last > 255


@pytest.mark.slow
def test_ten_demonstrations_open_a_lock_before_any_play():
    keys = ["env.id=tests.hard_tasks:Lock", "env.kwargs.dials=20", "data.episodes=10"]
    keys += ["schedule.frames=4k", "eval.every=50%", "eval.episodes=1", "threads=1", "device=cpu"]
    run = train(Path("run"), "data.teacher=tests.hard_tasks:open_lock", base=keys)
    assert column(run, "evaluations", "mean") == [1, 1, 1]


def test_a_head_start_keeps_to_the_mask():
    keys = ["env.id=tests.hard_tasks:Turret", "data.teacher=tests.hard_tasks:fire_ahead"]
    keys += ["data.updates=20", "schedule.frames=200", "schedule.warmup=100", "eval.every=100%"]
    run = train(Path("run"), *keys, "eval.episodes=1", base=FAST)  # an illegal action would fail
    assert column(run, "evaluations", "frames") == [0, 208]


def test_a_short_log_is_trusted_less(inventory):
    inventory.write_log("orders.csv", shops=8)
    assert settings_for(*SHOP).agent.caution == 3
    assert settings_for(*SHOP, "agent.caution=2").agent.caution == 2
    assert settings_for(*SHOP, "env.id=inventory:Shop").agent.caution == 1  # play will tell

import csv
import html
from pathlib import Path

import pytest

from ddqn_cli import evaluate
from ddqn_cli.explain import command, visits
from ddqn_cli.reports.plots import Plot
from tests import rules
from tests.support import GYM, ddqn, train

RULE, SIMULATOR = "baseline=tests.rules:too_warm", "env.id=tests.rules:Thermostat"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Of a log of the rule, whose columns have other names and another order than the task's."""
    log, task = tmp_path_factory.mktemp("log") / "log.csv", rules.Thermostat()
    rows = [["episode", "weekday", "noise_a", "noise_b", "degrees_c", "action", "reward"]]
    for episode in range(20):
        obs, _ = task.reset(seed=episode)
        for _ in range(8):
            seen, action = [obs["weekday"], *obs["noise"], obs["degrees"]], rules.too_warm(obs)
            obs, reward, *_ = task.step(action)
            rows.append([episode, *seen, action, reward])
    with log.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    columns = "data.observation=[weekday,noise_a,noise_b,degrees_c]"
    return [f"data.path={log}", columns, "schedule.frames=150", "eval.every=0", "threads=1"]


def page():
    return html.unescape(Path("run/explain/explain.html").read_text())


def test_a_run_from_a_log_is_explained_with_and_without_a_simulator(keys, monkeypatch, capsys):
    monkeypatch.setattr(command, "as_plot", lambda name, *_: Plot(name, "", b"", b""))
    monkeypatch.setattr(visits, "MOST_STATES", 200)
    run = train(Path("run"), base=keys)
    assert ddqn("explain", run) == 0
    assert "depend most on degrees_c" in page()
    assert "The policy and the log disagree" in page()

    assert ddqn("explain", run, SIMULATOR, RULE, "episodes=3") == 0
    assert "The policy and the baseline disagree" in page()
    found = evaluate(run, [SIMULATOR, f"baseline={run}", "episodes=3"])
    assert found["baseline"]["scores"] == found["scores"]
    assert ddqn("evaluate", run, RULE) == ddqn("tune", *keys) == 2
    assert capsys.readouterr().err.count("env.id=ID") == 2

    # Its columns have another order, so a run of the simulator cannot be asked in its states.
    other = train(Path("other"), SIMULATOR, "env.most_combinations=4096", base=GYM)
    assert ddqn("explain", run, SIMULATOR, f"baseline={other}", "episodes=3") == 0
    assert "their actions are not compared" in page()

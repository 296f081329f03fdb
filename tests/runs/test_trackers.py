"""The real libraries, with stores in the test's own folder."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import FORK, column, ddqn, record, train

BRIEF = [*FORK, "schedule.frames=800", "schedule.warmup=200"]


@pytest.fixture(autouse=True)
def _local_stores(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    for name in ("WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(Path.cwd()))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")


def query(text):
    with closing(sqlite3.connect("mlflow.db")) as store:
        return store.execute(text).fetchall()


@pytest.mark.slow
def test_a_resume_continues_the_same_tracked_runs(stop_at, capsys):
    stop_at(400, "train", *BRIEF, "log.trackers=[wandb,mlflow]", "run.dir=run")
    assert query("select status from runs") == [("KILLED",)]
    assert ddqn("resume", "run", "trust=true") == 0
    assert "tracker" not in capsys.readouterr().err

    run = Path("run")
    assert query("select status from runs") == [("FINISHED",)]
    assert query("select value from params where key = 'agent.gamma'") == [("0.99",)]
    losses = query("select value from metrics where key = 'metrics/loss' order by step")
    assert [value for (value,) in losses] == column(run, "metrics", "loss")

    logs = sorted(Path("wandb").glob("offline-run-*/*.wandb"))
    assert [log.name for log in logs] == [f"run-{record(run)['id']}.wandb"] * 2
    newest = json.dumps(column(run, "metrics", "loss")[-1]).encode()
    assert [newest in log.read_bytes() for log in logs] == [False, True]


def test_a_tracker_that_fails_does_not_stop_the_run(monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nowhere://store")
    assert record(train(Path("run"), "log.trackers=[mlflow]", base=BRIEF))["status"] == "finished"
    said = capsys.readouterr().err
    assert "The tracker mlflow failed" in said
    assert "did not get all metrics" in said

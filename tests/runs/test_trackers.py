"""The real libraries, with stores in the test's own folder or a server of the test's own."""

import json
import shutil
import signal
import socket
import sqlite3
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from ddqn_cli.runs import trackers
from ddqn_cli.runs.directory import VERSION, read_record, write_record
from ddqn_cli.runs.tracker_process import tracked_ids
from tests.support import FORK, column, ddqn, record, train

BRIEF = [*FORK, "schedule.frames=800", "schedule.warmup=200"]


@pytest.fixture(autouse=True)
def _local_stores(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    for name in ("WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(Path.cwd()))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")


@pytest.fixture
def started(monkeypatch):
    """The trackers that were started, none of which really is."""
    names = []
    monkeypatch.setattr(trackers, "_Follower", lambda _, name, __: names.append(name) or Mock())
    return names


@pytest.fixture
def run():
    """A folder with as much of a run as a tracker reads."""
    (run := Path("run")).mkdir()
    settings = {"env": {"kwargs": {"api_key": "hunter2", "level": "meadow"}}}
    content = {"id": "a1", "label": None, "status": "finished", "resumes": [], "settings": settings}
    (run / "run.json").write_text(json.dumps(content))
    (run / "metrics.csv").write_text("frames,loss\n1,0.5\n")
    return run


def query(text):
    with closing(sqlite3.connect("mlflow.db")) as store:
        return store.execute(text).fetchall()


def until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("sweep", [[], ["seed=0,1", "-m"]])
def test_a_folder_starts_no_tracker_that_was_not_asked_for(sweep, started, stop_at, capsys):
    stop_at(400, "train", *BRIEF, *sweep, "log.trackers=[mlflow]", "run.dir=theirs")
    assert started == ["mlflow"]
    assert ddqn("resume", shutil.copytree("theirs", "copy"), "trust=true") == 0
    assert "'log.trackers=[mlflow]'" in capsys.readouterr().err
    if sweep:
        assert ddqn("train", *BRIEF, *sweep, "run.dir=theirs") == 0
    assert started == ["mlflow"]
    assert ddqn("resume", "copy", "trust=true", "log.trackers=[wandb]") == 0
    assert started == ["mlflow", *["wandb"] * (2 if sweep else 1)]


def test_a_finished_run_without_checkpoints_is_not_trained_again_for_a_tracker(started, capsys):
    shutil.rmtree(train(Path("run"), "log.trackers=[mlflow]", base=BRIEF) / "checkpoints")
    assert ddqn("resume", "run", "trust=true") == 0
    assert "Nothing is left to train" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("resumes", "count"),
    [
        ([{"inexact": ["a GPU"]}], 1),
        ([{"logged_frames": 90, "changes": {"log.trackers": {}}}], 1),
        ([{"logged_frames": 90, "inexact": ["a GPU"]}], 2),
        ([{"logged_frames": 90, "changes": {"eval.episodes": {}}}], 2),
        ([{"logged_frames": 90, "frames": 0}], 2),
        ([{"logged_frames": 90}, {"frames": 70, "inexact": ["a GPU"]}], 2),
    ],
)
def test_a_resume_that_plays_logged_frames_otherwise_is_a_new_tracked_run(resumes, count):
    resumes = [{"frames": 50, "inexact": [], "changes": {}} | each for each in resumes]
    assert tracked_ids({"id": "a", "resumes": resumes}) == ["a", "a-2"][:count]


@pytest.mark.slow
def test_a_resume_continues_the_tracked_runs_until_it_changes_their_past(stop_at, capsys):
    both = "log.trackers=[wandb,mlflow]"
    stop_at(400, "train", *BRIEF, both, "run.dir=run")
    assert query("select status from runs") == [("KILLED",)]
    assert ddqn("resume", "run", "trust=true", both) == 0
    assert "tracker" not in capsys.readouterr().err

    def losses():
        of_finished = "natural join runs where status = 'FINISHED' and key = 'metrics/loss'"
        return [x for (x,) in query(f"select value from metrics {of_finished} order by step")]

    run = Path("run")
    assert query("select status from runs") == [("FINISHED",)]
    assert query("select value from params where key = 'agent.gamma'") == [("0.99",)]
    assert losses() == (before := column(run, "metrics", "loss"))
    logs = sorted(Path("wandb").glob("offline-run-*/*.wandb"))
    assert [log.name for log in logs] == [f"run-{record(run)['id']}.wandb"] * 2
    assert [json.dumps(before[-1]).encode() in log.read_bytes() for log in logs] == [False, True]

    shutil.rmtree(run / "checkpoints/800")
    assert ddqn("resume", "run", "trust=true", "log.trackers=[mlflow]", "log.every=80") == 0
    assert losses() == column(run, "metrics", "loss") != before


@pytest.mark.slow
def test_trackers_that_begin_at_once_and_get_signals_send_all(run):
    other, said = shutil.copytree(run, Path("other")), []
    (other / "run.json").write_text((run / "run.json").read_text().replace("a1", "a2"))
    with (
        trackers.tracked(run, ["mlflow"], said.append),
        trackers.tracked(other, ["mlflow"], said.append),
    ):
        until(Path("mlflow.db").exists)
        until(lambda: query("select name from sqlite_master where name = 'metrics'"))
        until(lambda: len(query("select * from metrics where key = 'metrics/loss'")) == 2)
        for child in psutil.Process().children():
            if "ddqn_cli.runs.tracker_process" in child.cmdline():
                child.send_signal(signal.SIGINT)
    assert (said, query("select status from runs")) == ([], [("FINISHED",)] * 2)
    assert b"hunter2" not in Path("mlflow.db").read_bytes()


@pytest.mark.slow
def test_wandb_is_sent_nothing_of_the_machine_and_an_outage_is_told(run, monkeypatch):
    received, said, status = [], [], [200]
    project = {"id": "p", "name": "ddqn", "entity": {"id": "e", "name": "me"}}
    bucket = {"id": "x", "name": "a1", "config": "{}", "project": project}
    answer = json.dumps({"data": {"upsertBucket": {"bucket": bucket}}}).encode()

    class Server(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["content-length"])).decode())
            self.send_response(status[0])
            self.end_headers()
            self.wfile.write(answer)

    monkeypatch.setattr(trackers, "_SECONDS_TO_END", 1)
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_MODE", "online")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        with trackers.tracked(run, ["wandb"], said.append):
            until(lambda: "metrics/loss" in str(received))
            helpers = psutil.Process().children(recursive=True)
            helpers = [each for each in helpers if each.name() == "wandb-core"]
            status[0] = 503
            (run / "metrics.csv").write_text("frames,loss\n1,0.5\n2,0.25\n")
            until(lambda: said)
        server.shutdown()
    assert ("503" in said[0], "log.trackers=[wandb]" in said[1]) == (True, True)
    assert [each for each in helpers if each.is_running() and each.status() != "zombie"] == []
    private = ["hunter2", f'"{socket.gethostname()}"', str(Path.cwd()), sys.prefix, "requirements"]
    assert [word for word in ["meadow", *private] if word in "".join(received)] == ["meadow"]


def test_a_tracker_that_fails_does_not_stop_the_run(monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nowhere://me:hunter2@store")
    assert record(train(Path("run"), "log.trackers=[mlflow]", base=BRIEF))["status"] == "finished"
    said = capsys.readouterr().err
    assert "The tracker mlflow failed" in said
    assert "did not get all metrics" in said
    assert "hunter2" not in said


@pytest.mark.parametrize("release", ["0.2.0", VERSION])
def test_train_continues_a_run_with_its_own_trackers_only(release, started, stop_at):
    stop_at(400, "train", *BRIEF, "run.dir=run")
    held = read_record(run := Path("run"))
    log = held.settings.log.model_copy(update={"trackers": ("mlflow",)})
    held.settings, held.begun_by = held.settings.model_copy(update={"log": log}), release
    write_record(run, held)
    assert (record(train(run, base=BRIEF))["status"], started) == ("finished", [])

import os
from pathlib import Path

import pytest
import yaml

from ddqn_cli.config.checks import parse_settings
from ddqn_cli.runs.directory import locked
from tests.support import HARD, SMOKE, contents, ddqn, record, results, settings_for, train

SHORT = ["schedule.frames=440", "eval.every=0"]


def test_the_run_folder(straight):
    files = contents(straight)
    assert {name for name in files if not name.startswith(("replay/", "tensorboard/"))} == {
        ".weights-written",
        "config.yaml",
        "run.json",
        "train.log",
        "episodes.csv",
        "metrics.csv",
        "evaluations.csv",
        *(f"weights/{name}.safetensors" for name in ("latest", "best", 1008, 2004)),
        *(f"checkpoints/{frames}/state.safetensors" for frames in (1008, 2004)),
    }
    assert not [name for name, data in files.items() if os.fsencode(straight.parent) in data]
    assert parse_settings(yaml.safe_load(files["config.yaml"])) == settings_for(*HARD)
    assert b"Evaluation at 1,008 frames" in files["train.log"]
    found = record(straight)
    assert (found["status"], found["frames"], found["format_version"]) == ("finished", 2004, 3)


def test_commands_in_the_same_second_get_different_folders(monkeypatch, capsys):
    monkeypatch.setattr("time.strftime", lambda _: "now")
    for _ in range(2):
        assert ddqn("train", *SMOKE, *SHORT, "env=Boxing", "seed=7") == 0
    names = sorted(path.name for path in Path("outputs").iterdir())
    assert names == ["now-boxing-smoke-seed7", "now-boxing-smoke-seed7-2"]
    assert "The budget ends before exploration does" in capsys.readouterr().err


def test_the_same_command_continues_an_unfinished_run(stopped, straight):
    assert results(train(stopped, base=HARD)) == results(straight)


def test_the_same_command_leaves_a_finished_run_alone(finished, straight, capsys):
    assert contents(train(finished, base=HARD)) == contents(straight)
    assert "already finished" in capsys.readouterr().out


def test_other_settings_are_refused_by_name(stopped, capsys):
    before = contents(stopped)
    assert ddqn("train", *HARD, "agent.gamma=0.5", f"run.dir={stopped}") == 2
    assert "agent.gamma is 0.99 there, and 0.5 here" in capsys.readouterr().err
    assert contents(stopped) == before


@pytest.mark.parametrize("command", [["train", *HARD, "run.dir=stopped"], ["resume", "stopped"]])
def test_a_folder_in_use_is_refused(command, stopped, capsys):
    before = contents(stopped)
    with locked(stopped):
        assert ddqn(*command) == 2
    assert "in use by a live run" in capsys.readouterr().err
    assert contents(stopped) == before


def test_a_users_files_are_not_overwritten(capsys):
    Path("config.yaml").write_text("mine")
    assert ddqn("train", *SMOKE, "run.dir=.") == 2
    assert "would overwrite config.yaml" in capsys.readouterr().err
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


def test_a_run_does_not_start_around_others(finished, capsys):
    assert ddqn("train", *SMOKE, "run.dir=.") == 2
    assert "holds other runs, such as finished" in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["finished"]


def test_an_extended_run_is_not_advised_to_go_back(finished, capsys):
    assert ddqn("train", *HARD, "schedule.frames=1500", f"run.dir={finished.name}") == 2
    assert capsys.readouterr().err.endswith("ddqn resume finished\n")


def test_a_folder_of_someone_elses_checkpoints_is_no_run(capsys):
    Path("checkpoints/100").mkdir(parents=True)
    assert ddqn("train", *SMOKE, "run.dir=.") == 2
    assert "would overwrite checkpoints" in capsys.readouterr().err


def test_the_memory_check_counts_what_the_budget_can_store(monkeypatch, capsys):
    monkeypatch.setattr("ddqn_cli.training.build.free_memory", lambda: 10**9)
    run = train(Path("run"), *SHORT, "buffer.capacity=20M")
    assert sum(map(len, contents(run / "checkpoints").values())) < 10**7
    assert ddqn("resume", run, "schedule.frames=80M") == 2
    assert "needs 32.4 GB" in capsys.readouterr().err

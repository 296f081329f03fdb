"""Sweeps that are given more seeds, more values or a longer budget."""

import shutil
from pathlib import Path

import pytest

from ddqn_cli.config.compose import composer
from ddqn_cli.runs.directory import RunRecord, read_record, write_record
from ddqn_cli.sweeps.estimate import estimate
from ddqn_cli.sweeps.folders import arrange
from tests.support import FORK, contents, ddqn, record

TINY = [*FORK, "schedule.frames=400", "schedule.warmup=200", "-m", "run.dir=s"]


def jobs():
    return {run.parent.name: record(run.parent) for run in Path("s").glob("*/run.json")}


@pytest.fixture(scope="module")
def two_seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep") / "s"
    assert ddqn("train", *TINY[:-1], "seed=0,1", f"run.dir={folder}") == 0
    return folder


@pytest.fixture
def sweep(two_seeds):
    return shutil.copytree(two_seeds, Path("s"))


def folders_after(*commands):
    held = {}
    for command in commands:
        with composer(command.split()) as config:
            plan, moves = arrange(config.plan(), held)
        held = {moves.get(name, name): each for name, each in held.items()}
        for name, job in plan.jobs.items():
            new = RunRecord(settings=job.settings, recipe=job.recipe, typed=job.typed)
            assert held.setdefault(name, new).settings == job.settings
    return set(held)


@pytest.mark.parametrize(
    ("steps", "at_once"),
    [
        (["seed=0", "seed=1", "seed=2"], "seed=0,1,2"),
        (["seed=0,1", "agent.double=false seed=0,1"], "agent.double=true,false seed=0,1"),
        (["env=pong seed=0,1", "env=boxing seed=0,1"], "env=pong,boxing seed=0,1"),
        (
            ["seed=0,1", "buffer=uniform,prioritized seed=0,1"],
            "buffer=uniform,prioritized seed=0,1",
        ),
        (["optim.kwargs.a=1,2", "optim.kwargs.a=1.0,3"], "optim.kwargs.a=1.0,2,3"),
        (["recipe=dqn,c51", "recipe=dqn,c51 seed=1"], "recipe=dqn,c51 seed=0,1"),
        (["optim.lr=1e-3,0.5 seed=0", "seed=0,1 optim.lr=0.001,0.5"], "seed=0,1 optim.lr=1e-3,0.5"),
    ],
)
def test_a_sweep_that_grew_has_the_folders_of_one_that_was_typed_at_once(steps, at_once):
    assert folders_after(*steps) == folders_after(at_once)


def test_a_new_value_keeps_the_finished_jobs_and_gets_its_label(sweep, capsys):
    weights = contents(sweep / "seed=1/weights")
    assert ddqn("train", *TINY, "agent.double=false", "seed=0", "run.label=Plain (DQN)") == 0
    said = capsys.readouterr()
    assert {name: each["label"] for name, each in jobs().items()} == {
        "agent.double=true,seed=0": None,
        "agent.double=true,seed=1": None,
        "agent.double=false,seed=0": "Plain (DQN)",
    }
    assert contents(sweep / "agent.double=true,seed=1/weights") == weights
    assert "Renamed 2 folders" in said.out
    assert "will not compare" not in said.err


def test_a_longer_budget_extends_every_job_and_a_new_seed_is_told_that_it_differs(sweep, capsys):
    assert ddqn("resume", sweep, "schedule.frames=480") == 2
    assert ddqn("resume", sweep, "schedule.frames=480", "trust=true") == 0
    assert [each["frames"] for each in jobs().values()] == [480, 480]
    assert ddqn("train", *TINY, "seed=0,2") == 2
    assert "type schedule.frames=480" in capsys.readouterr().err
    assert ddqn("train", *TINY, "seed=0,1,2", "schedule.frames=560") == 0
    assert [each["frames"] for each in jobs().values()] == [560] * 3
    assert "the old jobs began with a shorter budget" in capsys.readouterr().err


def test_another_protocol_is_pointed_out_before_the_first_job_starts(sweep, stop_at, capsys):
    stop_at(8, "train", *TINY, "seed=2,3", "eval.epsilon=0.5")
    assert "eval.epsilon is 0.001 in the old jobs, and 0.5 in the new" in capsys.readouterr().err


@pytest.mark.slow
def test_a_resume_also_runs_the_jobs_that_never_began(two_seeds, stop_at):
    stop_at(8, "train", *TINY, "seed=0,1")
    assert list(jobs()) == ["seed=0"]
    assert ddqn("resume", "s", "trust=true") == 0
    for job in ("seed=0", "seed=1"):
        assert contents(Path("s", job, "weights")) == contents(two_seeds / job / "weights")


def test_a_suite_is_a_job_for_each_game(capsys):
    sizes = {}
    for suite in ("atari5", "atari10", "atari100k", "atari57", "atari5,pong,qbert"):
        with composer([f"env={suite}"]) as config:
            sizes[suite] = len(config.plan().jobs)
    assert list(sizes.values()) == [5, 10, 26, 57, 6]
    assert (ddqn("train", "env=atari5"), ddqn("list", "suites")) == (2, 0)
    said = capsys.readouterr()
    assert "Add --multirun" in said.err
    assert "atari5     5 games: battle_zone double_dunk" in said.out


def test_the_estimate_counts_whole_rounds_of_jobs():
    assert "3 jobs will train for about 0:20:00" in estimate([600_000] * 3, 1000, at_once=2)


def test_old_jobs_keep_the_resumable_keys_that_are_not_typed_again(sweep):
    keys = [key for key in TINY if not key.startswith(("log.every", "checkpoint.every"))]
    assert ddqn("train", *keys, "seed=0,1", "schedule.frames=440") == 0
    settings = jobs()["seed=1"]["settings"]
    assert (settings["schedule"]["frames"], settings["log"]["every"]) == (440, 200)
    assert settings["checkpoint"]["every"] == 220


def test_a_folder_of_another_release_cannot_add_an_import(sweep, capsys):
    held = read_record(run := sweep / "seed=0")
    callback = held.settings.callback.model_copy(update={"path": "theirs:Code"})
    held.settings, held.begun_by = held.settings.model_copy(update={"callback": callback}), "0.1.0"
    write_record(run, held)
    assert ddqn("train", *TINY, "seed=0,1") == 2
    assert "imports 'theirs:Code', which this command does not name" in capsys.readouterr().err

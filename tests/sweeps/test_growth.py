"""Sweeps that are given more seeds, more values or a longer budget."""

import shlex
import shutil
from pathlib import Path

import pytest

from ddqn_cli.config.compose import composer
from ddqn_cli.runs.directory import RunRecord, read_record, write_record
from ddqn_cli.sweeps.folders import arrange
from ddqn_cli.sweeps.job_files import JobList
from tests.support import FORK, contents, ddqn, record

SECOND = Path(__file__).parents[1] / "data/format-2"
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
            plan = arrange(config.plan(), held)
        for name, job in plan.jobs.items():
            new = RunRecord(settings=job.settings, recipe=job.recipe, typed=job.typed)
            assert held.setdefault(name, new).settings == job.settings
    return " ".join(held)


@pytest.mark.parametrize(
    ("steps", "folders"),
    [
        (["seed=0", "seed=1", "seed=0,2"], "job seed=1 seed=2"),
        (
            ["seed=0,1", "agent.double=false seed=0", "agent.double=true,false seed=0,1"],
            "seed=0 seed=1 agent.double=false,seed=0 agent.double=false,seed=1",
        ),
        (["env=pong seed=0,1", "env=boxing seed=0"], "seed=0 seed=1 env=boxing,seed=0"),
        (["seed=range(1)", "buffer=uniform,prioritized seed=0"], "seed=0 buffer=uniform,seed=0"),
        (
            ["optim.kwargs.a=1,2", "optim.kwargs.a=1.0,3"],
            "optim.kwargs.a=1 optim.kwargs.a=2 optim.kwargs.a=3",
        ),
        (["optim.lr=1e-3,0.5", "optim.lr=0.001"], "optim.lr=0.001 optim.lr=0.5"),
        (["threads=1,2", "threads=4"], "threads=1 threads=2 threads=4"),
    ],
)
def test_a_job_keeps_its_folder_and_a_new_one_is_named_after_what_differs(steps, folders):
    assert folders_after(*steps) == folders


def test_a_new_value_keeps_the_finished_jobs_and_gets_its_label(sweep, capsys):
    before = contents(sweep / "seed=1")
    assert ddqn("train", *TINY, "agent.double=false", "seed=0", "run.label=Plain (DQN)") == 0
    assert {name: each["label"] for name, each in jobs().items()} == {
        "seed=0": None,
        "seed=1": None,
        "agent.double=false,seed=0": "Plain (DQN)",
    }
    assert contents(sweep / "seed=1") == before
    assert "will not compare" not in capsys.readouterr().err


def test_a_folder_that_the_user_renamed_is_not_trained_again(sweep):
    (sweep / "seed=0").rename(sweep / "mine")
    assert ddqn("resume", sweep, "trust=true") == ddqn("train", *TINY, "seed=0,1") == 0
    assert set(jobs()) == {"mine", "seed=1"}


def test_a_job_that_was_refused_gives_its_name_to_the_mended_one(two_seeds):
    assert ddqn("train", *TINY, "seed=range(1)", "init.weights=nowhere") == 2
    assert ddqn("train", *TINY, "seed=range(1)", f"init.weights={two_seeds / 'seed=0'}") == 0
    assert ddqn("resume", "s", "trust=true") == 0
    assert list(jobs()) == ["seed=0"]


def old_command(folder, *keys):
    words = shlex.split(record(next(folder.glob("*seed=1")))["command"])[1:]
    return [*(word for word in words if not word.startswith("seed=")), *keys, f"run.dir={folder}"]


@pytest.mark.parametrize("name", ["sweep-grown", "sweep-half-renamed"])
def test_a_sweep_that_the_second_release_renamed_goes_on_without_a_twin(name):
    folder = shutil.copytree(SECOND / name, Path("s"))
    before = {run: contents(folder / run) for run in jobs()}
    assert ddqn("resume", folder) == ddqn(*old_command(folder, "seed=0,1")) == 0
    assert set(jobs()) == set(before)
    assert ddqn(*old_command(folder, "agent.double=false", "seed=0")) == 0
    assert set(jobs()) == {*before, "agent.double=false,seed=0"}
    assert {run: contents(folder / run) for run in before} == before


def test_a_stopped_sweep_of_the_second_release_ends_with_its_saved_settings():
    folder = shutil.copytree(SECOND / "sweep-stopped", Path("s"))
    words = shlex.split(record(folder / "seed=0")["command"])[1:]
    again = [word.replace("seed=0,1,2", "seed=1") for word in words]
    assert ddqn(*again, "run.dir=s") == ddqn("resume", folder) == 0
    runs = [jobs()[f"seed={seed}"] for seed in range(3)]
    assert [(run["status"], run["frames"]) for run in runs] == [("finished", 400)] * 3
    assert all(run["settings"] | {"seed": 0} == runs[0]["settings"] for run in runs)
    assert runs[0]["resumes"][0]["frames"] == 300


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
    assert " in the old jobs, and 0.5 in the new" in capsys.readouterr().err


def test_a_sweep_remembers_every_job_that_was_asked_of_it(two_seeds, stop_at, capsys):
    stop_at(8, "train", *TINY, "seed=0,1,2")
    assert list(jobs()) == ["seed=0"]
    assert ddqn("train", *TINY, "seed=3") == 0
    assert "Earlier commands left 3 jobs unfinished" in capsys.readouterr().out
    assert ddqn("resume", "s", "trust=true") == 0
    assert {name: run["status"] for name, run in jobs().items()} == {
        f"seed={seed}": "finished" for seed in range(4)
    }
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


def test_the_list_tells_a_number_from_a_switch():
    Path("s/.jobs").mkdir(parents=True)
    with composer(["optim.kwargs.a=1,true"]) as config:
        JobList(Path("s")).update(config.plan().jobs, "basic")
    assert JobList(Path("s")).job("optim.kwargs.a=true").settings.optim.kwargs["a"] is True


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
    assert "uses 'theirs:Code', which this command does not name" in capsys.readouterr().err

import gc
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest

from ddqn_cli import errors
from ddqn_cli.config.compose import composer
from ddqn_cli.errors import UsageError, require_extra
from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.runs.directory import is_live
from ddqn_cli.sweeps import launch
from tests.support import (
    FORK,
    contents,
    ddqn,
    record,
    results,
    settings_for,
    spawn,
    train,
    wait_for,
)

ROOT = str(Path(__file__).parents[2])
TINY = [*FORK, "schedule.frames=600", "schedule.warmup=200"]


def test_a_job_equals_the_lone_run_even_in_a_sweep_that_was_stopped_twice(stop_at, capsys):
    folder, straight = Path("a sweep, é=${x}"), train(Path("lone"), base=TINY)
    sweep = ["train", "seed=1,0", "--multirun", *TINY, f"run.dir={folder}"]
    stop_at(160, *sweep)
    assert "To continue the whole sweep" in capsys.readouterr().out
    assert not (folder / "seed=0").exists()
    stop_at(400, *sweep)
    assert ddqn(*sweep) == 0
    assert len(record(folder / "seed=1")["resumes"]) == 2
    assert results(folder / "seed=0") == results(straight)

    before = contents(folder / "seed=1")
    assert ddqn(*sweep) == 0
    assert contents(folder / "seed=1") == before


def test_a_failed_job_is_reported_and_the_others_go_on(capsys):
    swept = ["optim.lr=1e30,0.001", "seed=0,1", "hydra.sweeper.max_batch_size=1"]
    assert ddqn("train", *TINY, "eval.every=0", "optim=sgd", *swept, "-m") == 1
    (folder,) = Path("outputs").iterdir()
    said = capsys.readouterr().err
    assert "Job optim.lr=1e+30,seed=0 failed: Training diverged" in said
    assert "2 of 4 jobs did not finish" in said
    assert record(folder / "optim.lr=0.001,seed=1")["status"] == "finished"


def test_a_sweep_ends_with_a_ranking_over_seeds(capsys):
    task = ["env.id=tests.tasks:Noise", "env.max_episode_frames=10", "env.kwargs.reward=1,3"]
    assert ddqn("train", *TINY, *task, "seed=0,1", "-m", "run.dir=s") == 0
    table = capsys.readouterr().out.partition("Mean score over seeds:")[2].splitlines()
    assert table[2].split()[1:5] == ["1", "env.kwargs.reward=3", "2", "30.0"]
    assert table[3].split()[1:5] == ["2", "env.kwargs.reward=1", "2", "10.0"]


def test_nothing_of_a_job_outlives_it_even_if_it_fails():
    def held():
        replays = sum(type(each) is ReplayBuffer for each in gc.get_objects())
        files = []
        for link in Path("/dev/fd").iterdir():
            with suppress(OSError):  # it has just been closed
                files.append(str(link.readlink()))
        # The thread that watches for crowded cores reads there at any time.
        return replays, sum(not file.startswith("/proc/") for file in files)

    gc.collect()
    before, during, run_job = held(), [], launch.run_job
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "run_job", lambda files: during.append(held()) or run_job(files))
        assert ddqn("train", *TINY, "optim=sgd", "optim.lr=1e30,0.1", "seed=0,1", "-m") == 1
    assert during == [(before[0], during[0][1])] * 4


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("agent.gamma=0.9,2", "agent.gamma=2"),
        ("optim.name=Adam,Adan", "Job optim.name=Adan: "),
        ("optim.lr=interval(0.1,1)", "needs a search plugin"),
        ("seed=range(1000000000)", "from 1 to 10,000 jobs"),
        ("seed=shuffle(range(0,300000000))", "from 1 to 10,000 jobs"),
        ("optim.lr=sort(shuffle(range(0,1,1e-12)))", "from 1 to 10,000 jobs"),
        ("seed=range(0,5,0)", "has no end"),
        ("optim.lr=range(0,inf)", "has no end"),
        ("hydra/launcher=submitit_local", "LocalLauncher would give no job its share"),
        ("launcher=slurn", "Did you mean slurm?"),
    ],
)
def test_every_job_is_checked_before_the_first_starts(mistake, words, capsys):
    assert ddqn("train", *TINY, mistake, "-m") == 2
    assert words in capsys.readouterr().err
    assert not Path("outputs").exists()


def test_a_large_sweep_checks_its_last_job():
    with (
        composer(["agent.gamma=0.9,2", "env=ALE/Pong-v5,Boxing", "seed=range(500)"]) as config,
        pytest.raises(UsageError, match=r"agent\.gamma=2"),
    ):
        config.plan()


def test_a_sweep_leaves_a_users_files_in_its_folder():
    Path("s/.jobs").mkdir(parents=True)
    theirs = {"multirun.yaml": b"mine", ".jobs/notes.txt": b"mine too"}
    for name, content in theirs.items():
        Path("s", name).write_bytes(content)
    assert ddqn("train", *TINY, "seed=range(1)", "-m", "run.dir=s") == 0
    assert theirs.items() <= contents(Path("s")).items()


def test_what_goes_without_saying_is_decided_for_each_job():
    with composer(["optim.lr=[[0,0.1],[100%,0]],0.1"]) as config:
        jobs = [job.settings for job in config.plan().jobs.values()]
    assert jobs == [settings_for("optim.lr=[[0,0.1],[100%,0]]"), settings_for("optim.lr=0.1")]


def test_editing_a_recipe_does_not_reach_a_sweep_that_has_begun(monkeypatch):
    Path("recipe").mkdir()
    (recipe := Path("recipe/mine.yaml")).write_text("defaults: [classic, _self_]")
    run_job = launch.run_job
    monkeypatch.setattr(launch, "run_job", lambda job: recipe.write_text("[") and run_job(job))
    assert ddqn("train", *TINY, "recipe=mine", "-cd", ".", "seed=0,1", "-m") == 0


def test_hardware_is_checked_by_the_job(capsys):
    assert ddqn("train", *TINY, "device=cuda:99,cpu", "-m", "run.dir=s") == 2
    assert "Job device=cuda%3A99 failed: device=cuda:99" in capsys.readouterr().err
    assert record(Path("s/device=cpu"))["status"] == "finished"


def test_a_launcher_needs_multirun_and_a_missing_extra_gives_the_install_command(monkeypatch):
    with composer(["launcher=slurm"]) as config, pytest.raises(UsageError, match="--multirun"):
        config.job()
    monkeypatch.setitem(errors._EXTRAS, "slurm", ("not_installed",))
    with pytest.raises(UsageError, match=r"-m pip install 'hydra-submitit-launcher[<>]"):
        require_extra("slurm", "That launcher")


@pytest.mark.parametrize(
    ("keys", "gpus", "gigabytes", "at_once", "cores"),
    [
        ([], (), 99, 6, 2),
        (["threads=4"], (), 99, 3, 4),
        (["hydra.launcher.n_jobs=2"], (), 99, 2, 6),
        ([], ("0",), 99, 4, 3),
        (["env=cartpole"], ("0",), 99, 6, 2),
        (["device=cpu,auto"], ("0",), 99, 10, 1),
        ([], (), 4, 2, 2),  # less memory means fewer jobs, but never other threads
    ],
)
def test_the_machine_is_shared_out(keys, gpus, gigabytes, at_once, cores, monkeypatch):
    monkeypatch.setattr(launch, "usable_cores", lambda: 12)
    monkeypatch.setattr(launch, "visible_gpus", lambda: gpus)
    monkeypatch.setattr(launch, "free_memory", lambda: gigabytes * 10**9)
    with composer(["seed=range(6)", "launcher=joblib", *keys]) as config:
        sharing = launch.share_machine(config.plan(), [10**9])
    assert (sharing.at_once, sharing.cores) == (at_once, cores)


@pytest.mark.slow
def test_a_joblib_sweep_that_is_stopped_twice_equals_the_one_in_turn():
    Path("hold.py").write_text(
        "import pathlib, time, ddqn_cli\n"
        "class Hold(ddqn_cli.Callback):\n"
        "    def on_step(self, run):\n"
        "        if pathlib.Path('hold').exists():\n"
        "            (run.folder / 'held').touch()\n"
        "            time.sleep(0.2)\n"
    )
    sweep = ["train", *TINY, "eval.every=0", "callback.path=hold:Hold"]
    sweep += ["seed=0,1,2", "-m"]
    assert ddqn(*sweep, "run.dir=straight") == 0
    sweep += ["launcher=joblib", "hydra.launcher.n_jobs=2", "run.dir=side by side"]
    runs = [Path("side by side", f"seed={seed}") for seed in range(3)]

    Path("hold").touch()
    for stop, number in ((os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)):
        process = spawn(*sweep, start_new_session=True, env=os.environ | {"PYTHONPATH": ROOT})
        wait_for(process, lambda: all((run / "held").exists() for run in runs[:2]))
        stop(process.pid, number)
        said = process.communicate(timeout=100)[0]
        assert process.returncode == 128 + number, said
        assert "To continue the whole sweep" in said
        assert "Traceback" not in said
        assert [record(run)["status"] for run in runs[:2]] == ["stopped"] * 2
        assert not runs[2].exists()
        assert not any(map(is_live, runs[:2]))
        for run in runs[:2]:
            (run / "held").unlink()
    Path("hold").unlink()

    process = spawn(*sweep, env=os.environ | {"PYTHONPATH": ROOT})
    said = process.communicate(timeout=200)[0]
    assert process.returncode == 0, said
    assert all(results(run) == results("straight" / Path(run.name)) for run in runs)


@pytest.mark.slow
def test_a_joblib_job_that_is_killed_takes_no_other_with_it():
    Path("die.py").write_text(
        "import os, ddqn_cli\n"
        "class Die(ddqn_cli.Callback):\n"
        "    def on_step(self, run):\n"
        "        if run.settings['seed'] == 0:\n"
        "            os.kill(os.getpid(), 9)\n"
    )
    tiny = [word for word in TINY if word != "threads=1"]
    sweep = [*tiny, "callback.path=die:Die", "seed=0,1", "-m", "launcher=joblib", "run.dir=s"]
    process = spawn("train", *sweep, env=os.environ | {"PYTHONPATH": ROOT, "DDQN_CORES": "2"})
    said = process.communicate(timeout=200)[0]
    assert process.returncode == 1, said
    assert "Job seed=0 failed: Its process was killed" in said
    survivor = record(Path("s/seed=1"))
    assert (survivor["status"], survivor["runtime"]["threads"]) == ("finished", 1)
    assert results(Path("s/seed=1")) == results(train(Path("lone"), "seed=1", base=TINY))


@pytest.mark.slow
def test_a_second_signal_ends_and_saves_a_joblib_job_whose_task_hangs():
    Path("hang.py").write_text(
        "import pathlib, time\n"
        "from tests.tasks import Fork\n"
        "class Hang(Fork):\n"
        "    def step(self, action):\n"
        "        if pathlib.Path('s/seed=0/run.json').exists():\n"
        "            pathlib.Path('hanging').touch()\n"
        "            time.sleep(1000)\n"
        "        return super().step(action)\n"
    )
    sweep = [*TINY, "env.id=hang:Hang", "seed=range(1)", "-m", "launcher=joblib", "run.dir=s"]
    process = spawn("train", *sweep, env=os.environ | {"PYTHONPATH": ROOT})
    wait_for(process, Path("hanging").exists)
    for _ in range(2):
        process.terminate()
        time.sleep(1)
    said = process.communicate(timeout=100)[0]
    assert process.returncode == 128 + signal.SIGTERM, said
    assert (record(Path("s/seed=0"))["checkpoint"], is_live(Path("s/seed=0"))) == (0, False)

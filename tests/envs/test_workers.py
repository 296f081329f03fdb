import os
import signal
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from ddqn_cli import Callback, DdqnError, evaluate, train
from ddqn_cli.envs.batch import EnvBatch, Lane
from ddqn_cli.envs.factory import make_env
from ddqn_cli.envs.workers import Workers
from tests import support
from tests.support import (
    FORK,
    GYM,
    HARD,
    column,
    ddqn,
    record,
    results,
    settings_for,
    slow,
    spawn,
    wait_for,
)

pytestmark = pytest.mark.usefixtures("_tasks_are_importable")


@pytest.fixture
def _tasks_are_importable(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])


def workers_of(pid=None):
    children = psutil.Process(pid).children()
    return [child for child in children if "--multiprocessing-fork" in child.cmdline()]


def test_workers_change_nothing_even_across_resumes(straight, stop_at):
    stop_at(700, "train", *HARD, "env.workers=2", "run.dir=run")
    stop_at(1300, "resume", "run", "env.workers=0")
    assert ddqn("resume", "run", "env.workers=9") == 0
    assert results(Path("run")) == results(straight)
    assert record(Path("run"))["exact"]
    assert record(Path("run"))["runtime"]["workers"] == 3  # one for each lane
    assert not workers_of()


def test_workers_step_before_they_are_waited_for():
    env = settings_for("env.num_envs=1").env
    with closing(Workers(env, make_env(env).task, env.num_envs, 1)) as workers:
        lanes = EnvBatch([Lane(workers.envs[0], env)], np.random.default_rng(0), workers)
        lanes.step_async(np.array([0]))
        assert workers._workers[0].pipe.poll(60)  # the answer has come


def test_a_task_of_ones_own_plays_alike_in_workers():
    task = [*GYM, "env.id=tests.tasks:Noise", "env.max_episode_frames=7", "env.num_envs=3"]
    runs = [support.train(Path(f"run{n}"), f"env.workers={n}", base=task) for n in (0, 2)]
    assert results(runs[0]) == results(runs[1])


def test_a_dead_worker_stops_the_run_and_a_resume_makes_it_whole(straight):
    class Killer(Callback):
        def on_step(self, run):
            if run.frames == 1200:
                workers_of()[0].kill()

    with pytest.raises(DdqnError, match=r"(?s)was killed.*1,200 frames is whole.*ddqn resume run"):
        train([*HARD, "env.workers=2", "run.dir=run"], callbacks=[Killer()])
    assert not workers_of()
    assert ddqn("resume", "run", "env.workers=0") == 0
    assert results(Path("run")) == results(straight)


def test_a_tasks_own_failure_comes_back_with_its_traceback(capsys):
    assert ddqn("train", *FORK, "env.id=tests.tasks:Broken", "env.workers=1") == 1
    assert "in step\n" in (said := capsys.readouterr().err)
    assert "ZeroDivisionError" in said


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), *slow((signal.SIGINT, 130))])
def test_nothing_outlives_the_run(number, status):
    """Ctrl-C reaches the workers too, and SIGKILL the trainer alone."""
    run, command = Path("run"), [*HARD, "schedule.frames=1M", "env.workers=2", "run.dir=run"]
    with spawn("train", *command, start_new_session=True) as process:
        try:
            table = run / "metrics.csv"
            wait_for(process, lambda: table.exists() and column(run, "metrics", "frames"))
            workers = workers_of(process.pid)
            shared = [m.path for m in workers[0].memory_maps() if "pym-" in m.path]
            (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
            output, _ = process.communicate(timeout=100)  # ends when every child has let go of it
        finally:
            process.kill()
    assert (process.returncode, len(workers), len(shared)) == (status, 2, 1)
    assert "Traceback" not in output
    assert not Path(shared[0]).exists()


def test_an_evaluation_in_workers_plays_the_same_episodes(straight):
    keys = "episodes=4 num_envs=3 threads=1 epsilon=0.5"
    alone, shared = (evaluate(straight, f"{keys} env.workers={count}") for count in (0, 2))
    assert shared == alone

import os
import signal
import subprocess
from pathlib import Path

import pytest

from ddqn_cli.config.compose import composer
from ddqn_cli.signals import STOPPING
from ddqn_cli.sweeps import processes
from ddqn_cli.sweeps.job_files import JobFiles, JobList, JobResult, clear_job_files
from ddqn_cli.sweeps.slurm import QueueWatcher


@pytest.fixture
def files():
    Path("s").mkdir()
    clear_job_files(Path("s"))
    with composer([]) as config:
        JobList(Path("s")).update({"job": config.job()}, "joblib")
    files = JobFiles(Path("s"), "job")
    handlers = {number: signal.getsignal(number) for number in STOPPING}
    yield files
    processes._received.clear()
    for number, handler in handlers.items():
        signal.signal(number, handler)


def legs_that_meet(signals, monkeypatch):
    """Stands in for the job: each leg meets the next signal, and the last one finishes."""
    left = list(signals)

    def supervise(files, variables, stopping):
        assert not stopping()
        if not left:
            return files.write_result(JobResult(0, 1.5))
        signal.raise_signal(left.pop(0))
        assert stopping()

    monkeypatch.setattr(processes, "_supervise", supervise)


def test_on_slurm_a_job_goes_on_after_term_and_is_requeued_after_usr2(files, monkeypatch):
    def requeue(*_):
        raise SystemExit("requeued")

    signal.signal(signal.SIGUSR2, requeue)
    legs_that_meet([signal.SIGTERM, signal.SIGTERM, signal.SIGUSR2], monkeypatch)
    with pytest.raises(SystemExit, match="requeued"):
        processes.on_slurm(files)
    assert files.result() is None


def test_a_job_that_slurm_has_requeued_already_does_not_fail(files, monkeypatch):
    def requeue(*_):
        raise subprocess.CalledProcessError(1, "scontrol")

    signal.signal(signal.SIGUSR2, requeue)
    legs_that_meet([signal.SIGUSR2], monkeypatch)
    processes.on_slurm(files)
    assert files.result() == JobResult(0, 1.5)


def test_jobs_that_run_at_once_get_different_gpus(files, monkeypatch):
    sharing, given = processes.ParallelRunner(os.getpid(), 3, 2, ("4", "7"), 3), []

    def supervise(files, variables, stopping):
        given.append(variables["CUDA_VISIBLE_DEVICES"])
        if len(given) < 3:
            sharing(files)

    monkeypatch.setattr(processes, "_supervise", supervise)
    sharing(files)
    sharing(files)
    assert given == ["4", "7", "4", "4"]


def test_a_small_network_takes_no_place_on_a_gpu(files, monkeypatch):
    with composer(["env=cartpole"]) as config:
        JobList(Path("s")).update({"small": config.job()}, "joblib")
    sharing, given = processes.ParallelRunner(os.getpid(), 3, 2, ("4",), 1), []

    def supervise(job, variables, stopping):
        given.append(variables.get("CUDA_VISIBLE_DEVICES"))
        if job == files:
            sharing(JobFiles(Path("s"), "small"))

    monkeypatch.setattr(processes, "_supervise", supervise)
    sharing(files)
    assert given == ["4", None]


def test_the_warning_is_the_signal_that_submitit_was_told_to_use(files, monkeypatch):
    def requeue(*_):
        raise SystemExit("requeued")

    monkeypatch.setenv("SUBMITIT_PREEMPT_SIGNAL", "USR1")
    signal.signal(signal.SIGUSR1, requeue)
    legs_that_meet([signal.SIGUSR1], monkeypatch)
    with pytest.raises(SystemExit, match="requeued"):
        processes.on_slurm(files)


def test_a_job_has_ended_once_it_is_cancelled_or_has_left_the_queue(monkeypatch):
    watcher = QueueWatcher()
    answers = [b"7_0 SUSPENDED\n7_1 PENDING\n7_2 RUNNING\n", b"7_0 CONFIGURING\n7_1 CANCELLED\n"]
    for answer, ended in zip(answers, ([False] * 3, [False, True, True]), strict=True):
        monkeypatch.setattr(subprocess, "check_output", lambda *_, answer=answer, **k: answer)
        watcher.update()
        assert [watcher.is_done(f"7_{index}", "cache") for index in range(3)] == ended

"""Control groups, and the ways of Windows, each injected."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ddqn_cli import files, hardware
from ddqn_cli.api import functions
from tests.support import FORK, record, results, train

BRIEF = [*FORK, "schedule.frames=600", "schedule.warmup=200", "checkpoint.every=200"]
BRIEF += ["checkpoint.keep=1"]
V2 = {
    "own": "0::/slurm/job_7/step_0",
    "groups/slurm/job_7/memory.max": "5000",
    "groups/slurm/job_7/memory.stat": "anon 1000\nfile 3000",
    "groups/slurm/job_7/step_0/memory.max": "max",
    "groups/slurm/job_7/step_0/cpu.max": "max 100000",
    "groups/slurm/cpu.max": "350000 100000",
}
V1 = {
    "own": "5:cpu,cpuacct:/docker/abc\n4:memory:/slurm/job_7\n1:name=systemd:/",
    "groups/memory/memory.limit_in_bytes": "9223372036854771712",
    "groups/memory/slurm/job_7/memory.limit_in_bytes": "5000",
    "groups/memory/slurm/job_7/memory.stat": "rss 5\ntotal_cache 3000\ntotal_rss 1000",
    "groups/cpu,cpuacct/cpu.cfs_quota_us": "300000",
    "groups/cpu,cpuacct/cpu.cfs_period_us": "100000",
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
@pytest.mark.parametrize("tree", [V2, V1])
def test_the_limits_of_the_jobs_own_control_group_count(tree, monkeypatch):
    for name, text in tree.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    monkeypatch.setattr(hardware, "CGROUPS", Path("groups"))
    monkeypatch.setattr(hardware, "OWN_GROUPS", Path("own"))
    monkeypatch.setattr(hardware.psutil, "cpu_count", lambda logical: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert (hardware.free_memory(), hardware.usable_cores()) == (4000, 3)


def hold_open(monkeypatch, methods, is_held):
    """As on Windows, where these methods of a path fail while a reader has the file open."""

    def guard(method):
        def guarded(path, *args, **kwargs):
            target = args[0] if method.__name__ == "replace" else path
            if target.exists() and is_held(target):
                error = PermissionError(13, "The file is in use", str(target))
                error.winerror = 32
                raise error
            return method(path, *args, **kwargs)

        return guarded

    monkeypatch.setattr(files.time, "sleep", lambda _: None)
    for name in methods:
        monkeypatch.setattr(Path, name, guard(getattr(Path, name)))


def test_a_reader_of_every_file_changes_nothing(monkeypatch):
    plain = results(train(Path("plain"), base=BRIEF))
    hold_open(monkeypatch, ["replace", "unlink"], lambda file: files.PARTIAL not in file.name)
    run = train(Path("read"), base=BRIEF)
    assert (results(run), record(run)["status"]) == (plain, "finished")


def test_a_reader_that_allows_no_writing_gets_a_warning(monkeypatch, capsys):
    hold_open(monkeypatch, ["replace", "write_bytes"], lambda file: file.stem == "latest")
    assert record(train(Path("run"), base=BRIEF))["status"] == "finished"
    assert "holds latest.safetensors open" in capsys.readouterr().err


def test_backslashes_survive_on_windows(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(functions.os, "sep", "\\")
        words = functions.as_typed(r'run.dir=C:\runs\pong init.weights="D:\my runs\a" seed=1')
    assert words == [r"run.dir=C:\runs\pong", r"init.weights=D:\my runs\a", "seed=1"]


def test_a_job_waits_for_its_parent_without_holding_its_standard_input():
    code = (
        "import sys, threading\n"
        "from ddqn_cli.signals import when_input_closes\n"
        "when_input_closes((closed := threading.Event()).set)\n"
        "print(repr(sys.stdin.read()), closed.is_set(), flush=True)\n"
        "sys.exit(not closed.wait(60))\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as job:
        assert job.stdout.readline() == "'' False\n"
    assert job.returncode == 0

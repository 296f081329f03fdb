"""The part of `scripts/benchmark` that times how soon a command answers or begins to train."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmark_tools import spread, timed

SWEEPS = ("seed=range(10000)", "env=cartpole optim.lr=range(1,101) agent.n_step=range(1,101)")


def start_up(repeats: int) -> None:
    mistakes = ["train sed=1", "resume run sed=1", "evaluate run sed=1"]
    for words, status in {"--help": 0, "list": 0, **dict.fromkeys(mistakes, 2)}.items():
        times = [timed(*words.split(), status=status) for _ in range(repeats)]
        print(f"ddqn {words:<22}{spread(times, '.2f')} s")
    times = [first_progress() for _ in range(repeats)]
    print(f"from importing PyTorch to CartPole's first progress: {spread(times, '.1f')} s")
    for keys in SWEEPS:
        times = [first_job(keys) for _ in range(repeats)]
        print(f"the first of 10,000 jobs, {keys}: {spread(times, '.1f')} s")


def first_progress() -> float:
    script = "import torch, ddqn_cli; print(flush=True); ddqn_cli.train('env=cartpole')"
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", script]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as run:
            assert run.stdout is not None
            run.stdout.readline()
            began = time.perf_counter()
            next(line for line in run.stdout if "/200,000 frames" in line)
            run.kill()
            return time.perf_counter() - began


def first_job(keys: str) -> float:
    """The seconds from a sweep's launch until its first job has a run folder."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        command = [sys.executable, "-m", "ddqn_cli", "train", *keys.split(), "--multirun"]
        with subprocess.Popen([*command, f"run.dir={folder}"], stdout=subprocess.DEVNULL) as sweep:
            while not any(Path(folder).glob("*/run.json")):
                if sweep.poll() is not None:
                    raise SystemExit(f"The sweep {keys} ended before its first job.")
                time.sleep(0.05)
            sweep.kill()
            return time.perf_counter() - began

"""Jobs in processes of their own, under joblib and under Slurm.

The launcher's process only supervises. A job that crashes or runs out of memory therefore takes no
other with it, and the launcher's signal handlers never meet those of the run.
"""

import itertools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import filelock
import psutil

from ddqn_cli.signals import STOPPING
from ddqn_cli.sweeps.job_files import FOLDER, JobFiles, JobResult, stop_file

_POLL_SECONDS = 0.1
_received: set[int] = set()  # by this process, since it began to supervise


def _note_signals() -> None:
    for number in STOPPING:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: _received.add(number))


def _supervise(files: JobFiles, variables: Mapping[str, str], stopping: Callable[[], bool]) -> None:
    """Run the job until it ends or has been stopped. Closing its input asks it to save and stop."""
    command = [sys.executable, "-P", "-m", "ddqn_cli.sweeps.job", str(files.run)]
    with (
        files.file("log").open("ab") as log,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,  # train.log has it all
            stderr=log,
            env=os.environ | variables,
        ) as process,
    ):
        while process.poll() is None and not stopping():
            time.sleep(_POLL_SECONDS)
        assert process.stdin is not None
        process.stdin.close()
        while process.poll() is None and not _is_asked_again(files.sweep):
            time.sleep(_POLL_SECONDS)
        process.terminate()  # if it still lives, this is its second signal, which ends a hang
    status = process.returncode
    if files.result() is None and not {-status, status - 128} & set(STOPPING):
        time.sleep(1)  # if the whole job is being killed, this process must not call that a failure
        cause = "was killed, perhaps for lack of memory" if status == -9 else "crashed"
        files.write_result(JobResult(1, message=f"Its process {cause} (status {status})."))


def _is_asked_again(sweep: Path) -> bool:
    return stop_file(sweep).exists() and bool(stop_file(sweep).read_text())


@dataclass(frozen=True)
class ParallelRunner:
    """Runs a job in one of joblib's workers, with its share of the machine."""

    sweep_pid: int
    at_once: int
    cores: int  # for each job
    gpus: tuple[str, ...]
    on_gpus: int  # the most jobs at once on all of them

    def __call__(self, files: JobFiles) -> None:
        if os.getpid() != self.sweep_pid:  # with one job at a time, joblib starts no worker
            _note_signals()

        def stopping() -> bool:
            orphaned = not psutil.pid_exists(self.sweep_pid)
            return bool(_received) or orphaned or stop_file(files.sweep).exists()

        if stopping():
            return
        variables = {
            "DDQN_CORES": str(self.cores),
            "DDQN_JOBS_ON_GPU": str(self.on_gpus or self.at_once),
        }
        device = files.job().settings.asked_device if self.gpus else "cpu"
        if device == "cpu":
            _supervise(files, variables, stopping)
            return
        for place in itertools.cycle(range(self.on_gpus)):  # the lowest that no running job holds
            lock = filelock.FileLock(files.sweep / FOLDER / f"{place}.place", blocking=False)
            if stopping():
                return
            with suppress(filelock.Timeout), lock:
                if device in ("auto", "cuda"):
                    variables["DDQN_JOBS_ON_GPU"] = str(-(-self.on_gpus // len(self.gpus)))
                    variables["CUDA_VISIBLE_DEVICES"] = self.gpus[place % len(self.gpus)]
                _supervise(files, variables, stopping)
                return
            time.sleep(_POLL_SECONDS / self.on_gpus)


def on_slurm(files: JobFiles) -> None:
    """Runs a job under submitit. After any signal it saves, and then:

    USR2   the time limit is near: submitit's own handler requeues the job, and exits.
    TERM   a requeue, a preemption or scancel, which look alike: go on until Slurm kills the job.
           One that leaves within a preemption's grace time would never be requeued.
    """
    warning = signal.Signals[f"SIG{os.environ.get('SUBMITIT_PREEMPT_SIGNAL', 'USR2')}"]
    requeue = signal.getsignal(warning)
    _note_signals()
    while files.result() is None:
        if warning in _received and callable(requeue):
            with suppress(subprocess.SubprocessError):  # Slurm has requeued it, or is slow to
                requeue(warning, None)
        _received.clear()
        _supervise(files, {}, lambda: bool(_received))

"""Handing a sweep's jobs to the launcher that was chosen: in turn, side by side, or on Slurm."""

import gc
import io
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from ddqn_cli.config.compose import Composer, Plan
from ddqn_cli.config.units import counted, format_bytes
from ddqn_cli.devices import visible_gpus
from ddqn_cli.errors import UsageError
from ddqn_cli.hardware import free_memory, usable_cores
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.signals import stop_on_signals
from ddqn_cli.sweeps.job import run_job
from ddqn_cli.sweeps.job_files import JobFiles, stop_file
from ddqn_cli.sweeps.monitor import FramesLeft, announce, watching
from ddqn_cli.sweeps.processes import ParallelRunner, on_slurm
from ddqn_cli.sweeps.task import JobError, SweepTask

_PROCESS_BYTES = 500 * 10**6  # Python, PyTorch and the emulators
_CUDA_BYTES = 1500 * 10**6  # more, for a process that uses a GPU
_MOST_JOBS_ON_A_GPU = 4
_MOST_REQUEUES = 1000  # after time limits


def share_machine(plan: Plan, needs: Sequence[int]) -> ParallelRunner:
    """How many jobs run at once, and with what, given the memory that each one needs."""
    cores, gpus, asked = usable_cores(), visible_gpus(), plan.launcher_keys["n_jobs"]
    settings = [job.settings for job in plan.jobs.values()]
    threads = max(1 if each.threads == "auto" else each.threads for each in settings)
    at_once = asked if asked > 0 else max(1, cores // threads + asked + 1)  # -2 is all but one
    at_once = min(at_once, plan.most_at_once)
    gpu_jobs = sum(each.asked_device != "cpu" for each in settings) if gpus else 0
    on_gpus = 0
    if gpu_jobs:
        on_gpus = at_once if asked > 0 else min(at_once, _MOST_JOBS_ON_A_GPU * len(gpus))
        at_once = min(at_once, on_gpus + len(settings) - gpu_jobs)
    # Before memory has its say: what is free today must not change the threads, and so the results.
    share = max(1, cores // at_once)

    need, free = max(needs) + _PROCESS_BYTES + bool(gpu_jobs) * _CUDA_BYTES, free_memory()
    fitting = max(1, free // need)
    if asked > 0 and at_once > fitting:
        raise UsageError(
            f"{at_once} jobs at once need {format_bytes(at_once * need)} of memory, but "
            f"{format_bytes(free)} is free. Lower hydra.launcher.n_jobs to {fitting}, or lower "
            "buffer.capacity."
        )
    at_once = min(at_once, fitting)
    return ParallelRunner(os.getpid(), at_once, share, gpus, min(on_gpus, at_once))


def launch(
    composer: Composer, plan: Plan, folder: Path, sharing: ParallelRunner | None, left: FramesLeft
) -> None:
    """Returns when every job has ended, and leaves their results on their jobs."""
    terminal = Terminal()

    def hand_over(run: Callable[[JobFiles], object], **launcher_keys: object) -> None:
        task = SweepTask(
            folder, plan.swept, plan.fixed, plan.searches, plan.launcher, plan.folders, run
        )
        try:
            composer.sweep(plan, folder, task, launcher_keys)
        except JobError:
            pass
        except ValueError:  # Optuna's, when no trial has a score. The failures say why.
            results = [files.result() for files in JobFiles.all_of(folder)]
            if not (results and all(each and each.status for each in results)):
                raise

    if sharing:
        terminal.info(f"{sharing.at_once} at a time, with {counted(sharing.cores, 'core')} each.")
        with stop_on_signals() as stop, stop.shielded():

            def pass_on_stop() -> None:
                if stop.requested:
                    stop_file(folder).write_text("again" if stop.repeated else "")

            try:
                with watching(folder, left, sharing.at_once, pass_on_stop, is_quiet=plan.is_quiet):
                    hand_over(sharing, n_jobs=sharing.at_once, batch_size=1)
            finally:
                stop.check()
    elif plan.launcher == "submitit":
        from ddqn_cli.sweeps.slurm import waiting_for_slurm

        requeues = plan.launcher_keys.get("max_num_timeout") == 0  # the plugin's default: never
        with watching(folder, left, at_once=None, is_quiet=plan.is_quiet), waiting_for_slurm():
            hand_over(on_slurm, **{"max_num_timeout": _MOST_REQUEUES} if requeues else {})
    else:
        with watching(folder, {} if plan.is_quiet else left, at_once=1, only_estimates=True):
            hand_over(_SerialRunner(plan, terminal))


def check_slurm(plan: Plan) -> None:
    if plan.launcher == "submitit" and not shutil.which("srun"):
        raise UsageError(
            "There is no Slurm here: srun is not on the PATH. Type this on the cluster's login "
            "node, or use launcher=joblib."
        )


class _SerialRunner:
    """Runs each job in this process, on this terminal."""

    def __init__(self, plan: Plan, terminal: Terminal) -> None:
        self._terminal, self._begun, self._is_quiet = terminal, 0, plan.is_quiet
        self._of_all = "" if plan.searches else f" of {len(plan.jobs)}"

    def __call__(self, files: JobFiles) -> None:
        self._begun += 1
        if self._is_quiet:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                result = run_job(files)
        else:
            self._terminal.info(f"\nJob {self._begun}{self._of_all}: {files.name}")
            result = run_job(files)
        if result.status or self._is_quiet:
            announce(files, result, self._terminal)
        gc.collect()  # the next job's replay must not wait for this one's to go

"""Handing a sweep's jobs to the launcher that was chosen: in turn, side by side, or on Slurm."""

import gc
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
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
from ddqn_cli.sweeps.monitor import announce, watching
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
    uses_gpus = bool(gpus) and any(each.device != "cpu" for each in settings)
    if uses_gpus and asked <= 0:
        at_once = min(at_once, _MOST_JOBS_ON_A_GPU * len(gpus))
    at_once = min(at_once, plan.most_at_once)
    # Before memory has its say: what is free today must not change the threads, and so the results.
    share = max(1, cores // at_once)

    need, free = max(needs) + _PROCESS_BYTES + uses_gpus * _CUDA_BYTES, free_memory()
    fitting = max(1, free // need)
    if asked > 0 and at_once > fitting:
        raise UsageError(
            f"{at_once} jobs at once need {format_bytes(at_once * need)} of memory, but "
            f"{format_bytes(free)} is free. Lower hydra.launcher.n_jobs to {fitting}, or lower "
            "buffer.capacity."
        )
    return ParallelRunner(os.getpid(), min(at_once, fitting), share, gpus)


def launch(composer: Composer, plan: Plan, folder: Path, sharing: ParallelRunner | None) -> None:
    """Returns when every job has ended, and leaves their results on their jobs."""
    terminal = Terminal()
    frames = 0 if plan.searches else sum(job.settings.schedule.frames for job in plan.jobs.values())

    def hand_over(run: Callable[[JobFiles], object], **launcher_keys: object) -> None:
        with suppress(JobError):
            task = SweepTask(folder, plan.swept, plan.searches, plan.folders, run)
            composer.sweep(plan, folder, task, launcher_keys)

    if sharing:
        terminal.info(f"{sharing.at_once} at a time, with {counted(sharing.cores, 'core')} each.")
        with stop_on_signals() as stop, stop.shielded():

            def pass_on_stop() -> None:
                if stop.requested:
                    stop_file(folder).write_text("again" if stop.repeated else "")

            try:
                with watching(folder, frames, pass_on_stop):
                    hand_over(sharing, n_jobs=sharing.at_once, batch_size=1)
            finally:
                stop.check()
    elif plan.launcher == "basic":
        hand_over(_SerialRunner(plan, terminal))
    elif plan.launcher == "submitit":
        from ddqn_cli.sweeps.slurm import waiting_for_slurm

        requeues = plan.launcher_keys.get("max_num_timeout") == 0  # the plugin's default: never
        with watching(folder, frames, lambda: None), waiting_for_slurm():
            hand_over(on_slurm, **{"max_num_timeout": _MOST_REQUEUES} if requeues else {})
    else:
        with watching(folder, frames, lambda: None):
            hand_over(run_job)


def check_slurm(plan: Plan) -> None:
    if plan.launcher_keys["_target_"].endswith(".SlurmLauncher") and not shutil.which("srun"):
        raise UsageError(
            "There is no Slurm here: srun is not on the PATH. Type this on the cluster's login "
            "node, or use launcher=joblib."
        )


class _SerialRunner:
    """Runs each job in this process, on this terminal."""

    def __init__(self, plan: Plan, terminal: Terminal) -> None:
        self._terminal, self._begun = terminal, 0
        self._of_all = "" if plan.searches else f" of {len(plan.jobs)}"

    def __call__(self, files: JobFiles) -> None:
        self._begun += 1
        self._terminal.info(f"\nJob {self._begun}{self._of_all}: {files.name}")
        result = run_job(files)
        if result.status:
            announce(files, result, self._terminal)
        gc.collect()  # the next job's replay must not wait for this one's to go

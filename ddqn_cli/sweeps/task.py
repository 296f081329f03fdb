"""The function that Hydra's launcher calls for each job. It is sent to wherever the job runs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import filelock
from omegaconf import DictConfig

from ddqn_cli.config.compose import launched_job, launched_overrides
from ddqn_cli.config.overrides import name_for
from ddqn_cli.errors import DdqnError, UsageError
from ddqn_cli.sweeps.job_files import JobFiles, JobList, JobResult


class JobError(DdqnError):
    """Tells a search that a job has no score. The reason has been reported by then."""


@dataclass(frozen=True)
class SweepTask:
    sweep: Path
    swept: tuple[str, ...]  # the keys
    searches: bool
    folders: dict[str, str]  # as `Plan` has them
    run: Callable[[JobFiles], object]

    def __call__(self, config: DictConfig) -> float | None:
        """The job's final evaluation score, which is what a search plugin optimises."""
        name = name_for(launched_overrides(), self.swept)
        files = JobFiles(self.sweep, self.folders.get(name, name))
        with filelock.FileLock(files.file("lock")):  # a search may propose one job twice
            if not files.file("job").exists():
                _write_job(files, self.searches)
            if files.result() is None:
                self.run(files)
        result = files.result() or JobResult(1, message="The job was stopped.")
        if result.status and self.searches:  # in a grid, an error would end later batches
            raise JobError(result.message)
        return result.score


def _write_job(files: JobFiles, is_trial: bool) -> None:
    """The user's files are taken as they were when the sweep began."""
    try:
        files.write_job(launched_job() if is_trial else JobList(files.sweep).job(files.name))
    except UsageError as error:
        files.write_result(JobResult(error.exit_status, message=str(error)))
        files.file("job").touch()

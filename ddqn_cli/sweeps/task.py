"""The function that Hydra's launcher calls for each job. It is sent to wherever the job runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import filelock
from omegaconf import DictConfig

from ddqn_cli.config.compose import launched_job, launched_overrides
from ddqn_cli.config.overrides import name_for, split
from ddqn_cli.config.secrets import scrubbed
from ddqn_cli.errors import DdqnError, UsageError
from ddqn_cli.sweeps.job_files import JobFiles, JobResult, list_trial, stop_file


class JobError(DdqnError):
    """Tells a search that a job has no score. The reason has been reported by then."""


@dataclass(frozen=True)
class SweepTask:
    sweep: Path
    swept: tuple[str, ...]  # the keys
    fixed: tuple[str, ...]
    searches: bool
    launcher: str
    folders: dict[str, str]  # as `Plan` has them
    run: Callable[[JobFiles], object]

    def __call__(self, config: DictConfig) -> float | None:
        """The job's final evaluation score, which is what a search plugin optimises."""
        if self.searches and stop_file(self.sweep).exists():
            self._end_search()
        name = self.name_of(launched_overrides())
        files = JobFiles(self.sweep, self.folders.get(name, name))
        with filelock.FileLock(files.file("lock")):  # a search may propose one job twice
            if not files.file("job").exists():
                if self.searches:
                    self._list(files)
                files.file("job").touch()
            if files.result() is None:
                self.run(files)
        result = files.result() or JobResult(1, message="The job was stopped.")
        if result.status and self.searches:  # in a grid, an error would end later batches
            raise JobError(result.message)
        return result.score

    def name_of(self, overrides: Sequence[str]) -> str:
        """A search plugin may draw keys that the command does not name."""
        drawn = (key for key, _ in map(split, overrides) if key not in self.fixed)
        return name_for(overrides, dict.fromkeys([*self.swept, *drawn]))

    def _end_search(self) -> NoReturn:
        """A plugin takes any other error for a failed trial, and proposes the next."""
        for files in JobFiles.all_of(self.sweep):
            with filelock.FileLock(files.file("lock")):  # joblib would kill a job that is saving
                pass
        raise KeyboardInterrupt

    def _list(self, files: JobFiles) -> None:
        try:
            list_trial(files, launched_job(), self.launcher)
        except UsageError as error:
            files.write_result(JobResult(error.exit_status, message=scrubbed(str(error))))

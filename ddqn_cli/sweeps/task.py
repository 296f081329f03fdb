"""The function that Hydra's launcher calls for each job. It is sent to wherever the job runs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import filelock
from omegaconf import DictConfig

from ddqn_cli.config.compose import launched_job, launched_overrides
from ddqn_cli.config.overrides import name_for
from ddqn_cli.errors import DdqnError, UsageError
from ddqn_cli.sweeps.job_files import Outcome, Ticket


class JobError(DdqnError):
    """Tells a search that a job has no score. The reason has been reported by then."""


@dataclass(frozen=True)
class SweepTask:
    sweep: Path
    swept: tuple[str, ...]  # the keys
    searches: bool
    earlier_names: dict[str, str]  # of the jobs whose folders were made under another
    run: Callable[[Ticket], object]

    def __call__(self, config: DictConfig) -> float | None:
        """The job's final evaluation score, which is what a search plugin optimises."""
        name = name_for(launched_overrides(), self.swept)
        ticket = Ticket(self.sweep, self.earlier_names.get(name, name))
        with filelock.FileLock(ticket.file("lock")):  # a search may propose one job twice
            if not ticket.file("job").exists():
                _issue(ticket)
            if ticket.outcome() is None:
                self.run(ticket)
        outcome = ticket.outcome() or Outcome(1, message="The job was stopped.")
        if outcome.status and self.searches:  # in a grid, an error would end later batches
            raise JobError(outcome.message)
        return outcome.score


def _issue(ticket: Ticket) -> None:
    """The user's files are taken as they were when the sweep began."""
    try:
        ticket.issue(launched_job())
    except UsageError as error:
        ticket.close(Outcome(error.exit_status, message=str(error)))
        ticket.file("job").touch()

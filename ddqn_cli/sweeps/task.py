"""The function that Hydra's launcher calls for each job. It is sent to wherever the job runs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from ddqn_cli.compose import job_of
from ddqn_cli.errors import DdqnError, UsageError
from ddqn_cli.overrides import name_for
from ddqn_cli.sweeps.tickets import Outcome, Ticket


class JobError(DdqnError):
    """Tells Hydra that a job has no score. The reason has been reported by then."""


@dataclass(frozen=True)
class SweepTask:
    sweep: Path
    swept: tuple[str, ...]  # the keys
    run: Callable[[Ticket], object]

    def __call__(self, config: DictConfig) -> float | None:
        """The job's final evaluation score, which is what a search plugin optimises."""
        hydra = HydraConfig.get()
        ticket = Ticket(self.sweep, name_for(hydra.overrides.task, self.swept))
        if not ticket.file("job").exists():  # a search has only now chosen its settings
            try:
                ticket.issue(job_of(config, hydra.runtime.choices, hydra.overrides.task))
            except UsageError as error:
                ticket.file("job").touch()
                ticket.close(Outcome(error.exit_status, message=str(error)))
        if ticket.outcome() is None:
            self.run(ticket)
        if (outcome := ticket.outcome()) is None or outcome.status:
            raise JobError(outcome.message if outcome else "The job was stopped.")
        return outcome.score

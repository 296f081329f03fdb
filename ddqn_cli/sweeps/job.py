"""One job of a sweep. Run as a module, it is the process that `sweeps.processes` supervises."""

import os
import signal
import sys
import threading
import traceback
from pathlib import Path

from ddqn_cli.commands.train import train
from ddqn_cli.errors import DdqnError
from ddqn_cli.sweeps.job_files import Outcome, Ticket


def run_job(ticket: Ticket) -> Outcome:
    """Train, and note how that ended. Only a stop is raised."""
    try:
        outcome = Outcome(0, train(ticket.job()).score)
    except DdqnError as error:
        outcome = Outcome(error.exit_status, message=str(error))
    except (Exception, SystemExit) as error:  # a user's code may do anything
        traceback.print_exc()
        outcome = Outcome(1, message=repr(error))
    ticket.close(outcome)
    return outcome


def _stop_when_input_closes() -> None:
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    run = Path(sys.argv[1])
    try:
        sys.exit(run_job(Ticket(run.parent, run.name)).status)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)

"""One job of a sweep. Run as a module, it is the process that `sweeps.processes` supervises."""

import signal
import sys
import threading
import traceback
from pathlib import Path

from ddqn_cli.config.secrets import scrubbed
from ddqn_cli.errors import DdqnError
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.signals import when_input_closes
from ddqn_cli.sweeps.job_files import JobFiles, JobResult


def run_job(files: JobFiles) -> JobResult:
    """Train, and note how that ended. Only a stop is raised."""
    from ddqn_cli.commands.train import train  # a worker imports this module, and needs no PyTorch

    try:
        result = JobResult(0, train(files.job(), extends=True).score)
    except DdqnError as error:
        result = JobResult(error.exit_status, message=scrubbed(str(error)))
    except (Exception, SystemExit) as error:  # a user's code may do anything
        Terminal().error(scrubbed(traceback.format_exc().rstrip()))
        result = JobResult(1, message=scrubbed(repr(error)))
    files.write_result(result)
    return result


def _stop() -> None:
    if hasattr(signal, "pthread_kill"):  # which wakes the main thread, even from a task that hangs
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:
        signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    when_input_closes(_stop)
    run = Path(sys.argv[1])
    try:
        sys.exit(run_job(JobFiles(run.parent, run.name)).status)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)

"""Waiting for Slurm's jobs through submitit, which is imported only where it is asked for."""

import getpass
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import CalledProcessError

from submitit.core.utils import FailedJobError, UncompletedJobError
from submitit.slurm.slurm import SlurmInfoWatcher, SlurmJob

from ddqn_cli.errors import DdqnError, UsageError

_POLL_SECONDS = 60
_GONE = "NO LONGER LISTED"
_ENDS = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "OUT_OF_MEMORY", "TIMEOUT"}


class QueueWatcher(SlurmInfoWatcher):
    """Asks the queue. submitit asks the accounting, which a cluster may lack, and then never learns
    of a cancelled job. It also takes a suspended job for one that has ended.
    """

    def _make_command(self) -> list[str]:
        flags = ["--all", "--array", "--noheader", "--states=all", "--format=%i %T"]
        return ["squeue", *flags, f"--user={getpass.getuser()}"]

    def read_info(self, string: bytes | str) -> dict[str, dict[str, str]]:
        text = string.decode() if isinstance(string, bytes) else string
        listed = dict(line.partition(" ")[::2] for line in text.splitlines())
        states = dict.fromkeys(self._info_dict, _GONE) | listed
        return {job: {"State": state} for job, state in states.items()}

    def is_done(self, job_id: str, mode: str = "standard") -> bool:
        return self.get_state(job_id, mode) in {*_ENDS, _GONE}


@contextmanager
def waiting_for_slurm() -> Iterator[None]:
    logging.getLogger("submitit").setLevel(logging.ERROR)  # it warns at every poll that fails
    theirs, SlurmJob.watcher = SlurmJob.watcher, QueueWatcher(_POLL_SECONDS)
    try:
        yield
    except UncompletedJobError as error:
        if isinstance(error, FailedJobError) and isinstance(error.__cause__, CalledProcessError):
            raise UsageError(f"Slurm refused the jobs. Change hydra.launcher.*.\n{error}") from None
        raise DdqnError(
            f"{str(error).splitlines()[0]} The logs are in the sweep's .submitit/. Other jobs go "
            "on: once they have left the queue, type the command again with the sweep's run.dir."
        ) from None
    finally:
        SlurmJob.watcher = theirs

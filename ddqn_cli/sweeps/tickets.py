"""The files through which a sweep and its jobs talk, wherever those run.

They are in the sweep's `.jobs/`, and last until the sweep is typed again. What a job has achieved
is in its run folder alone.
"""

import json
import shutil
from pathlib import Path
from typing import NamedTuple, Self

from ddqn_cli.checks import parse_settings
from ddqn_cli.compose import Job
from ddqn_cli.runs.files import write_atomically

FOLDER = ".jobs"


class Outcome(NamedTuple):
    status: int  # as `ddqn train` would exit
    score: float | None = None
    message: str = ""


class Ticket(NamedTuple):
    sweep: Path
    name: str

    @classmethod
    def all_of(cls, sweep: Path) -> list[Self]:
        return [cls(sweep, file.stem) for file in sorted((sweep / FOLDER).glob("*.job"))]

    @property
    def run(self) -> Path:
        return self.sweep / self.name

    def file(self, kind: str) -> Path:
        return self.sweep / FOLDER / f"{self.name}.{kind}"

    def issue(self, job: Job) -> None:
        """Fix the job's settings, so that editing a config file no longer changes them."""
        content = job._asdict() | {"settings": job.settings.model_dump(mode="json"), "folder": None}
        write_atomically(self.file("job"), json.dumps(content).encode())

    def job(self) -> Job:
        content = json.loads(self.file("job").read_bytes())
        return Job(
            **content | {"settings": parse_settings(content["settings"]), "folder": self.run}
        )

    def close(self, outcome: Outcome) -> None:
        write_atomically(self.file("outcome"), json.dumps(outcome).encode())

    def outcome(self) -> Outcome | None:
        """How the job ended. One that a signal stopped has not."""
        file = self.file("outcome")
        return Outcome(*json.loads(file.read_bytes())) if file.exists() else None


def clear_tickets(sweep: Path) -> None:
    shutil.rmtree(sweep / FOLDER, ignore_errors=True)
    (sweep / FOLDER).mkdir(exist_ok=True)

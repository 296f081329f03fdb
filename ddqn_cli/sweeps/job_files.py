"""The files through which a sweep and its jobs talk, wherever those run.

They are in the sweep's `.jobs/`, and last until the sweep is typed again. What a job has achieved
is in its run folder alone.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

from ddqn_cli.config.checks import parse_settings
from ddqn_cli.config.fields import applied
from ddqn_cli.config.jobs import Job
from ddqn_cli.errors import DamagedFileError
from ddqn_cli.files import write_atomically
from ddqn_cli.runs.directory import RECORD_FILE

FOLDER = ".jobs"
_LIST_FILE = "list.json"


class JobResult(NamedTuple):
    status: int  # as `ddqn train` would exit
    score: float | None = None
    message: str = ""


class JobFiles(NamedTuple):
    sweep: Path
    name: str

    @classmethod
    def all_of(cls, sweep: Path) -> list[Self]:
        """The jobs whose turn has come."""
        return [cls(sweep, file.stem) for file in sorted((sweep / FOLDER).glob("*.job"))]

    @property
    def run(self) -> Path:
        return self.sweep / self.name

    def file(self, kind: str) -> Path:
        return self.sweep / FOLDER / f"{self.name}.{kind}"

    def write_job(self, job: Job) -> None:
        content = job._asdict() | {"settings": job.settings.as_written(), "folder": None}
        write_atomically(self.file("job"), json.dumps(content).encode())

    def job(self) -> Job:
        content = json.loads(self.file("job").read_bytes())
        return Job(
            **content | {"settings": parse_settings(content["settings"]), "folder": self.run}
        )

    def write_result(self, result: JobResult) -> None:
        write_atomically(self.file("outcome"), json.dumps(result).encode())

    def result(self) -> JobResult | None:
        """How the job ended. One that a signal stopped has not."""
        file = self.file("outcome")
        return JobResult(*json.loads(file.read_bytes())) if file.exists() else None


def is_sweep(folder: Path) -> bool:
    return (folder / FOLDER).is_dir() and not (folder / RECORD_FILE).exists()


class JobList:
    """The jobs of a sweep's latest command, so that those which never began can be resumed too."""

    def __init__(self, sweep: Path) -> None:
        file = sweep / FOLDER / _LIST_FILE
        try:
            self._content = json.loads(file.read_bytes()) if file.exists() else {"jobs": {}}
            self.names: list[str] = [
                name
                for name in self._content["jobs"]
                if Path(name).name == name and name.strip(".")
            ]
        except (ValueError, KeyError, TypeError):
            raise DamagedFileError(file, "is damaged. Type the sweep's command again") from None
        self.launcher: str = self._content.get("launcher", "basic")

    def job(self, name: str) -> Job:
        own = dict(self._content["jobs"][name])
        raw = applied(own.pop("shares"), self._content["first"] | own.pop("settings"))
        return Job(settings=parse_settings(raw), **own)

    @staticmethod
    def write(sweep: Path, jobs: Mapping[str, Job], launcher: str) -> None:
        """Each job has only the sections of settings that it does not share with the first."""
        first, listed = next(iter(jobs.values())).settings, {}
        for name, job in jobs.items():
            own = {key for key, value in job.settings if value is not getattr(first, key)}
            settings = job.settings.model_dump(mode="json", include=own)
            changes = {"settings": settings, "shares": job.settings.shares, "folder": None}
            listed[name] = job._asdict() | changes
        content = {"launcher": launcher, "first": first.model_dump(mode="json"), "jobs": listed}
        write_atomically(sweep / FOLDER / _LIST_FILE, json.dumps(content).encode())


def clear_job_files(sweep: Path) -> None:
    (sweep / FOLDER).mkdir(exist_ok=True)
    for files in JobFiles.all_of(sweep):
        for kind in ("outcome", "log", "lock", "job"):
            files.file(kind).unlink(missing_ok=True)
    stop_file(sweep).unlink(missing_ok=True)
    (sweep / FOLDER / _LIST_FILE).unlink(missing_ok=True)


def stop_file(sweep: Path) -> Path:
    """While it exists, jobs that run side by side stop, and none begins. Text in it insists."""
    return sweep / FOLDER / "stop"

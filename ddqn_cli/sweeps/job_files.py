"""The files through which a sweep and its jobs talk, wherever those run.

They are in the sweep's `.jobs/`. The list of jobs stays, and the rest lasts until the sweep is
typed again. What a job has achieved is in its run folder alone.
"""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple, Self

import filelock

from ddqn_cli.config.checks import parse_settings
from ddqn_cli.config.fields import applied
from ddqn_cli.config.jobs import Job
from ddqn_cli.errors import DamagedFileError
from ddqn_cli.files import write_atomically
from ddqn_cli.runs.directory import RECORD_FILE, VERSION, RunRecord

FOLDER = ".jobs"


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

    def job(self) -> Job:
        return JobList(self.sweep).job(self.name)._replace(folder=self.run)

    def write_result(self, result: JobResult) -> None:
        write_atomically(self.file("outcome"), json.dumps(result).encode())

    def result(self) -> JobResult | None:
        """How the job ended. One that a signal stopped has not."""
        file = self.file("outcome")
        return JobResult(*json.loads(file.read_bytes())) if file.exists() else None


def is_sweep(folder: Path) -> bool:
    return (folder / FOLDER).is_dir() and not (folder / RECORD_FILE).exists()


class JobList:
    """Every job that was ever asked of a sweep, so that one which never began is not lost."""

    def __init__(self, sweep: Path) -> None:
        self._file = file = list_file(sweep)
        try:
            self._content = json.loads(file.read_bytes()) if file.exists() else {"jobs": {}}
            self.names: list[str] = [
                name
                for name in self._content["jobs"]
                if Path(name).name == name and name.strip(".")
            ]
        except (ValueError, KeyError, TypeError):
            remedy = "Delete it, and type the sweep's commands again"
            raise DamagedFileError(file, f"is damaged. {remedy}") from None
        self.launcher: str = self._content.get("launcher", "basic")

    def job(self, name: str) -> Job:
        own = dict(self._content["jobs"][name])
        own.pop("asked_of", None)
        raw = applied(own.pop("shares"), self._content["first"] | own.pop("settings"))
        return Job(settings=parse_settings(raw), **own)

    def record(self, name: str) -> RunRecord:
        """The job as a run that has yet to play its first frame."""
        job, release = self.job(name), self._content["jobs"][name].get("asked_of", "0.2.0")
        return RunRecord(
            settings=job.settings, recipe=job.recipe, typed=job.typed, begun_by=release
        )

    def update(self, jobs: Mapping[str, Job], launcher: str, gone: Collection[str] = ()) -> None:
        """Each job has only the sections of settings that it does not share with the first."""
        listed = {name: self._content["jobs"][name] for name in self.names if name not in gone}
        content = {"first": None, **self._content, "launcher": launcher, "jobs": listed}
        for name, job in jobs.items():
            settings = job.settings.model_dump(mode="json")
            first = content["first"] = content["first"] or settings
            release = listed[name].get("asked_of", "0.2.0") if name in listed else VERSION
            # As text, since Python takes 1, 1.0 and true for equal.
            own = {key: x for key, x in settings.items() if repr(first.get(key, ...)) != repr(x)}
            listed[name] = job._asdict() | {
                "settings": own,
                "shares": job.settings.shares,
                "folder": None,
                "asked_of": release,
            }
        write_atomically(self._file, json.dumps(content).encode())


def list_trial(files: JobFiles, job: Job, launcher: str) -> None:
    """The jobs of a search are listed as they come, from wherever they run."""
    with filelock.FileLock(f"{list_file(files.sweep)}.lock"):
        JobList(files.sweep).update({files.name: job}, launcher, gone=[files.name])


def clear_job_files(sweep: Path) -> None:
    (sweep / FOLDER).mkdir(exist_ok=True)
    for files in JobFiles.all_of(sweep):
        for kind in ("outcome", "log", "lock", "job"):
            files.file(kind).unlink(missing_ok=True)
    stop_file(sweep).unlink(missing_ok=True)


def list_file(sweep: Path) -> Path:
    return sweep / FOLDER / "list.json"


def stop_file(sweep: Path) -> Path:
    """While it exists, jobs that run side by side stop, and none begins. Text in it insists."""
    return sweep / FOLDER / "stop"

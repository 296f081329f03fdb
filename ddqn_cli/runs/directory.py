"""A run folder: claiming it, its lock, and the two files that say what run it is."""

import importlib.metadata
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Literal
from uuid import uuid4

import filelock
import yaml

from ddqn_cli.config.checks import parse_settings
from ddqn_cli.config.fields import applied
from ddqn_cli.config.settings import Settings
from ddqn_cli.config.yaml_limits import check_limits
from ddqn_cli.errors import DamagedFileError, UsageError
from ddqn_cli.files import check_writable, numbered, rename, write_atomically
from ddqn_cli.runs import checkpoint, chunks, metrics, weights
from ddqn_cli.runs.archive import read_json, usable, write_json
from ddqn_cli.runs.baselines import Baselines
from ddqn_cli.types import State

RECORD_FILE, CONFIG_FILE, LOG_FILE = "run.json", "config.yaml", "train.log"
OUTPUTS = Path("outputs")
VERSION = importlib.metadata.version("ddqn")
_LOCK_FILE = ".lock"
_DAMAGED_FOLDER, _CODE_FOLDER = "damaged", "code"
_SAVED_FOLDERS = (checkpoint.FOLDER, chunks.FOLDER, weights.FOLDER, metrics.BOARD_FOLDER)
_OWN_NAMES = (RECORD_FILE, CONFIG_FILE, LOG_FILE, *metrics.FILES, *_SAVED_FOLDERS)
OWN_FOLDERS = (*_SAVED_FOLDERS, _DAMAGED_FOLDER, _CODE_FOLDER)


@dataclass(kw_only=True)
class RunRecord:
    """`run.json`. Its settings are the ones that count; `config.yaml` is a copy for reading."""

    status: Literal["running", "stopped", "finished", "failed"] = "running"
    frames: int = 0
    updates: int | None = 0
    capped_episodes: int | None = 0  # of training; format 1 counted neither
    reason: str | None = None  # once finished: the key whose limit was reached
    score: float | None = None  # once finished: the mean of the final evaluation
    checkpoint: int | None = None  # the frame count of the newest
    exact: bool = True  # no resume has changed the experiment
    id: str = field(default_factory=lambda: uuid4().hex)
    begun_by: str = VERSION  # the release
    label: str | None = None
    started: str | None = None  # these three are unknown for format 1
    command: str | None = None
    python: str | None = None
    commits: dict[str, str] = field(default_factory=dict)
    recipe: str | None = None
    typed: dict[str, str | None] = field(default_factory=dict)  # as `Job` has it
    branched_from: str | None = None
    runtime: State = field(default_factory=dict)
    hardware: State = field(default_factory=dict)
    packages: State = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)  # a hash of each part of the user's own
    baselines: Baselines = field(default_factory=Baselines)
    resumes: list[State] = field(default_factory=list)
    settings: Settings
    copies: dict[str, bytes] = field(default_factory=dict)  # of the user's files; not in run.json

    @property
    def provenance(self) -> State:
        """What exact repetition depends on, besides the settings."""
        return {key: getattr(self, key) for key in ("runtime", "hardware", "packages", "code")}


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


def write_record(run: Path, record: RunRecord) -> None:
    content = {
        item.name: getattr(record, item.name) for item in fields(record) if item.name != "copies"
    }
    content |= {"settings": record.settings.model_dump(mode="json")}
    write_json(run / RECORD_FILE, content | {"shares": record.settings.shares})


def read_record(run: Path) -> RunRecord:
    path = run / RECORD_FILE
    if not path.is_file():
        raise DamagedFileError(path, "is missing")
    content = read_json(path, "record")
    with usable(path):
        settings = parse_settings(applied(content.pop("shares"), content.pop("settings")))
        return RunRecord(settings=settings, **content)


def write_config(run: Path, settings: Settings) -> None:
    write_atomically(run / CONFIG_FILE, config_text(settings).encode())


def config_text(settings: Settings) -> str:
    return yaml.dump(settings.as_written(), Dumper=_ConfigDumper, sort_keys=False)


def keep_code(run: Path, copies: dict[str, bytes], frames: int) -> None:
    """Copy the user's files into `code/FRAMES/`, unless an earlier copy is the same."""

    def holds_them(folder: Path) -> bool:
        return all(
            (folder / x).is_file() and (folder / x).read_bytes() == copies[x] for x in copies
        )

    if copies and not any(map(holds_them, (run / _CODE_FOLDER).glob("*/"))):
        folder = make_folder(run / _CODE_FOLDER / str(frames), unique=True)
        for name, text in copies.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, text)


class _ConfigDumper(yaml.SafeDumper):
    """Lists stand on one line, as they are typed."""

    def ignore_aliases(self, data: object) -> bool:
        return True


_ConfigDumper.add_representer(
    list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True)
)
# YAML takes 1e-4 for text, and would write that text without the quotes that OmegaConf needs.
_ConfigDumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[\d_.]+[eE][-+]?\d+$"), list("-+.0123456789")
)


def config_matches(run: Path, settings: Settings) -> bool:
    try:
        text = (run / CONFIG_FILE).read_text("utf-8-sig")
        check_limits(text)
        has_notes = text.count("#") > str(settings.as_written()).count("#")
        return not has_notes and parse_settings(dict(yaml.safe_load(text))) == settings
    except (OSError, TypeError, ValueError, yaml.YAMLError, UsageError):
        return False


def is_run(path: Path) -> bool:
    return (path / RECORD_FILE).exists() or bool(checkpoint.list_checkpoints(path))


def runs_in(folder: Path) -> list[Path]:
    return sorted(record.parent for record in folder.glob(f"*/{RECORD_FILE}"))


def check_vacant(path: Path) -> None:
    """Refuse a folder in which a new run would overwrite something, or enclose other runs."""
    check_writable(path, "run.dir")
    for name in _OWN_NAMES:
        if (path / name).exists():
            raise UsageError(
                f"A new run in {path} would overwrite {path / name}. Choose another run.dir."
            )
    if inside := runs_in(path):
        raise UsageError(
            f"{path} holds other runs, such as {inside[0]}. Give this one a run.dir of its own, "
            "or add --multirun if it belongs to that sweep."
        )


def stamped(name: str) -> Path:
    """A folder under `outputs/` that sorts by when it was made."""
    return OUTPUTS / f"{time.strftime('%Y%m%d-%H%M%S')}-{folder_name(name)}"


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", text)


def make_folder(path: Path, unique: bool = False) -> Path:
    """Create `path`; if `unique` and it is taken, the first free one of path-2, path-3, ..."""
    for candidate in numbered(path):
        try:
            candidate.mkdir(parents=True, exist_ok=not unique)
            break
        except OSError as error:
            if not (unique and os.path.lexists(candidate)):
                raise UsageError(
                    f"Cannot create {path}: {error.strerror}. Change run.dir."
                ) from None
    return candidate


def make_parent_folder(asked: Path | None, kind: str) -> Path:
    """The folder for the runs of a sweep or a sequence: `run.dir`, or else a new one."""
    if asked is None:
        return make_folder(stamped(kind), unique=True)
    check_writable(asked, "run.dir")
    if is_run(asked):
        raise UsageError(f"{asked} holds a single run. Give the {kind} another run.dir.")
    return make_folder(asked)


@contextmanager
def locked(run: Path) -> Iterator[None]:
    """Hold the folder. The system drops the lock with its process, however that ends."""
    try:
        lock = _lock_of(run).acquire(timeout=0.5)  # `is_live` may be looking
    except filelock.Timeout:
        raise UsageError(
            f"{run} is in use by a live run. Stop that one first, or choose another run.dir."
        ) from None
    except OSError as error:
        raise UsageError(
            f"Cannot write to {run}: {error.strerror}. Choose another run.dir."
        ) from None
    with lock:
        yield


def _lock_of(run: Path) -> filelock.BaseFileLock:
    """Never a marker file, which would outlive a run that is killed."""
    return filelock.FileLock(run / _LOCK_FILE, fallback_to_soft=False)


def is_live(run: Path) -> bool:
    """Whether a process holds the folder. Its record cannot tell: a killed run stays `running`."""
    try:
        with _lock_of(run).acquire(blocking=False):
            return False
    except OSError as error:
        return isinstance(error, filelock.Timeout)


def set_aside(run: Path, path: Path) -> Path:
    """Move a damaged file or folder out of the way, and return where it went."""
    (run / _DAMAGED_FOLDER).mkdir(exist_ok=True)
    target = next(each for each in numbered(run / _DAMAGED_FOLDER / path.name) if not each.exists())
    rename(path, target)
    return target

"""Scores of a run's saved weights, which `ddqn evaluate` keeps in the run's `curves/`."""

import csv
import io
import json
from pathlib import Path

from ddqn_cli.errors import DamagedFileError
from ddqn_cli.records import State
from ddqn_cli.runs.archive import FORMAT_VERSION, check_version, checksum
from ddqn_cli.runs.directory import RunRecord
from ddqn_cli.runs.files import write_atomically
from ddqn_cli.runs.metrics import COLUMNS

FOLDER = "curves"
_COLUMNS = (*(name for name in COLUMNS["evaluations"] if name != "seconds"), "human_normalized")


def curve_path(run: Path, name: str) -> Path:
    return run / FOLDER / f"{name}.json"


def write_curve(path: Path, curve: State) -> None:
    """`curve` has the run's id, the protocol, and points in order of frames. A CSV goes beside."""
    content = {"format_version": FORMAT_VERSION, **curve}
    text = json.dumps(content | {"checksum": checksum(content, {})}, indent=2)
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, f"{text}\n".encode())
    table = csv.DictWriter(rows := io.StringIO(), _COLUMNS, extrasaction="ignore")
    table.writeheader()
    table.writerows(curve["points"])
    write_atomically(path.with_suffix(".csv"), rows.getvalue().encode())


def read_curve(path: Path) -> State:
    try:
        check_version(path, content := json.loads(path.read_bytes()))
        if content.pop("checksum") == checksum(content, {}):
            return content
    except (LookupError, ValueError, TypeError):
        pass
    raise DamagedFileError(path, "is damaged. Delete it, and its games are played again")


def own_curve(run: Path, record: RunRecord) -> list[State]:
    """The points of the fullest curve that was played as the run's own evaluations would be."""
    settings = record.settings
    rules = settings.eval_env.rules | {"epsilon": settings.eval.epsilon}
    curves = [
        curve["points"]
        for curve in map(read_curve, sorted((run / FOLDER).glob("*.json")))
        if curve["run"] == record.id and rules.items() <= curve["protocol"].items()
    ]
    return max(
        curves, key=lambda points: [len(points), *(p["episodes"] for p in points)], default=[]
    )

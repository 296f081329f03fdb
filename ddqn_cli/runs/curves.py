"""Scores of a run's saved weights, which `ddqn evaluate` keeps in the run's `curves/`."""

from pathlib import Path

from ddqn_cli.config.fields import new_keys
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.errors import DamagedFileError, UsageError
from ddqn_cli.files import as_csv, write_atomically
from ddqn_cli.runs.archive import read_json, write_json
from ddqn_cli.runs.directory import RunRecord
from ddqn_cli.runs.metrics import COLUMNS
from ddqn_cli.types import State

FOLDER = "curves"
_COLUMNS = (*(name for name in COLUMNS["evaluations"] if name != "seconds"), "human_normalized")


def curve_path(run: Path, name: str) -> Path:
    return run / FOLDER / f"{name}.json"


def write_curve(path: Path, curve: State) -> None:
    """`curve` has the run's id, the protocol, and points in order of frames. A CSV goes beside."""
    path.parent.mkdir(exist_ok=True)
    write_json(path, curve)
    write_atomically(path.with_suffix(".csv"), as_csv(_COLUMNS, curve["points"]))


def check_own_table(path: Path, points: list[State]) -> None:
    """Refuse to go on with a curve whose CSV file holds anything but the saved `points`."""
    table = path.with_suffix(".csv")
    if table.exists():
        lines = table.read_text(errors="replace").splitlines()
        columns = [name for name in _COLUMNS if name in "".join(lines[:1]).split(",")]
        if not set(lines) <= set(as_csv(columns, points).decode().splitlines()):
            raise UsageError(f"The curve would overwrite {table}. Move it, or delete it.")


def read_curve(path: Path) -> State:
    try:
        return read_json(path, "curve")
    except DamagedFileError:
        remedy = "Delete it and its CSV file, and its episodes are played again"
        raise DamagedFileError(path, f"is damaged. {remedy}") from None


def own_curve(run: Path, record: RunRecord) -> list[State]:
    """The points of the fullest curve that was played as the run's own evaluations would be."""
    settings = record.settings
    rules = settings.eval_env.rules | {"epsilon": settings.eval.epsilon}
    added_since = new_keys(EnvSettings)
    curves = [
        curve["points"]
        for curve in map(read_curve, sorted((run / FOLDER).glob("episodes=*.json")))
        if curve["run"] == record.id and rules.items() <= (added_since | curve["protocol"]).items()
    ]
    return max(
        curves, key=lambda points: [len(points), *(p["episodes"] for p in points)], default=[]
    )

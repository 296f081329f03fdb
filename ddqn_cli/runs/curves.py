"""Scores of a run's saved weights, which `ddqn evaluate` keeps in the run's `curves/`."""

from pathlib import Path

from ddqn_cli.config.fields import new_keys
from ddqn_cli.config.secrets import redacted
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.errors import DamagedFileError
from ddqn_cli.files import as_csv, check_table, write_atomically
from ddqn_cli.runs.archive import read_json, write_json
from ddqn_cli.runs.directory import RunRecord
from ddqn_cli.runs.metrics import COLUMNS
from ddqn_cli.types import State

FOLDER = "curves"
_COLUMNS = [x for x in COLUMNS["evaluations"] if x not in ("seconds", "stuck")]
_COLUMNS += ["human_normalized"]


def curve_path(run: Path, name: str) -> Path:
    return run / FOLDER / f"{name}.json"


def write_curve(path: Path, curve: State) -> None:
    """`curve` has the run's id, the protocol, and points in order of frames. A CSV goes beside."""
    check_own_table(path)
    path.parent.mkdir(exist_ok=True)
    table = path.with_suffix(".csv")
    table.unlink(missing_ok=True)  # or after a kill it would lag behind, and pass for edited
    write_json(path, curve)
    write_atomically(table, as_csv(_columns(curve["points"]), curve["points"]))


def check_own_table(path: Path) -> None:
    """Refuse to go on with a curve whose CSV file holds anything but its saved points."""
    points = read_curve(path)["points"] if path.exists() else []
    check_table(path.with_suffix(".csv"), _columns(points), points)


def _columns(points: list[State]) -> list[str]:
    further = (key for x in points for key in x if key.startswith(("stuck", "info.", "vs.")))
    return list(dict.fromkeys([*_COLUMNS, *further]))


def read_curve(path: Path) -> State:
    try:
        return read_json(path, "curve")
    except DamagedFileError:
        remedy = "Delete it and its CSV file, and its episodes are played again"
        raise DamagedFileError(path, f"is damaged. {remedy}") from None


def own_curve(run: Path, record: RunRecord) -> list[State]:
    """The points of the fullest curve that was played as the run's own evaluations would be."""
    settings = record.settings
    rules = redacted(settings.eval_env.rules) | {"epsilon": settings.eval.epsilon}
    if settings.env.self_play:
        rules |= {"opponent": list(settings.eval.opponent), "opening": settings.eval.opening}
    added_since = new_keys(EnvSettings)
    curves = [
        curve["points"]
        for curve in map(read_curve, sorted((run / FOLDER).glob("episodes=*.json")))
        if curve["run"] == record.id
        and rules.items() <= redacted(added_since | curve["protocol"]).items()
    ]
    return max(
        curves, key=lambda points: [len(points), *(p["episodes"] for p in points)], default=[]
    )

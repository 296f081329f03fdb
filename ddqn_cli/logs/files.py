"""What `data.path` names, read once for as long as it stays the same."""

import functools
import glob
from pathlib import Path

from ddqn_cli.config.settings import DataSettings
from ddqn_cli.errors import UsageError, require_extra
from ddqn_cli.logs.minari_sets import find_minari, read_minari
from ddqn_cli.logs.steps import Steps

_TABLES = (".csv", ".tsv", ".parquet")


def read_log(data: DataSettings) -> Steps:
    files = tuple(file for path in data.paths for file in _files(path))
    if len({file.resolve() for file in files}) < len(files):
        raise UsageError("data.path names a file twice. Name each once.")
    stamps = tuple((x.stat().st_mtime_ns, x.stat().st_size, x.resolve()) for x in files)
    return _read(files, data.model_copy(update={"path": None, "checksum": None}), stamps)


@functools.lru_cache(1)
def _read(files: tuple[Path, ...], data: DataSettings, stamps: object) -> Steps:
    if any(file.name == "metadata.json" for file in files):
        if len(files) > 1:
            raise UsageError("data.path takes a Minari data set by itself. Leave the others out.")
        return read_minari(files[0])
    require_extra("data", "data.path")
    from ddqn_cli.logs.episodes import read_tables

    return read_tables(files, data)


def _files(path: str) -> list[Path]:
    """A file, a Minari data set's metadata, a folder's tables, or those that fit a pattern."""
    place = Path(path).expanduser()
    if place.is_file():
        return [place]
    if metadata := find_minari(place):
        return [metadata]
    found = sorted(map(Path, glob.glob(str(place))))  # noqa: PTH207
    if place.is_dir():
        found = sorted(file for file in place.iterdir() if file.suffix.lower() in _TABLES)
    if not (found := [file for file in found if file.is_file()]):
        raise UsageError(
            f"data.path={path} is no CSV or Parquet file, folder of those, or Minari data set on "
            "this machine. A relative path starts from the working directory. If a run's log has "
            "moved, give its new place to the resume as data.path."
        )
    return found

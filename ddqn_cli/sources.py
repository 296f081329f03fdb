"""The source files of the user's own code: their hashes, what they import, and their commits."""

import ast
import csv
import functools
import hashlib
import importlib.metadata
import inspect
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent


def files_of(*things: Any) -> dict[str, Path]:
    """The files that define `things`, by the names of their modules."""
    modules = (module for module in map(inspect.getmodule, things) if module)
    files = {module.__name__: Path(getattr(module, "__file__", None) or "") for module in modules}
    return {name: file for name, file in files.items() if file.is_file()}


def text_of(module: str, file: Path) -> bytes:
    """Read once for each import or reload: an edit after that does not change what runs."""
    loaded = sys.modules.get(module)
    return _read(file, loaded, id(loaded.__spec__)) if loaded else _read.__wrapped__(file)


@functools.cache
def _read(file: Path, *version: object) -> bytes:
    return file.read_bytes().replace(b"\r\n", b"\n")  # how lines end makes no difference


def fingerprint(files: dict[str, Path]) -> str:
    return hashlib.sha256(b"".join(text_of(*each) for each in files.items())).hexdigest()[:16]


def own_files(files: dict[str, Path]) -> dict[str, Path]:
    """Those of `files` that are the user's own, and all of the user's that they import."""
    found: dict[str, Path] = {}
    waiting = [(module, file) for module, file in files.items() if _is_own(file)]
    while waiting:
        module, file = waiting.pop()
        if module not in found:
            found[module] = file
            waiting += _located([module, *_imported_by(module, file)], _root_of(module, file))
    return dict(sorted(found.items()))


def relative_name(module: str, file: Path) -> str:
    """Such as `mine/nets.py`."""
    return file.relative_to(_root_of(module, file)).as_posix()


def _root_of(module: str, file: Path) -> Path:
    return file.parents[module.count(".") + (file.name == "__init__.py")]


def _is_own(file: Path) -> bool:
    is_installed = {"site-packages", "dist-packages"} & set(file.parts)
    is_shipped = any(file.is_relative_to(x) for x in (PACKAGE, sysconfig.get_path("stdlib")))
    if file.suffix != ".py" or is_installed or is_shipped:
        return False
    return not any(file in _installed_in(folder) for folder in file.parents)


@functools.cache
def _installed_in(folder: Path) -> frozenset[Path]:
    """The files that `pip install --target` has put into a folder, perhaps beside the user's."""
    found = importlib.metadata.distributions(path=[str(folder)])
    records = (each.read_text("RECORD") or "" for each in found)
    return frozenset(folder / row[0] for x in records for row in csv.reader(x.splitlines()) if row)


def _imported_by(module: str, file: Path) -> Iterator[str]:
    """Every name in an import statement, also within functions. Some may not be modules."""
    package = module.split(".") if file.name == "__init__.py" else module.split(".")[:-1]
    with suppress(SyntaxError):  # in a helper that is never imported after all
        for node in ast.walk(ast.parse(text_of(module, file))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                parents = package[: len(package) + 1 - node.level] if node.level else []
                parents = [*parents, *filter(None, [node.module])]
                yield from (".".join([*parents, alias.name]) for alias in node.names)


def _located(names: Iterable[str], root: Path) -> Iterator[tuple[str, Path]]:
    """The user's files that importing `names` runs, those of enclosing packages included."""
    roots = [root, *(Path(entry).absolute() for entry in sys.path)]
    paths = (name.split(".") for name in names)
    for parts in {tuple(path[:end]) for path in paths for end in range(1, len(path) + 1)}:
        places = (each.joinpath(*parts) for each in roots)
        files = (x for place in places for x in (place / "__init__.py", place.with_suffix(".py")))
        if (file := next(filter(Path.is_file, files), None)) and _is_own(file):
            yield ".".join(parts), file


def commit_of(file: Path) -> str | None:
    """Of the git repository that tracks the file, with `-dirty` if it has uncommitted changes."""

    def git(*arguments: str) -> str:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            cwd=file.parent,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=True,
            timeout=10,
        )
        return done.stdout.strip()

    with suppress(OSError, subprocess.SubprocessError):
        git("ls-files", "--error-unmatch", file.name)
        changes = git("status", "--porcelain", "--untracked-files=no")
        return git("rev-parse", "HEAD") + ("-dirty" if changes else "")
    return None

"""Code of the user's own, named by an import path: loading it, trusting it, and its state."""

import functools
import importlib
import inspect
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from ddqn_cli.errors import CodeError, DdqnError, UsageError, did_you_mean
from ddqn_cli.types import State

_PACKAGE = str(Path(__file__).parent)


def load(path: str, key: str) -> Any:
    """What `module`, `module:Name` or `module.Name` stands for, also in the working directory."""
    if not {"", str(Path.cwd())} & set(sys.path):
        sys.path.insert(0, str(Path.cwd()))
    importlib.invalidate_caches()  # a notebook may have written the file a moment ago
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        hint = ""
        if isinstance(error, AttributeError) and isinstance(error.obj, ModuleType):
            hint = did_you_mean(error.name or "", dir(error.obj))
        elif isinstance(error, ModuleNotFoundError):
            hint = " Install it, or run the command in the folder that holds it."
        raise UsageError(f"{key}: cannot import {path}: {error}.{hint}") from None
    except SystemExit as error:
        raise UsageError(
            f"{key}: importing {path} raised {error!r}. Keep what a script does under "
            '`if __name__ == "__main__":`.'
        ) from None


@contextmanager
def blamed(culprit: str, kind: type[CodeError] = CodeError) -> Iterator[None]:
    """Whatever is raised within, even an exit, is the fault of the user's code `culprit`."""
    try:
        yield
    except (DdqnError, KeyboardInterrupt):
        raise
    except BaseException as error:
        own_frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.name != "blamed" and not frame.filename.startswith(_PACKAGE)
        ]
        where = "".join(traceback.format_list(own_frames)).rstrip()
        raise kind(f"{culprit} raised {error!r}:\n{where}") from error


def check_arguments(function: Any, key: str, *args: Any, **kwargs: Any) -> None:
    """Refuse `KEY.kwargs` that do not fit, without mistaking an error within for that."""
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        name = getattr(function, "__name__", function)
        unknown = [given for given in kwargs if given not in signature.parameters]
        hint = did_you_mean(unknown[0], signature.parameters) if unknown else ""
        if name in unknown:
            hint = f" Write {key}.kwargs.ARGUMENT=VALUE, without the name."
        elif args and not unknown:
            hint = f" The manual says what {key}.path is given before them."
        raise UsageError(f"{key}.kwargs do not fit {name}{signature}: {error}.{hint}") from None


def make(path: str, key: str, base: type, *args: Any, **kwargs: Any) -> Any:
    """Call what `KEY.path` names. The result must be a `base`."""
    maker = load(path, f"{key}.path")
    if callable(maker):
        check_arguments(maker, key, *args, **kwargs)
        made = maker(*args, **kwargs)
        if isinstance(made, base):
            return made
    raise UsageError(f"{key}.path={path} must name a subclass of {base.__name__}.")


def make_callable(
    path: str, key: str, given: Sequence[Any], called_with: Sequence[str], kwargs: Mapping[str, Any]
) -> Callable[..., Any]:
    """A function gets `kwargs` in every call. A class is constructed with `given` and them."""
    named = load(path, f"{key}.path")
    if inspect.isfunction(named):
        check_arguments(named, key, *called_with, **kwargs)
        return functools.partial(named, **kwargs)
    made = make(path, key, object, *given, **kwargs) if callable(named) else None
    if not (callable(made) and _takes(getattr(made, "forward", made), called_with)):
        raise UsageError(
            f"{key}.path={path} must name a function of ({', '.join(called_with)}), or a class "
            "whose instances can be called so."
        )
    return made


def _takes(function: Any, arguments: Sequence[str]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    return True


def check_trusted(paths: Iterable[str], source: Path, trust: bool) -> None:
    """Refuse paths that were read from a file, which may have been downloaded."""
    if (paths := list(paths)) and not trust:
        raise UsageError(
            f"{source} asks to import {', '.join(map(ascii, paths))}, which runs that code. "
            "If you trust it, add trust=true."
        )


def code_changes(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """How the user's code differs, given the hashes of its parts and of the files they import."""
    gone = (name for name in then if name not in now and not name.endswith(".py"))
    changes = [f"the callback {name} is no longer given" for name in gone]
    changed = (name for name in now if then.get(name, now[name]) != now[name])
    return changes + [f"the code of {name} has changed" for name in changed]


def metrics_of(part: object, prefix: str) -> dict[str, float]:
    """What a part's `figures()` gives, under names that are safe as columns."""
    metrics: Mapping[str, Any] = part.figures() if hasattr(part, "figures") else {}
    return {
        prefix + re.sub(r"[^\w.-]+", "_", str(name)): float(value)
        for name, value in metrics.items()
        if value is not None
    }


def state_of(part: object) -> State:
    return part.state_dict() if hasattr(part, "state_dict") else {}


def load_state(part: object, state: State) -> None:
    if hasattr(part, "load_state_dict"):
        part.load_state_dict(state)

"""Code of the user's own, named by an import path: loading it, calling it, and trusting it."""

import ast
import functools
import importlib
import inspect
import os
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ddqn_cli.errors import CodeError, DdqnError, UsageError, did_you_mean

HIDDEN = "<hidden>"  # in place of a secret
PAIRS = "$pairs"  # under it, a mapping whose keys are not all text is saved as a list
SWITCHES = dict.fromkeys(["true", "yes", "on"], True) | dict.fromkeys(["false", "no", "off"], False)
_PACKAGE = str(Path(__file__).parent)
_TYPES = {"bool": bool, "int": int, "float": float, "str": str, "None": type(None)}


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


class Kind(NamedTuple):
    """What an argument's annotation and default say about it."""

    types: tuple[type, ...]
    is_declared: bool  # the annotation allows no others

    @property
    def is_only_text(self) -> bool:
        return self.is_declared and set(self.types) - {type(None)} == {str}

    def read(self, value: Any, key: str) -> Any:
        """Text as the switch or the number that it spells, if the argument is one."""
        if not isinstance(value, str) or str in self.types:
            return value
        word, is_number = value.strip().lower(), bool({int, float} & set(self.types))
        if bool in self.types and word in SWITCHES:
            return SWITCHES[word]
        if word in ("none", "null") and type(None) in self.types and len(set(self.types)) > 1:
            return None
        for number in (int, float) if is_number else ():
            with suppress(ValueError):
                return number(word)
        if bool in self.types and word in ("0", "1"):
            return word == "1"
        if bool in self.types and (self.is_declared or word != "auto"):
            raise UsageError(f"{key} is a switch. Write true or false.")
        if is_number and (self.is_declared or word in SWITCHES or re.match(r"[-+.]?\d", word)):
            raise UsageError(f"{key} is a number. Write one such as 3, 0.5 or 1e-4.")
        return value


Kinds = dict[str, Kind]


def kinds_of(function: Any) -> Kinds:
    """By argument, also for those that a class hands on to its bases."""
    kinds: Kinds = {}
    for each in function.__mro__ if isinstance(function, type) else [function]:
        parameters = _signature(each).parameters.values()
        kinds = {x.name: _kind_of(x) for x in parameters if x.kind is not x.VAR_KEYWORD} | kinds
        if not any(x.kind is x.VAR_KEYWORD for x in parameters):
            break
    return kinds


def _kind_of(parameter: inspect.Parameter) -> Kind:
    """The annotation is read as text, which it is under `from __future__ import annotations`."""
    annotation = parameter.annotation
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"Optional\[(.*)\]|Union\[(.*)\]", lambda m: m[2] or f"{m[1]},None", text)
    names = re.findall(r"\w+", re.sub(r"\[.*\]", "", text.replace("Literal", "str|Literal")))
    types = [_TYPES[name] for name in names if name in _TYPES]
    is_declared = len(types) == len(names)
    if parameter.default is not parameter.empty:
        types.append(type(parameter.default))
    return Kind(tuple(types), is_declared)


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # compiled code need not tell
        return inspect.signature(lambda *args, **kwargs: None)


def refers_to_variable(text: str) -> bool:
    """Such an argument is saved in OmegaConf's notation, and any other as it stands."""
    return "${oc.env:" in text


def stand_in_variable(key: str) -> str:
    """The environment variable that can give a secret which a weights file lacks."""
    name = re.split(r"\b(?:kwargs|options)\.", key)[-1]
    return "DDQN_" + re.sub(r"\W", "_", name).upper()


def looked_up(value: Any, key: str) -> Any:
    """A saved argument as it is passed: with variables' values, and tuples, which YAML lacks."""
    if isinstance(value, dict):
        items = value.get(PAIRS) or value.items()
        return {name: looked_up(item, f"{key}.{name}") for name, item in items}
    if isinstance(value, list):
        return [looked_up(item, f"{key}.{index}") for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    if value == HIDDEN:
        if (variable := stand_in_variable(key)) in os.environ:
            return os.environ[variable]
        typed = f", or give `ddqn evaluate` {key}=..." * key.startswith(("env.kw", "env.opt"))
        raise UsageError(
            f"{key} is a secret, which a weights file does not hold. Use the run's folder, or set "
            f"the environment variable {variable}{typed or '.'}"
        )
    if refers_to_variable(value):
        value = _interpolated(value, key)
    if isinstance(value, str) and re.fullmatch(r"\(.*,.*\)", value):
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(value)
    return value


def _interpolated(text: str, key: str) -> Any:
    from omegaconf import OmegaConf, errors  # a worker may never need it

    try:
        return OmegaConf.to_container(OmegaConf.create([text]), resolve=True)[0]  # type: ignore[index]
    except errors.OmegaConfBaseException as error:
        if unset := re.search("Environment variable '(.*)' not found", str(error)):
            raise UsageError(
                f"{key} needs the environment variable {unset[1]}, which is not set here. Set it, "
                "and run the command again."
            ) from None
        # OmegaConf's own message would quote the variable.
        raise UsageError(f"{key}={text} cannot be filled in. Check what it refers to.") from None


def arguments_for(kinds: Kinds, key: str, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """`KEY.kwargs` ready for a call. A variable holds text, which may mean a switch or a number."""
    ready = looked_up(dict(kwargs), f"{key}.kwargs")
    for name, saved in kwargs.items():
        if name in kinds and isinstance(saved, str) and refers_to_variable(saved):
            ready[name] = kinds[name].read(ready[name], f"{key}.kwargs.{name}")
    return ready


def _misfit(function: Any, /, *args: Any, **kwargs: Any) -> TypeError | None:
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError as error:
        return error
    return None


def check_arguments(function: Any, key: str, /, *args: Any, **kwargs: Any) -> None:
    """Refuse `KEY.kwargs` that do not fit, without mistaking an error within for that."""
    if error := _misfit(function, *args, **kwargs):
        name, signature = getattr(function, "__name__", function), _signature(function)
        unknown = [given for given in kwargs if given not in signature.parameters]
        hint = did_you_mean(unknown[0], signature.parameters) if unknown else ""
        if name in unknown:
            hint = f" Write {key}.kwargs.ARGUMENT=VALUE, without the name."
        elif args and not unknown:
            hint = f" The manual says what {key}.path is given before them."
        raise UsageError(f"{key}.kwargs do not fit {name}{signature}: {error}.{hint}")


def bound(function: Any, key: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """`function` with the saved `KEY.kwargs`, once it is known to take them after `args`."""
    check_arguments(function, key, *args, **kwargs)
    return functools.partial(function, **arguments_for(kinds_of(function), key, kwargs))


def make(path: str, key: str, base: type, /, *args: Any, **kwargs: Any) -> Any:
    """Call what `KEY.path` names. The result must be a `base`."""
    maker = load(path, f"{key}.path")
    if callable(maker):
        with blamed(f"{key}.path={path}{given_names(key, kwargs)}"):
            made = bound(maker, key, args, kwargs)(*args)
        if isinstance(made, base):
            return made
    raise UsageError(f"{key}.path={path} must name a subclass of {base.__name__}.")


def given_names(key: str, kwargs: Mapping[str, Any]) -> str:
    """For a message about an error that the arguments may or may not have caused."""
    return f", given {', '.join(f'{key}.kwargs.{name}' for name in kwargs)}," if kwargs else ""


def make_callable(
    path: str, key: str, given: Sequence[Any], called_with: Sequence[str], kwargs: Mapping[str, Any]
) -> Callable[..., Any]:
    """A function gets `kwargs` in every call. A class is constructed with `given` and them."""
    named = load(path, f"{key}.path")
    if inspect.isfunction(named):
        function = bound(named, key, called_with, kwargs)
        culprit = f"{key}.path={path}{given_names(key, kwargs)}"
        return _on_trial(function, culprit) if kwargs else function
    made = make(path, key, object, *given, **kwargs) if callable(named) else None
    if not callable(made) or _misfit(getattr(made, "forward", made), *called_with):
        raise UsageError(
            f"{key}.path={path} must name a function of ({', '.join(called_with)}), or a class "
            "whose instances can be called so."
        )
    return made


def _on_trial(function: Callable[..., Any], culprit: str) -> Callable[..., Any]:
    """A function first sees its arguments in a call. If that fails, a resume would fail alike."""
    has_worked = False

    def call(*args: Any) -> Any:
        nonlocal has_worked
        if has_worked:
            return function(*args)
        try:
            with blamed(f"In its first call, {culprit}"):
                result = function(*args)
        except CodeError as error:
            remedy = "Mend the code, or start a new run with other arguments, in another run.dir."
            raise DdqnError(f"{error}\n{remedy}") from error.__cause__
        has_worked = True
        return result

    return call


def check_trusted(wanted: Iterable[str], source: Path, trust: bool) -> None:
    """Refuse import paths and `$VARIABLES` read from a file, which may have been downloaded."""
    deeds = [
        f"read the environment variable {each[1:]!a}"
        if each.startswith("$")
        else f"import {each!a}, which runs that code"
        for each in dict.fromkeys(wanted)
    ]
    if deeds and not trust:
        raise UsageError(
            f"{source} asks to {', and to '.join(deeds)}. If you trust it, add trust=true."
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

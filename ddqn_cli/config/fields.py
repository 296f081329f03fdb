"""What a key is declared with: kinds of value and roles, and how a mistake is explained."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Flag, auto
from pathlib import PurePath
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
)
from pydantic.fields import FieldInfo

from ddqn_cli.config import units
from ddqn_cli.config.secrets import redacted, remember
from ddqn_cli.errors import UsageError, did_you_mean
from ddqn_cli.plugins import PAIRS


class Role(Flag):
    """What depends on a key, besides the code that reads it. A section passes its roles on.

    A key without a role is simply part of the experiment: a resume keeps it, and a report tells
    runs apart by it.
    """

    NONE = 0
    RESUMABLE = auto()  # a resume may change it
    INCIDENTAL = auto()  # it changes nothing that is learned, so reports pool runs across it
    RUN_ONLY = auto()  # it concerns the loop, so an `Agent` refuses it
    ATARI_ONLY = auto()  # a Gymnasium task refuses it
    PROTOCOL = auto()  # it can change the score of given weights
    POSES = auto()  # it poses the episodes, so whatever is compared must agree in it
    LEARNING_ONLY = auto()  # it shapes the rewards that are learned from, and never a score
    IN_WEIGHTS = auto()  # `init.weights` must agree in it, though it may not show in their shapes
    IN_REPLAY = auto()  # `init.replay` must agree in it
    OF_EPISODE = POSES | PROTOCOL | RUN_ONLY
    OPERATIONAL = RESUMABLE | INCIDENTAL | RUN_ONLY  # how a run is carried out


class Period(NamedTuple):
    """How often something happens, in frames or in finished episodes. A length of 0 is never."""

    length: int
    unit: Literal["frames", "episodes"]


def _frames(value: object, info: ValidationInfo) -> int:
    context = info.context or {}
    return units.parse_frames(value, context.get("frame_skip", 1), context.get("budget"))


def _period(value: object, info: ValidationInfo) -> Period:
    number, unit = units.split_quantity(value)
    if unit == "episode":
        return Period(units.whole(number), "episodes")
    return Period(_frames(value, info), "frames")


def _dump_period(period: Period) -> int | str:
    return period.length if period.unit == "frames" else f"{period.length}episodes"


def _curve(value: Any, info: ValidationInfo) -> list[tuple[int, Any]]:
    if not isinstance(value, list | tuple):
        return [(0, value)]
    if not value or not all(isinstance(point, list | tuple) and len(point) == 2 for point in value):
        raise ValueError("expected a number, or [frames, value] points such as [[0,1],[100%,0.1]]")
    points = [(_frames(frames, info), level) for frames, level in value]
    if any(earlier[0] > later[0] for earlier, later in itertools.pairwise(points)):
        raise ValueError("the points must be in order of frames")
    return points


def _dump_curve(points: tuple[tuple[int, float], ...]) -> Any:
    return points[0][1] if len(points) == 1 else [list(point) for point in points]


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, such as {int(value)}")
    return value


def _device(name: str) -> str:
    kind, _, index = name.partition(":")
    if name not in ("auto", "cpu", "cuda", "mps") and not (kind == "cuda" and index.isdecimal()):
        raise ValueError("expected auto, cpu, cuda, cuda:N or mps")
    return name


def _auto_or_from(lowest: int) -> Callable[[object], object]:
    def check(value: object) -> object:
        if value != "auto" and not (type(value) is int and lowest <= value <= 1024):
            raise ValueError(f"expected auto, or a number from {lowest} to 1024")
        return value

    return check


def _conv(value: object) -> object:
    if not isinstance(value, list | tuple) or len(value) != 3:
        raise ValueError("expected [channels, kernel, stride] for each layer")
    return value


def _screen_size(value: object) -> object:
    sides = [
        units.parse_count(x) for x in (value if isinstance(value, list | tuple) else [value] * 2)
    ]
    if len(sides) != 2 or not all(1 <= side <= 512 for side in sides):
        raise ValueError("expected a side from 1 to 512, or [height,width]")
    return sides[0] if sides[0] == sides[1] else tuple(sides)


def as_module(name: str) -> str:
    """`tasks/mine.py:Name` stands for `tasks.mine:Name`."""
    file, _, inside = name.rpartition(":")
    if name.endswith(".py"):
        raise ValueError(f"expected a name in the file too, as in {name}:Name")
    if not file.endswith(".py"):
        return name
    parts = PurePath(file).with_suffix("").parts
    if not all(part.isidentifier() for part in parts):
        raise ValueError(
            f"expected a module. Run the command in the file's folder, or put that on PYTHONPATH, "
            f"and write {parts[-1]}:{inside}"
        )
    return f"{'.'.join(parts)}:{inside}"


def import_path(path: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*[:.]\w+(\.\w+)*", path := as_module(path)):
        raise ValueError("expected module:Name, such as mine.parts:Wide for Wide in mine/parts.py")
    return path


def _arguments(given: dict[str, Any]) -> dict[str, Any]:
    return remember({name: _savable(value) for name, value in given.items()})


def _savable(value: Any) -> Any:
    """JSON would turn a mapping's numeric keys into text."""
    if isinstance(value, dict):
        items = {key: _savable(item) for key, item in value.items()}
        return {PAIRS: [*map(list, items.items())]} if items and not _is_section(items) else items
    return [_savable(item) for item in value] if isinstance(value, list) else value


def _import_paths(value: object) -> object:
    if isinstance(value, list | tuple):
        return tuple(import_path(str(path)) for path in value) or None
    return value if value is None else import_path(str(value))


def _names(value: object) -> object:
    return [str(each) for each in (value if isinstance(value, list | tuple) else [value])]


_T = TypeVar("_T")
Count = Annotated[int, BeforeValidator(units.parse_count)]
Frames = Annotated[int, BeforeValidator(_frames)]
Every = Annotated[Period, BeforeValidator(_period), PlainSerializer(_dump_period)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Probability = Annotated[Number, Field(ge=0, le=1)]
Size = Annotated[Count, Field(ge=1, le=2**20)]
Conv = Annotated[tuple[Size, Size, Size], BeforeValidator(_conv)]
EnvCount = Annotated[Count, Field(ge=1, le=1024)]
Seed = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0, lt=2**64)]
ImportPath = Annotated[str, AfterValidator(import_path)]
ImportPaths = Annotated[str | tuple[str, ...] | None, BeforeValidator(_import_paths)]
Arguments = Annotated[
    dict[str, Any], BeforeValidator(lambda x: {} if x is None else x), AfterValidator(_arguments)
]
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]  # one, or a list
TaskId = Annotated[str, AfterValidator(as_module)]
ScreenSize = Annotated[int | tuple[int, int], BeforeValidator(_screen_size)]
# Where no task is looked at to settle an `auto`, it means true.
Switch = Annotated[bool, BeforeValidator(lambda value: value == "auto" or value)]
Device = Annotated[str, AfterValidator(_device)]
Threads = Annotated[Literal["auto"] | int, BeforeValidator(_auto_or_from(1))]
WorkerCount = Annotated[Literal["auto"] | int, BeforeValidator(_auto_or_from(0))]
# A constant, or [frames, value] points joined by straight lines.
Curve = Annotated[tuple[tuple[int, _T], ...], BeforeValidator(_curve), PlainSerializer(_dump_curve)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        ser_json_inf_nan="constants",  # an argument may be infinite, and must not be saved as null
    )


class _Wrapper(Section):
    path: ImportPath
    kwargs: Arguments = Field(default_factory=dict)


Wrapper = Annotated[_Wrapper, BeforeValidator(lambda x: {"path": x} if isinstance(x, str) else x)]
_Model = TypeVar("_Model", bound=BaseModel)


def parse(kind: type[_Model], raw: object, where: str = "", **context: int) -> _Model:
    """Validate `raw`, which stands under the key `where`; a mistake is a `UsageError`."""
    try:
        return kind.model_validate(raw, context=context)
    except ValidationError as error:
        messages = [_explain(kind, where, problem) for problem in error.errors()]
        raise UsageError("\n".join(list(dict.fromkeys(messages))[:5])) from None


def _explain(kind: type[BaseModel], where: str, problem: Mapping[str, Any]) -> str:
    prefix = f"{where}." if where else ""
    key = ".".join(part for part in (where, *problem["loc"]) if part and isinstance(part, str))
    value = redacted(problem["input"], key)
    if problem["type"] == "extra_forbidden":
        return unknown_key(key, [prefix + known for known in keys_of(kind)])
    if problem["type"] == "missing":
        return f"{key} is not set."
    if problem["type"] == "tuple_type":
        return f"{key}={value}: expected a list in square brackets, as in '{key}=[{value}]'."
    if problem["type"] in ("bool_parsing", "bool_type"):
        return f"{key}={value}: expected true or false."
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    reason = re.sub(r"^expected (?=greater|less)", "expected a number ", reason)
    reason = reason.removesuffix(", unable to parse string as a number")
    return f"{key}={value}: {reason}."


def unknown_key(key: str, known: list[str]) -> str:
    """The message for a key that does not exist, with the one that was probably meant."""
    if re.search("[=:]", key):
        return f"There is no setting called {key}. In YAML, write `key: value`, with the space."
    same_name = [other for other in known if other.split(".")[-1] == key.split(".")[-1]]
    section, _, name = key.rpartition(".")
    if f"{section}s" in known:  # such as env.options, which takes any name
        same_name = [f"{section}s.{name}"]
    hint = f" Did you mean {' or '.join(same_name)}?" if same_name else did_you_mean(key, known)
    return f"There is no setting called {key}.{hint or ' See --help.'}"


def _fields_of(
    kind: type[BaseModel], prefix: str = "", inherited: Role = Role.NONE
) -> Iterator[tuple[str, FieldInfo, Role]]:
    """Every key of a settings class, dotted, with its field and its roles."""
    for name, field in kind.model_fields.items():
        own = next((mark for mark in field.metadata if isinstance(mark, Role)), Role.NONE)
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _fields_of(field.annotation, f"{prefix}{name}.", inherited | own)
        else:
            yield prefix + name, field, inherited | own


def keys_of(kind: type[BaseModel]) -> list[str]:
    return [key for key, _, _ in _fields_of(kind)]


@functools.cache
def keys_with(role: Role, kind: type[BaseModel]) -> tuple[str, ...]:
    return tuple(key for key, _, roles in _fields_of(kind) if role in roles)


def types_of(kind: type[BaseModel]) -> dict[str, Any]:
    return {key: field.annotation for key, field, _ in _fields_of(kind)}


def new_keys(kind: type[BaseModel]) -> dict[str, Any]:
    """The keys that older runs' settings lack, with the values that mean what those runs did."""
    fields = {key: field for key, field, _ in _fields_of(kind) if not field.is_required()}
    return {key: list(x.default) if x.default == () else x.default for key, x in fields.items()}


def is_argument(key: str) -> bool:
    """Whether a dotted key is among the free-form arguments of a task or of the user's code."""
    return bool(re.search(r"\.(kwargs|options)\.", key))


def _is_section(value: object) -> bool:
    return isinstance(value, Mapping) and bool(value) and all(isinstance(key, str) for key in value)


def leaves(
    tree: Mapping[str, Any], prefix: str = "", whole: tuple[str, ...] = ()
) -> Iterator[tuple[str, Any]]:
    """Each value under its dotted key. A section whose name ends as one of `whole` is one value."""
    for key, value in tree.items():
        if _is_section(value) and not str(key).endswith(whole):
            yield from leaves(value, f"{prefix}{key}.", whole)
        else:
            yield f"{prefix}{key}", value


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings as one level of dotted keys, without empty sections."""
    return {key: x for key, x in leaves(tree, prefix) if not isinstance(x, Mapping) or x}


def applied(values: Mapping[str, Any], tree: Mapping[str, Any]) -> dict[str, Any]:
    """`tree` with each dotted key set. It is left as it was, and shares what does not change."""
    result = dict(tree)
    for key, value in values.items():
        *parents, last = key.split(".")
        node = result
        for parent in parents:
            if not isinstance(node.get(parent), dict | None):
                raise UsageError(f"There is no setting called {key}: {parent} has no keys.")
            node[parent] = dict(node.get(parent) or {})
            node = node[parent]
        node[last] = value
    return result


def interpolate(points: Sequence[tuple[int, float]], frames: int) -> float:
    """The value on straight lines through (frames, value) points. The end values hold."""
    if frames < points[0][0]:
        return points[0][1]
    for (begin, first), (end, last) in itertools.pairwise(points):
        if frames < end:
            return first + (last - first) * (frames - begin) / (end - begin)
    return points[-1][1]

"""Typed settings and their checks. The defaults live in `configs/`, not here.

Parsing resolves every length to frames, so a dump of the settings parses to the same settings
whatever the budget has become since.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from ddqn_cli import units
from ddqn_cli.errors import UsageError, did_you_mean
from ddqn_cli.games import find_game


class Period(NamedTuple):
    """How often something happens, in frames or in finished games. A length of 0 is never."""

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
        raise ValueError("expected a number")
    return value


def _device(name: str) -> str:
    kind, _, index = name.partition(":")
    if name not in ("auto", "cpu", "cuda", "mps") and not (kind == "cuda" and index.isdecimal()):
        raise ValueError("expected auto, cpu, cuda, cuda:N or mps")
    return name


def _threads(value: object) -> object:
    if value != "auto" and not (type(value) is int and 1 <= value <= 1024):
        raise ValueError("expected auto, or a number from 1 to 1024")
    return value


_T = TypeVar("_T")
Count = Annotated[int, BeforeValidator(units.parse_count)]
Frames = Annotated[int, BeforeValidator(_frames)]
Every = Annotated[Period, BeforeValidator(_period), PlainSerializer(_dump_period)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Probability = Annotated[Number, Field(ge=0, le=1)]
Size = Annotated[Count, Field(ge=1, le=2**20)]
LaneCount = Annotated[Count, Field(ge=1, le=1024)]
Device = Annotated[str, AfterValidator(_device)]
Threads = Annotated[Literal["auto"] | int, BeforeValidator(_threads)]
# A constant, or [frames, value] points joined by straight lines.
Curve = Annotated[tuple[tuple[int, _T], ...], BeforeValidator(_curve), PlainSerializer(_dump_curve)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class EnvSettings(Section):
    game: Annotated[str, AfterValidator(find_game)]
    num_envs: LaneCount
    workers: Literal[0]
    frame_skip: Count = Field(ge=1, le=1000)
    frame_stack: Count = Field(ge=1, le=32)
    screen_size: Count = Field(ge=1, le=512)
    max_pool: bool
    clip_rewards: bool
    sticky_prob: Number = Field(ge=0, lt=1)
    noop_max: Count = Field(le=10_000)
    life_loss_terminal: bool
    full_action_space: bool
    max_episode_frames: Frames

    def changed(self, changes: Mapping[str, Any], where: str) -> "EnvSettings":
        """These settings with `changes`, which the user typed under the key `where`."""
        raw = self.model_dump() | dict(changes)
        return parse(EnvSettings, raw, where, frame_skip=_frame_skip(raw, where))


class ModelSettings(Section):
    convs: tuple[tuple[Size, Size, Size], ...] = Field(max_length=64)
    hidden: tuple[Size, ...] = Field(max_length=64)
    activation: Literal["relu", "leaky_relu", "elu", "gelu", "silu", "tanh"]
    norm: Literal["none", "layer", "batch"]
    split_streams: bool
    standardize_input: bool
    input_scale: Positive
    output_gain: Positive
    native_screen: Size


class BufferSettings(Section):
    sampler: Literal["uniform", "prioritized"]
    capacity: Count
    alpha: Probability
    beta: Curve[Probability]
    priority_floor: Positive


class EpsilonSettings(Section):
    start: Probability
    end: Probability
    frames: Frames


class ScheduleSettings(Section):
    frames: Frames = Field(ge=1)
    warmup: Frames
    update_every: Frames
    updates: Size
    target_every: Frames
    epsilon: EpsilonSettings
    max_seconds: NonNegative
    max_episodes: Count
    stop_score: Number | None


class AgentSettings(Section):
    double: bool
    dueling: bool
    shared_bias: bool
    gamma: Probability
    n_step: Count = Field(ge=1, le=1000)
    batch_size: Size
    loss: Literal["huber", "mse"]
    target_tau: Number = Field(gt=0, le=1)


class OptimSettings(Section):
    name: str
    lr: Positive
    lr_factor: Curve[NonNegative]
    eps: Positive | None
    weight_decay: NonNegative | None
    kwargs: dict[str, Any]
    clip_norm: NonNegative
    clip_value: NonNegative


class EvalSettings(Section):
    every: Every
    episodes: Count
    frames: Frames
    num_envs: LaneCount
    epsilon: Probability
    env: dict[str, Any]


class CheckpointSettings(Section):
    every: Every
    keep: Count = Field(ge=1)
    replay: bool
    refill: Frames


class LogSettings(Section):
    every: Frames


class InitSettings(Section):
    weights: str | None
    replay: str | None


class Settings(Section):
    """One experiment: all that `config.yaml` holds."""

    seed: Annotated[int, BeforeValidator(_not_boolean)] = Field(ge=0, lt=2**64)
    device: Device
    precision: Literal["auto", "fp32", "bf16"]
    threads: Threads
    deterministic: bool
    env: EnvSettings
    model: ModelSettings
    buffer: BufferSettings
    schedule: ScheduleSettings
    agent: AgentSettings
    optim: OptimSettings
    eval: EvalSettings
    checkpoint: CheckpointSettings
    log: LogSettings
    init: InitSettings

    @property
    def eval_env(self) -> EnvSettings:
        return self.env.changed(self.eval.env, "eval.env")

    @property
    def frames_per_pass(self) -> int:
        """Frames that one step of every lane adds."""
        return self.env.num_envs * self.env.frame_skip

    @property
    def learning_starts(self) -> int:
        """The warm-up, or if that is shorter, the frames that complete one n-step return."""
        return max(self.schedule.warmup, (self.agent.n_step + 1) * self.frames_per_pass)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for problem in self._conflicts():
            raise UsageError(problem)
        return self

    def _conflicts(self) -> Iterator[str]:
        env, schedule, count = self.env, self.schedule, units.format_count
        if schedule.warmup > schedule.frames:
            yield (
                f"schedule.warmup={count(schedule.warmup)} exceeds "
                f"schedule.frames={count(schedule.frames)}, so no update would run. "
                "Lower the first or raise the second."
            )
        # Each lane holds a stack and a return, with room for a truncated game's last frame.
        needed = env.num_envs * 2 * (env.frame_stack + self.agent.n_step + 1)
        if self.buffer.capacity < needed:
            yield (
                f"buffer.capacity={self.buffer.capacity} is too small for env.num_envs="
                f"{env.num_envs} lanes. Raise it to {needed} or more, or use fewer lanes."
            )
        if self.model.norm == "batch" and self.agent.batch_size < 2:
            yield "model.norm=batch needs agent.batch_size=2 or more."
        if self.eval.every.length and not (self.eval.episodes or self.eval.frames):
            yield "eval.episodes and eval.frames are both 0. Set one, or use eval.every=0."
        if schedule.stop_score is not None and not self.eval.every.length:
            yield "schedule.stop_score is checked at evaluations, but eval.every=0. Set a period."
        if "num_envs" in self.eval.env:
            yield "The number of evaluation lanes is eval.num_envs, not eval.env.num_envs."
        check_same_view(env, self.eval_env, "eval.env")


class EvaluateSettings(Section):
    """The keys of `ddqn evaluate`."""

    episodes: Count = Field(ge=1)
    num_envs: LaneCount
    epsilon: Probability | None
    seed: Annotated[int, BeforeValidator(_not_boolean)] = Field(ge=0, lt=2**64)
    device: Device
    threads: Threads
    output: str | None
    env: dict[str, Any]


def check_same_view(trained: EnvSettings, other: EnvSettings, where: str) -> None:
    """Refuse settings under which a network would get observations of another shape."""
    for key in ("screen_size", "frame_stack"):
        if getattr(trained, key) != getattr(other, key):
            raise UsageError(
                f"{where}.{key}={getattr(other, key)} does not fit a network made for "
                f"{key}={getattr(trained, key)}. Use the same value."
            )


def parse_settings(raw: Mapping[str, Any]) -> Settings:
    """Settings from plain values, as composed or as saved."""
    frame_skip = _frame_skip(raw.get("env"), "env")
    budget = parse(_Budget, raw.get("schedule"), "schedule", frame_skip=frame_skip).frames
    return parse(Settings, raw, frame_skip=frame_skip, budget=budget)


class _FrameSkip(BaseModel):
    frame_skip: Count


class _Budget(BaseModel):
    frames: Frames


def _frame_skip(env: object, where: str) -> int:
    return parse(_FrameSkip, env, where).frame_skip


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
    value = problem["input"]
    if problem["type"] == "extra_forbidden":
        return unknown_key(key, [prefix + known for known in keys_of(kind)])
    if problem["type"] == "missing" and isinstance(value, Mapping):
        return f"{key} is not set. A config of your own starts with `defaults: [train, _self_]`."
    if problem["type"] == "missing":
        return f"{key}: {value} is too short. Each layer is [channels, kernel, stride]."
    if problem["type"] == "tuple_type":
        return f"{key}={value}: expected a list in square brackets."
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    return f"{key}={value}: {reason}."


def unknown_key(key: str, known: list[str]) -> str:
    """The message for a key that does not exist, with the one that was probably meant."""
    same_name = [other for other in known if other.split(".")[-1] == key.split(".")[-1]]
    hint = f" Did you mean {' or '.join(same_name)}?" if same_name else did_you_mean(key, known)
    return f"There is no setting called {key}.{hint or ' See --help.'}"


def keys_of(kind: type[BaseModel]) -> Iterator[str]:
    """Every key of a settings class, dotted."""
    for name, field in kind.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from (f"{name}.{key}" for key in keys_of(field.annotation))
        else:
            yield name


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings as one level of dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def differences(old: Settings, new: Settings) -> dict[str, tuple[Any, Any]]:
    """The old and the new value of each key that differs."""
    before, after = flatten(old.model_dump(mode="json")), flatten(new.model_dump(mode="json"))
    pairs = {key: (before.get(key), after.get(key)) for key in before | after}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}

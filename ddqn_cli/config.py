"""Typed settings and their checks. The defaults live in `configs/`, not here.

Parsing resolves every length to frames, so a dump of the settings parses to the same settings
whatever the budget has become since. It imports none of the code that a setting names.
"""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from ddqn_cli import units
from ddqn_cli.errors import UsageError
from ddqn_cli.games import GYM, find_game
from ddqn_cli.schema import (
    Arguments,
    Count,
    Curve,
    Device,
    Every,
    Frames,
    ImportPath,
    LaneCount,
    NonNegative,
    Number,
    Positive,
    Probability,
    Section,
    Seed,
    Size,
    Threads,
    WorkerCount,
    flatten,
    parse,
)

ViewKind = Literal["vector", "grid", "screen", "planes"]
_ATARI_ONLY = ("max_pool", "noop_max", "life_loss_terminal", "full_action_space")


class EnvSettings(Section):
    game: Annotated[str, AfterValidator(lambda name: name if name == GYM else find_game(name))]
    id: str | None
    kwargs: Arguments
    view: ViewKind
    num_envs: LaneCount
    workers: WorkerCount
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
    render: bool = False

    @property
    def name(self) -> str:
        return self.id or self.game

    @property
    def imports(self) -> list[str]:
        """The task's id, if it names a module."""
        return [self.id] if self.id and ":" in self.id else []

    @property
    def rules(self) -> dict[str, Any]:
        """The keys that can change a score."""
        idle = {"num_envs", "workers", "render", "clip_rewards", "life_loss_terminal"}
        return self.model_dump(exclude=idle)

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.game != GYM and (self.id or self.kwargs or self.view != "screen"):
            raise UsageError(
                f"env.id, env.kwargs and env.view are for env=gym, and {self.game} is Atari."
            )
        if self.game == GYM and not self.id:
            raise UsageError("env=gym needs the task's id, as in env.id=Acrobot-v1.")
        if self.game == GYM and (keys := [key for key in _ATARI_ONLY if getattr(self, key)]):
            raise UsageError(f"env.{keys[0]} has a meaning only on Atari. Leave it out.")
        return self

    def rewarded_like(self, trained: "EnvSettings") -> "EnvSettings":
        """With the rewards and terminals that a network learned from. They change no score."""
        keys = ("clip_rewards", "life_loss_terminal")
        return self.model_copy(update={key: getattr(trained, key) for key in keys})

    def changed(self, changes: Mapping[str, Any], where: str) -> "EnvSettings":
        """These settings with `changes`, which the user typed under the key `where`."""
        raw = self.model_dump() | dict(changes)
        if isinstance(raw["kwargs"], dict):
            raw["kwargs"] = self.kwargs | raw["kwargs"]
        return parse(EnvSettings, raw, where, frame_skip=frame_skip_of(raw, where))


class ModelSettings(Section):
    convs: tuple[tuple[Size, Size, Size], ...] = Field(max_length=64)
    residual_blocks: Count = Field(le=16)
    spectral_norm: bool
    pool_size: Count = Field(le=512)
    hidden: tuple[Size, ...] = Field(max_length=64)
    activation: Literal["relu", "leaky_relu", "elu", "gelu", "silu", "tanh"]
    norm: Literal["none", "layer", "batch"]
    split_streams: bool
    standardize_input: bool
    input_scale: Positive
    output_gain: Positive
    native_screen: Size
    path: ImportPath | None
    kwargs: Arguments


class BufferSettings(Section):
    sampler: Literal["uniform", "prioritized"]
    capacity: Count
    alpha: Probability
    beta: Curve[Probability]
    priority_floor: Positive
    store: Literal["auto", "plain", "compressed", "device"] = "auto"


class EpsilonSettings(Section):
    start: Probability
    end: Probability
    frames: Frames
    points: Curve[Probability] | None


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
    noisy: bool
    noisy_sigma: Positive
    head: Literal["q", "c51", "qr", "iqn"]
    atoms: Count = Field(ge=2, le=1024)
    v_min: Number
    v_max: Number
    quantiles: Count = Field(ge=1, le=1024)
    munchausen: bool
    munchausen_alpha: Probability
    munchausen_temperature: Positive
    gamma: Curve[Probability]
    n_step: Curve[Annotated[Count, Field(ge=1, le=1000)]]
    batch_size: Size
    loss: Literal["huber", "mse"]
    target_tau: Number = Field(gt=0, le=1)

    @property
    def horizon(self) -> int:
        """The longest return, in steps."""
        return max(steps for _, steps in self.n_step)


class CodeSettings(Section):
    """Something of the user's own."""

    path: ImportPath | None
    kwargs: Arguments


class OptimSettings(Section):
    name: str
    lr: Curve[NonNegative]
    lr_factor: Curve[NonNegative]
    eps: Positive | None
    weight_decay: NonNegative | None
    kwargs: Arguments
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
    fresh_noise: bool


class Settings(Section):
    """One experiment: all that `config.yaml` holds."""

    seed: Seed
    device: Device
    precision: Literal["auto", "fp32", "bf16"]
    threads: Threads
    deterministic: bool
    cuda_graphs: bool = False
    env: EnvSettings
    model: ModelSettings
    buffer: BufferSettings
    schedule: ScheduleSettings
    agent: AgentSettings
    optim: OptimSettings
    loss: CodeSettings
    callback: CodeSettings
    eval: EvalSettings
    checkpoint: CheckpointSettings
    log: LogSettings
    init: InitSettings

    @property
    def eval_env(self) -> EnvSettings:
        return self.env.changed(self.eval.env, "eval.env")

    @property
    def imports(self) -> list[str]:
        """Every path that makes a run import code of the user's own."""
        paths = [self.model.path, self.loss.path, self.callback.path]
        return list(dict.fromkeys(filter(None, self.env.imports + self.eval_env.imports + paths)))

    @property
    def frames_per_pass(self) -> int:
        """Frames that one step of every lane adds."""
        return self.env.num_envs * self.env.frame_skip

    @property
    def learning_starts(self) -> int:
        """The warm-up, or if that is shorter, the frames that complete one n-step return."""
        return max(self.schedule.warmup, (self.agent.horizon + 1) * self.frames_per_pass)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for problem in (*self._conflicts(), *self._senseless_ingredients(), *self._unfit_paths()):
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
        needed = env.num_envs * 2 * (env.frame_stack + self.agent.horizon + 1)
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
        if not any(rate for _, rate in self.optim.lr):
            yield "optim.lr=0 learns nothing. To only play, set schedule.update_every=0."
        for key in ("model", "loss", "callback"):
            if getattr(self, key).kwargs and not getattr(self, key).path:
                yield f"{key}.kwargs go to code of your own, but {key}.path names none."
        check_same_view(env, self.eval_env, "eval.env")

    def _unfit_paths(self) -> Iterator[str]:
        if self.env.workers and self.env.render:
            yield "env.render=true shows a game of this process. Add env.workers=0."
        if "workers" in self.eval.env:
            yield "Evaluations play in the training process. Leave out eval.env.workers."
        draws = self.agent.noisy or self.agent.head == "iqn"
        if self.cuda_graphs and (draws or self.model.path or self.loss.path):
            yield (
                "cuda_graphs=true cannot record noisy layers, agent.head=iqn, model.path or "
                "loss.path, which run code on the CPU in every update. Use cuda_graphs=false."
            )

    def _senseless_ingredients(self) -> Iterator[str]:
        agent, model = self.agent, self.model
        if agent.munchausen and agent.double:
            yield (
                "A Munchausen target averages over the next actions, so there is no choice for "
                "the double target to make. Add agent.double=false."
            )
        if agent.head != "q" and agent.loss != "huber":
            yield f"agent.head={agent.head} has a loss of its own. Leave agent.loss as it is."
        if agent.head == "c51" and agent.shared_bias:
            yield (
                "A bias that all outputs share cancels in the softmax of agent.head=c51. "
                "Add agent.shared_bias=false."
            )
        if agent.v_min >= agent.v_max:
            yield f"agent.v_min={agent.v_min:g} must be below agent.v_max={agent.v_max:g}."
        if self.loss.path and (agent.head != "q" or agent.munchausen or agent.loss != "huber"):
            yield (
                "loss.path replaces the target and the loss, and is given Q-values. "
                "Use agent.head=q, agent.munchausen=false and the default agent.loss."
            )
        if model.spectral_norm and not (model.residual_blocks and model.convs):
            yield (
                "model.spectral_norm acts on residual blocks, and this model has none. "
                "Use model=impala, or set model.residual_blocks."
            )


class EvaluateSettings(Section):
    """The keys of `ddqn evaluate`."""

    episodes: Count = Field(ge=1)
    num_envs: LaneCount
    epsilon: Probability | None
    seed: Seed
    device: Device
    threads: Threads
    output: str | None
    video: str | None
    q_values: bool
    render: bool
    weights: Literal["latest", "best", "all"]
    follow: bool
    trust: bool
    env: dict[str, Any]

    @property
    def draws_curve(self) -> bool:
        return self.follow or self.weights == "all"

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.q_values and not self.video:
            raise UsageError("q_values=true draws them beside a video. Add video=FILE.mp4.")
        if self.draws_curve and (self.video or self.render or self.weights == "best"):
            raise UsageError(
                "weights=all and follow=true play many weights, and video, render and weights=best "
                "are for one. Leave one of them out."
            )
        return self


class OutputSettings(Section):
    """The keys of `ddqn report` and `ddqn export`."""

    output: str | None = None
    trust: bool = False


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
    frame_skip = frame_skip_of(raw.get("env"), "env")
    budget = parse(_Budget, raw.get("schedule"), "schedule", frame_skip=frame_skip).frames
    return parse(Settings, raw, frame_skip=frame_skip, budget=budget)


class _FrameSkip(BaseModel):
    frame_skip: Count


class _Budget(BaseModel):
    frames: Frames


def frame_skip_of(env: object, where: str) -> int:
    return parse(_FrameSkip, env, where).frame_skip


def differences(old: Settings, new: Settings) -> dict[str, tuple[Any, Any]]:
    """The old and the new value of each key that differs."""
    before, after = flatten(old.model_dump(mode="json")), flatten(new.model_dump(mode="json"))
    pairs = {key: (before.get(key), after.get(key)) for key in before | after}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}

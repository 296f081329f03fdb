"""Typed settings. The defaults live in `configs/`, and the checks across groups in `checks`.

`scripts/write_settings.py` makes the manual's tables from each key's type and docstring.
"""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, PrivateAttr, model_validator

from ddqn_cli.config.fields import (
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
    applied,
    flatten,
    parse,
)
from ddqn_cli.config.games import GYM, find_game
from ddqn_cli.errors import UsageError

ViewKind = Literal["vector", "grid", "screen", "planes"]
_REWARD_KEYS = ("clip_rewards", "life_loss_terminal")
_ATARI_ONLY = ("max_pool", "noop_max", "life_loss_terminal", "full_action_space")


class EnvSettings(Section):
    game: Annotated[str, AfterValidator(lambda name: name if name == GYM else find_game(name))]
    """What `env=` sets."""
    id: str | None
    """A Gymnasium task: `Id`, `module:Id` or `module:Class`. It implies `env=gym`."""
    kwargs: Arguments
    """The task's arguments: `env.kwargs.is_slippery=false`."""
    view: ViewKind
    """How a Gymnasium task's observations are taken. Its default, `auto`, goes by their shape."""
    num_envs: LaneCount
    """Lanes: games played side by side, with one batched choice of actions."""
    workers: WorkerCount
    """Processes that play the lanes while the learner works; 0 for none. `auto` is the cores that
    the threads leave free."""
    frame_skip: Count = Field(ge=1, le=1000)
    """Frames for which an action is held."""
    frame_stack: Count = Field(ge=1, le=32)
    """Screens in an observation."""
    screen_size: Count = Field(ge=1, le=512)
    """Pixels on a side of the resized screen."""
    max_pool: bool
    """Show the brighter of a step's last two screens. Atari only."""
    clip_rewards: bool
    """Learn from each step's reward clipped to [-1, 1]. Scores are never clipped."""
    sticky_prob: Number = Field(ge=0, lt=1)
    """Chance that a frame repeats the previous frame's action."""
    noop_max: Count = Field(le=10_000)
    """A game begins with 1 to this many frames of no-ops; 0 for none. Atari only."""
    life_loss_terminal: bool
    """Do not bootstrap across a lost life. The game goes on. Atari only."""
    full_action_space: bool
    """All 18 actions, rather than the game's own. Atari only."""
    max_episode_frames: Frames
    """When a game is cut short and counted as capped; 0 for never. Its last state is still
    bootstrapped from. A task with a time limit of its own gets no cap unless you set one."""
    render: bool
    """Show the first lane in a window."""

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
        return self.model_copy(update={key: getattr(trained, key) for key in _REWARD_KEYS})

    def changed(self, changes: Mapping[str, Any], where: str) -> "EnvSettings":
        """These settings with `changes`, which the user typed under the key `where`."""
        raw = self.model_dump() | dict(changes)
        if isinstance(raw["kwargs"], dict):
            raw["kwargs"] = self.kwargs | raw["kwargs"]
        return parse(EnvSettings, raw, where, frame_skip=frame_skip_of(raw, where))


class ModelSettings(Section):
    convs: tuple[tuple[Size, Size, Size], ...] = Field(max_length=64)
    """`[channels, kernel, stride]` for each convolution."""
    residual_blocks: Count = Field(le=16)
    """Above 0, each entry of `convs` is an IMPALA stage: a padded convolution, a 3x3 max-pool with
    the stride, and this many blocks."""
    spectral_norm: bool
    """Normalise the blocks' convolutions by their largest singular value."""
    pool_size: Count = Field(le=512)
    """Max-pool the last convolution's output to this side; 0 for no pooling."""
    hidden: tuple[Size, ...] = Field(max_length=64)
    """Sizes of the dense layers."""
    activation: Literal["relu", "leaky_relu", "elu", "gelu", "silu", "tanh"]
    """After each hidden layer."""
    norm: Literal["none", "layer", "batch"]
    """`layer` acts on the dense layers, and `batch` on convolutions too."""
    split_streams: bool
    """With dueling, give value and advantages hidden layers of their own."""
    standardize_input: bool
    """Subtract each input's mean and divide by its standard deviation plus `input_scale`, both
    measured on the replay when learning starts."""
    input_scale: Positive
    """Otherwise, inputs are divided by this alone."""
    subtract_background: bool
    """Subtract each pixel's median, measured at that same time, and not its mean."""
    output_gain: Positive
    """Multiplies the last layer's first weights."""
    native_screen: Size
    """The screen size that the model is made for."""
    path: ImportPath | None
    """Your own network, in place of the convolutions."""
    kwargs: Arguments
    """Its arguments."""


class BufferSettings(Section):
    sampler: Literal["uniform", "prioritized"]
    """What `buffer=` sets."""
    capacity: Count
    """Transitions, shared equally among the lanes and rounded up."""
    alpha: Probability
    """Exponent of the priorities."""
    beta: Curve[Probability]
    """Exponent of the importance weights. `auto` is 0.4 for clipped rewards, and 1 for raw ones,
    where less would overrate rare, large rewards."""
    priority_floor: Positive
    """Added to every priority, which is the size of the TD error, or for `c51`, `qr` and `iqn` the
    loss."""
    store: Literal["auto", "plain", "compressed", "device"]
    """Where frames are kept; `device` is the GPU, if they fit. `auto` compresses pictures of 64x64
    or more when learning on a CPU. All give the same batches."""


class EpsilonSettings(Section):
    start: Probability
    """The chance of a random action in warm-up. `agent.random_hold` adds to their share."""
    end: Probability
    """The chance that it falls to, in a straight line."""
    frames: Frames
    """How long the fall takes, from the end of `schedule.warmup`."""
    points: Curve[Probability] | None
    """In place of those three; also typed as `schedule.epsilon=`. Typing one of the three turns a
    recipe's curve off."""


class ScheduleSettings(Section):
    frames: Frames = Field(ge=1)
    """The budget."""
    warmup: Frames
    """Before the first update; at least `agent.n_step` + 1 steps of every lane are played."""
    update_every: Frames
    """Between updates."""
    updates: Size
    """How many updates each time."""
    target_every: Frames
    """Between moves of the target network, each made after the updates that reach it."""
    epsilon: EpsilonSettings
    max_seconds: NonNegative
    """Finish after this many seconds of wall time; 0 for no limit."""
    max_episodes: Count
    """Finish after this many training games; 0 for no limit."""
    stop_score: Number | None
    """Finish when an evaluation's mean reaches it; `null` for never."""


class AgentSettings(Section):
    double: bool
    """The online network chooses the next action, and the target network values it."""
    dueling: bool
    """Q is a state value plus centred advantages."""
    shared_bias: bool
    """One bias for all actions."""
    noisy: bool
    """Dense layers with learned, factorised noise. Epsilon still applies; `schedule.epsilon=0`
    leaves exploring to the noise."""
    noisy_sigma: Positive
    """The noise's first size, which is divided by the root of a layer's inputs."""
    head: Literal["q", "histogram", "c51", "qr", "iqn"]
    """What the network predicts: a value, a value spread over bins, or a distribution of
    returns. `auto` is `histogram`, or `q` if you set `agent.loss` or `agent.shared_bias`."""
    histogram_limit: Number = Field(gt=0, le=1e9)
    """For `histogram`: the largest value, of either sign, that the bins hold at first. It doubles
    whenever a target passes it."""
    atoms: Count = Field(ge=2, le=1024)
    """For `c51`: the number of possible returns."""
    v_min: Number
    """The lowest of them."""
    v_max: Number
    """The highest. The range must cover the task's discounted returns."""
    quantiles: Count = Field(ge=1, le=1024)
    """For `qr`: quantiles. For `iqn`: fractions drawn for each pass."""
    munchausen: bool
    """The Munchausen target. It needs `agent.double=false`, and typing it turns a recipe's
    advantage learning off."""
    munchausen_alpha: Probability
    """Weight of its log-policy bonus."""
    munchausen_temperature: Positive
    """Temperature of its softmax."""
    advantage_learning: Number = Field(ge=0, lt=1)
    """An action's target is lowered by this share of its distance from the best action, counted
    up to 1. The best action keeps its value, and the others read lower than their returns."""
    gamma: Curve[Probability]
    """Discount for each step."""
    n_step: Curve[Annotated[Count, Field(ge=1, le=1000)]]
    """Steps of reward before the bootstrap, rounded."""
    batch_size: Size
    """Transitions in an update."""
    loss: Literal["huber", "mse"]
    """For `agent.head=q`; the other heads have their own. `auto` is `huber` for clipped rewards,
    and `mse` for raw ones, where the Huber loss would learn the median return."""
    weigh_before_clip: bool = False
    """With the Huber loss, clip the TD error after its importance weight is applied, and not
    before."""
    target_tau: Number = Field(gt=0, le=1)
    """How far the target network moves each time: 1 copies, less is Polyak averaging."""
    random_hold: Count = Field(ge=1, le=10_000)
    """In training, a random action is held for n steps, up to this many, with odds of 1/n²."""

    @property
    def horizon(self) -> int:
        """The longest return, in steps."""
        return max(steps for _, steps in self.n_step)


class CodeSettings(Section):
    """Something of the user's own."""

    path: ImportPath | None
    """The import path of your own, as `module:Name`."""
    kwargs: Arguments
    """Its arguments."""


class OptimSettings(Section):
    name: str
    """`DeepMindRMSprop`, or a class of `torch.optim`. `LBFGS`, `SparseAdam` and `Muon` cannot train
    these networks and are refused."""
    lr: Curve[NonNegative]
    """The learning rate. Typing points turns a recipe's `lr_factor` off."""
    lr_factor: Curve[NonNegative]
    """Multiplies it."""
    eps: Positive | None
    """Passed to the optimisers that take one such number; `null` for their own."""
    weight_decay: NonNegative | None
    """Likewise. It spares the noise of noisy layers. Typing a `name` other than `AdamW` turns a
    recipe's decay off, since others take the same number as a far stronger penalty."""
    kwargs: Arguments
    """Further arguments: `optim.kwargs.momentum=0.9`."""
    clip_norm: NonNegative
    """Limit on the gradient's norm; 0 for none."""
    clip_value: NonNegative
    """Limit on each of its elements; 0 for none."""


class EvalSettings(Section):
    every: Every
    """Between evaluations. Unless it is 0, there is also one at the end."""
    episodes: Count
    """Games in an evaluation."""
    frames: Frames
    """Or: begin games until the finished ones hold this many frames. Typing one of the two turns
    the other off."""
    num_envs: LaneCount
    """Lanes of an evaluation."""
    epsilon: Probability
    """Its share of random actions."""
    env: dict[str, Any]
    """`env` keys that differ from training: `eval.env.sticky_prob=0.25`."""


class CheckpointSettings(Section):
    every: Every
    """Between checkpoints. There is always one at the end."""
    keep: Count = Field(ge=1)
    """How many are kept."""
    replay: bool
    """Save the replay, which an exact resume needs."""
    refill: Frames
    """Played to refill the replay after a resume without it."""


class LogSettings(Section):
    every: Frames
    """Between rows of `metrics.csv`."""


class InitSettings(Section):
    weights: str | None
    """Path of a run, checkpoint or weights file to start from."""
    replay: str | None
    """Path of a run or checkpoint whose replay to start with."""
    fresh_noise: bool
    """Give the noisy layers of `init.weights` their first noise again, so that they explore
    anew."""


class Settings(Section):
    """One experiment: all that `config.yaml` holds."""

    seed: Seed
    """Every random generator derives from it."""
    device: Device
    """`auto` (CUDA if there is one, else the CPU), `cpu`, `cuda`, `cuda:N` or `mps`."""
    precision: Literal["auto", "fp32", "bf16"]
    """Of the update. `auto` is `bf16` for our own convolutional networks and losses on a CPU that
    multiplies it natively, and otherwise `fp32`."""
    threads: Threads
    """PyTorch's threads. `auto` is the physical cores that the process may use, up to 4."""
    deterministic: bool
    """On a GPU, use only algorithms that repeat exactly."""
    cuda_graphs: bool
    """Replay the update and the choice of actions as CUDA graphs. Not with `agent.noisy`, `iqn`, or
    your own network or loss."""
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
    _shares: dict[str, Any] = PrivateAttr(default_factory=dict)

    @property
    def shares(self) -> dict[str, Any]:
        """The values that were given as shares of the budget, by key. The fields hold frames."""
        return self._shares

    def as_written(self) -> dict[str, Any]:
        """Plain values in which the shares are still shares, and so follow another budget."""
        return applied(self.shares, self.model_dump(mode="json"))

    @property
    def eval_env(self) -> EnvSettings:
        return self.env.changed(self.eval.env, "eval.env") if self.eval.env else self.env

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

    def has_updated_by(self, frames: int) -> bool:
        """Whether a run that has played this many frames has made an update."""
        every = self.schedule.update_every
        return bool(every) and frames // every > self.learning_starts // every


class EvaluateSettings(Section):
    """The keys of `ddqn evaluate`."""

    episodes: Count = Field(ge=1)
    """Whole games to play."""
    num_envs: LaneCount
    """Lanes: games played side by side."""
    epsilon: Probability | None
    """The share of random actions; `null` for the run's `eval.epsilon`."""
    seed: Seed
    """Which games. They are never those of training or of the run's own evaluations."""
    device: Device
    """As in training."""
    threads: Threads
    """As in training."""
    output: str | None
    """Path of a JSON file to write."""
    video: str | None
    """Path of a recording of the first game."""
    q_values: bool
    """Draw them beside it."""
    render: bool
    """Show the games in a window."""
    weights: Literal["latest", "best", "all"]
    """Which of a run's; `all` gives its curve."""
    follow: bool
    """The curve of a live run, as it grows."""
    trust: bool
    """Import the task or network that the weights name."""
    env: dict[str, Any]
    """`env` keys that differ from the run's evaluations. The screen size, the stack and the number
    of actions must stay the same."""

    @property
    def draws_curve(self) -> bool:
        return self.follow or self.weights == "all"

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.q_values and not self.video:
            raise UsageError("q_values=true draws them beside a video. Add video=FILE.mp4.")
        if "workers" in self.env:
            raise UsageError("Evaluations play in one process. Leave out env.workers.")
        refuse_reward_keys(self.env, "env")
        if self.draws_curve and (self.video or self.render or self.weights == "best"):
            raise UsageError(
                "weights=all and follow=true play many weights, and video, render and weights=best "
                "are for one. Leave one of them out."
            )
        return self


class ReportSettings(Section):
    output: str | None = None


class ExportSettings(Section):
    output: str | None = None
    trust: bool = False


def refuse_reward_keys(changes: Collection[str], where: str) -> None:
    """`changes` are the `env` keys that an evaluation was given, under the key `where`."""
    for key in _REWARD_KEYS:
        if key in changes:
            raise UsageError(
                f"{where}.{key} acts on learning alone: an evaluation scores whole episodes, "
                "unclipped. Leave it out."
            )


class _FrameSkip(BaseModel):
    frame_skip: Count


def frame_skip_of(env: object, where: str) -> int:
    return parse(_FrameSkip, env, where).frame_skip


def differences(old: Settings, new: Settings) -> dict[str, tuple[Any, Any]]:
    """The old and the new value of each key that differs, unless it is the same share in both."""
    before, after = flatten(old.model_dump(mode="json")), flatten(new.model_dump(mode="json"))
    same_shares = [key for key, share in old.shares.items() if new.shares.get(key) == share]
    return {
        key: (before.get(key), after.get(key))
        for key in before | after
        if before.get(key) != after.get(key) and key not in same_shares
    }

"""Every key, with its type, its roles and its meaning. The defaults are in `configs/`.

A new key needs a field here and a value there. Give the field a default that means what runs did
before it existed, so that their files still open. Rules between keys are in `checks`, and
`scripts/write_settings.py` makes the manual's tables from this file.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, PrivateAttr, field_validator, model_validator

from ddqn_cli.config.fields import (
    Arguments,
    Conv,
    Count,
    Curve,
    Device,
    EnvCount,
    Every,
    Frames,
    ImportPath,
    ImportPaths,
    Names,
    NonNegative,
    Number,
    Positive,
    Probability,
    Role,
    ScreenSize,
    Section,
    Seed,
    Size,
    Switch,
    TaskId,
    Threads,
    WorkerCount,
    Wrapper,
    applied,
    flatten,
    import_path,
    keys_with,
    parse,
)
from ddqn_cli.config.games import GYM, LOG, find_game
from ddqn_cli.config.opponents import Opponents, is_rule
from ddqn_cli.config.parts import SEAMS, Seam
from ddqn_cli.config.players import RuleOrRun, names_rule
from ddqn_cli.errors import UsageError

_WIDEST_SMALL_LAYER = 512
_STRETCH = 8
ViewKind = Literal["vector", "grid", "screen", "planes", "ram"]
Game = Annotated[str, AfterValidator(lambda name: name if name == GYM else find_game(name))]


class EnvSettings(Section):
    game: Annotated[Game, Role.PROTOCOL | Role.RUN_ONLY]
    """The Atari game, which `env=` sets, or `gym`."""
    id: Annotated[TaskId | None, Role.PROTOCOL | Role.RUN_ONLY]
    """The Gymnasium task, as `Id`, `module:Id` or `module:Class`. It implies `env=gym`."""
    kwargs: Annotated[Arguments, Role.OF_EPISODE]
    """The Gymnasium task's arguments."""
    options: Annotated[Arguments, Role.OF_EPISODE] = Field(default={})
    """The `options` that the task's `reset` is given."""
    spaces: Annotated[str | None, Role.INCIDENTAL | Role.RUN_ONLY] = None
    """The observations and actions of the log that a run learned from alone. The run sets it."""
    number_argument: Annotated[str | None, Role.POSES | Role.RUN_ONLY] = None
    """The argument that tells each open copy of the task its own number."""
    problem_seed: Annotated[Annotated[Seed, Field(lt=2**32)] | None, Role.POSES | Role.RUN_ONLY] = (
        None
    )
    """The seed of what a Gymnasium task's constructor draws, and 0 for such tasks. With `null`,
    each copy draws, and gathers wrappers' statistics, by itself."""
    wrappers: Annotated[tuple[Wrapper, ...], Role.OF_EPISODE] = ()
    """Gymnasium wrappers around the task or game, innermost first."""
    action_mask: Annotated[Switch, Role.PROTOCOL] = False
    """Play only legal actions. `auto` is `true` if the task offers a mask."""
    mask_key: str = "action_mask"
    """The mask's name in `info` or in a `Dict`, or `auto`."""
    action_bins: Annotated[Count, Role.PROTOCOL] = Field(5, ge=2, le=1000)
    """The evenly spaced values that are tried in each dimension of a continuous action."""
    most_combinations: Annotated[Size, Role.PROTOCOL] = Field(4096, le=4096)
    """Several choices at once get an output for each combination up to this many, and beyond it
    one for each option. `auto` is 128, or 4096 where a mask or a part may need them all."""
    self_play: Annotated[Switch, Role.RUN_ONLY | Role.IN_REPLAY] = False
    """One network plays both seats. `auto` is `true` for a PettingZoo game."""
    show_seat: Annotated[Switch, Role.RUN_ONLY | Role.IN_REPLAY] = False
    """Add the mover's seat to a game's observation. `auto` is `true` unless that is from the
    mover's side."""
    scale_free: Annotated[bool, Role.IN_REPLAY] = False
    """Measure the units of observations and rewards. `auto` is `true` for Gymnasium tasks and
    `env.view=ram`."""
    single_instance: Annotated[Switch, Role.OPERATIONAL] = False
    """Keep only one copy of the task open. `auto` is `true` if a second fails to open."""
    mode: Annotated[Count | None, Role.OF_EPISODE | Role.ATARI_ONLY] = None
    """The game's variation, as the Select switch chooses it."""
    difficulty: Annotated[Count | None, Role.OF_EPISODE | Role.ATARI_ONLY] = None
    """The position of the difficulty switches."""
    rom: Annotated[str | None, Role.OF_EPISODE | Role.ATARI_ONLY] = None
    """The path of your own version of the game's ROM."""
    view: Annotated[ViewKind, Role.PROTOCOL]
    """The preprocessing: `vector`, `grid`, `screen`, `planes`, `auto`, or on Atari `ram`."""
    num_envs: Annotated[EnvCount, Role.RUN_ONLY]
    """The number of training environments."""
    workers: Annotated[WorkerCount, Role.OPERATIONAL]
    """The processes that step the environments while the agent learns. `auto` takes the cores that
    the threads leave free."""
    frame_skip: Annotated[Count, Role.PROTOCOL | Role.RUN_ONLY | Role.IN_REPLAY] = Field(
        ge=1, le=1000
    )
    """The frames for which an action is repeated."""
    frame_stack: Annotated[Count, Role.PROTOCOL] = Field(ge=1, le=32)
    """The consecutive steps' frames that make one observation."""
    screen_size: Annotated[ScreenSize, Role.PROTOCOL | Role.IN_REPLAY]
    """The pixels to which a screen is resized: one side, or `[height,width]`."""
    max_pool: Annotated[bool, Role.PROTOCOL | Role.RUN_ONLY | Role.ATARI_ONLY | Role.IN_REPLAY]
    """Remove flicker by each pixel's maximum over a step's last two screens."""
    clip_rewards: Annotated[bool, Role.LEARNING_ONLY | Role.IN_REPLAY]
    """Learn from each step's reward clipped to [-1, 1]."""
    sticky_prob: Annotated[Number, Role.OF_EPISODE] = Field(ge=0, lt=1)
    """The chance that a frame repeats the previous action."""
    noop_max: Annotated[Count, Role.OF_EPISODE | Role.ATARI_ONLY] = Field(le=10_000)
    """The most frames of no-ops that begin an episode; 0 for none."""
    life_loss_terminal: Annotated[
        bool, Role.LEARNING_ONLY | Role.RUN_ONLY | Role.ATARI_ONLY | Role.IN_REPLAY
    ]
    """Learn as if a lost life were terminal."""
    full_action_space: Annotated[bool, Role.PROTOCOL | Role.RUN_ONLY | Role.ATARI_ONLY]
    """Offer all 18 joystick actions."""
    max_episode_frames: Annotated[Frames, Role.OF_EPISODE]
    """The cap that cuts an episode short; 0 for none. Its last state is bootstrapped from."""
    render: Annotated[bool, Role.RESUMABLE | Role.RUN_ONLY]
    """Show the first training environment in a window."""

    @property
    def name(self) -> str:
        return self.id or self.game

    @property
    def is_log(self) -> bool:
        """Whether it has the spaces of a log, and no simulator."""
        return self.id == LOG

    @property
    def imports(self) -> list[str]:
        """The task's id, if it names a module, and its wrappers."""
        task = [self.id] if self.id and ":" in self.id else []
        return task + [wrapper.path for wrapper in self.wrappers]

    @property
    def screen_shape(self) -> tuple[int, int]:
        size = self.screen_size
        return (size, size) if isinstance(size, int) else size

    @property
    def published_game(self) -> str:
        """The game whose published scores apply, or an empty text if this is a variation."""
        return "" if self.mode or self.difficulty or self.rom or self.wrappers else self.game

    @property
    def rules(self) -> dict[str, Any]:
        """The keys that can change a score."""
        return self.model_dump(mode="json", include=set(keys_with(Role.PROTOCOL, EnvSettings)))

    @property
    def posing(self) -> dict[str, Any]:
        """The keys that pose a task's episodes. The others say how a network sees them."""
        return {key: getattr(self, key) for key in keys_with(Role.POSES, EnvSettings)}

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        for key in ("id", "kwargs", "options", "number_argument", "action_mask", "self_play"):
            if self.game != GYM and getattr(self, key):
                raise UsageError(
                    f"env.{key} is for env=gym, and {self.game} is Atari. It has env.mode, "
                    "env.difficulty, env.view=ram and env.wrappers."
                )
        if type(self.kwargs.get(self.number_argument or "", 0)) is not int:
            raise UsageError(
                f"env.kwargs.{self.number_argument} is where env.number_argument counts from. "
                "Give a whole number."
            )
        for key, plain in {"frame_skip": 1, "frame_stack": 1, "sticky_prob": 0}.items():
            if self.self_play and getattr(self, key) != plain:
                raise UsageError(f"In a game, env.{key} would mix the players' turns. Use {plain}.")
        if self.game != GYM and self.view not in ("screen", "ram"):
            raise UsageError(f"env.view={self.view} is for env=gym. Atari has screen and ram.")
        if self.game == GYM and self.view == "ram":
            raise UsageError("env.view=ram has a meaning only on Atari. Leave it out.")
        if self.game == GYM and not self.id:
            raise UsageError("env=gym needs the task's id, as in env.id=Acrobot-v1.")
        for key in keys_with(Role.ATARI_ONLY, EnvSettings):
            if self.game == GYM and getattr(self, key):
                raise UsageError(f"env.{key} has a meaning only on Atari. Leave it out.")
        return self

    def rewarded_like(self, trained: "EnvSettings") -> "EnvSettings":
        """With the rewards and terminals that a network learned from. They change no score."""
        keys = keys_with(Role.LEARNING_ONLY, EnvSettings)
        return self.model_copy(update={key: getattr(trained, key) for key in keys})

    def changed(self, changes: Mapping[str, Any], where: str) -> "EnvSettings":
        """These settings with `changes`, which the user typed under the key `where`."""
        raw = self.model_dump() | dict(changes)
        for key in ("kwargs", "options"):
            if isinstance(raw[key], dict):
                raw[key] = getattr(self, key) | raw[key]
        return parse(EnvSettings, raw, where, frame_skip=frame_skip_of(raw, where))


class ModelSettings(Section):
    convs: Annotated[tuple[Conv, ...], Role.IN_WEIGHTS] = Field(max_length=64)
    """The convolutions, each as `[channels, kernel, stride]`."""
    padded: Annotated[bool, Role.IN_WEIGHTS] = False
    """Pad with zeros, so that only strides shrink the picture."""
    residual_blocks: Count = Field(le=16)
    """Above 0, each of `model.convs` is an IMPALA stage: a padded convolution, a 3x3 max-pool with
    the stride, and this many blocks."""
    spectral_norm: bool
    """Divide residual blocks' weights by their largest singular value."""
    pool_size: Count = Field(le=512)
    """The side to which the convolutions' output is max-pooled; 0 for none."""
    per_move: Count = Field(0, le=1024)
    """The units of a layer that all moves share, if the actions are a grid's cells or columns and
    the convolutions keep its size; 0 for none."""
    hidden: tuple[Size, ...] = Field(max_length=64)
    """The sizes of the dense hidden layers."""
    activation: Annotated[
        Literal["relu", "leaky_relu", "elu", "gelu", "silu", "tanh"], Role.IN_WEIGHTS
    ]
    """The hidden layers' activation."""
    norm: Literal["none", "layer", "batch"]
    """`none`, `layer` for the dense layers, or `batch` for the convolutions too."""
    split_streams: bool
    """With `agent.dueling`, give the value and the advantages separate hidden layers."""
    standardize_input: Annotated[bool, Role.IN_WEIGHTS]
    """Subtract each input's mean over the warm-up, and divide by its standard deviation plus
    `model.input_scale`."""
    input_scale: Annotated[Positive, Role.IN_WEIGHTS]
    """The divisor of the inputs."""
    subtract_background: Annotated[bool, Role.IN_WEIGHTS]
    """Subtract each pixel's median over the warm-up."""
    level_rows: Annotated[bool, Role.IN_WEIGHTS] = False
    """Subtract 7/8 of a change that spans a row, so that a sky of any colour is background."""
    squash_input: Annotated[bool, Role.IN_WEIGHTS] = False
    """Bend scaled inputs to within 8 of 0, and measure inputs and rewards without outliers.
    `auto` follows `env.scale_free`."""
    categories: Annotated[bool, Role.IN_WEIGHTS] = False
    """Show the lowest four bits of a grid's numbers beside their sizes, since they may be the names
    of things. `auto` is `true` for a grid of whole numbers below 16, unless all are 0 or 1."""
    gated: Annotated[bool, Role.IN_WEIGHTS] = False
    """Let the numbers beside a picture or a grid scale its features, so that an answer which needs
    both is learned sooner."""
    initializer: Literal["torch", "xavier", "fan_in"] = "torch"
    """The first weights: `torch`'s, or those of Dopamine's DQN (`xavier`) or Rainbow (`fan_in`)."""
    output_gain: Positive
    """The factor on the last layer's initial weights."""
    native_screen: Size
    """The screen size that the model is made for."""
    path: ImportPath | None
    """Your own network, in place of the convolutions."""
    kwargs: Arguments
    """Its arguments."""

    @property
    def is_small(self) -> bool:
        """Whether it has too little arithmetic for a GPU to save."""
        return not (self.convs or self.path) and max(self.hidden, default=0) <= _WIDEST_SMALL_LAYER

    @property
    def receptive_field(self) -> int:
        """The side of the patch that one output of the convolutions reads, without padding."""
        side = 1
        for _, kernel, stride in reversed(self.convs):
            side = (side - 1) * stride + kernel
        return side


class BufferSettings(Section):
    sampler: Literal["uniform", "prioritized"]
    """`uniform` or `prioritized`, which `buffer=` sets."""
    capacity: Count
    """The size in transitions, shared equally among the environments and rounded up."""
    alpha: Probability
    """The exponent of the priorities."""
    beta: Curve[Probability]
    """The exponent of the importance weights. `auto` is 0.4, or 1 for unclipped rewards, where less
    would overrate rare, large ones."""
    priority_floor: Positive
    """Added to every priority, which is the TD error's size, or for `c51`, `qr` and `iqn` the
    loss."""
    store: Annotated[
        Literal["auto", "plain", "compressed", "device"], Role.RESUMABLE | Role.INCIDENTAL
    ]
    """How frames are kept: `plain`, `compressed`, or on the `device` if they fit. `auto` compresses
    screens from 64x64 up."""
    path: ImportPath | None = None
    """Your own sampler."""
    kwargs: Arguments = Field(default={})
    """Its arguments."""


class EpsilonSettings(Section):
    start: Probability
    """The chance of a random action during the warm-up."""
    end: Probability
    """The value to which epsilon falls, in a straight line."""
    frames: Frames
    """How long epsilon falls, from the end of the warm-up."""
    points: Curve[Probability] | None
    """Also written `schedule.epsilon=`. It replaces the three keys above, and setting one of those
    turns a recipe's curve off."""


class ScheduleSettings(Section):
    frames: Annotated[Frames, Role.RESUMABLE] = Field(ge=1)
    """The budget."""
    warmup: Frames
    """The play before the first update: at least `agent.n_step` + 1 steps in each environment."""
    update_every: Frames
    """The time between updates; 0 only plays."""
    updates: Size
    """The number of updates that are made each time."""
    target_every: Frames
    """The time between moves of the target network, which follow the updates then due."""
    epsilon: EpsilonSettings
    max_seconds: Annotated[NonNegative, Role.RESUMABLE | Role.RUN_ONLY]
    """Finish after this much wall time, over all resumes; 0 for no limit. The last evaluation
    follows that."""
    max_episodes: Annotated[Count, Role.RESUMABLE | Role.RUN_ONLY]
    """Finish after this many training episodes; 0 for no limit."""
    stop_score: Annotated[Number | None, Role.RESUMABLE | Role.RUN_ONLY]
    """Finish when an evaluation's mean score reaches this; `null` for never."""


class AgentSettings(Section):
    double: bool
    """Let the online network choose the next action, and the target network value it."""
    dueling: bool
    """Predict a state value plus advantages whose mean is 0."""
    shared_bias: bool
    """Give the last layer one bias for all actions."""
    noisy: bool
    """Use dense layers with learned, factorised noise. Epsilon still applies, unless
    `schedule.epsilon=0`."""
    noisy_sigma: Positive
    """The initial noise, before division by the root of a layer's number of inputs."""
    head: Annotated[Literal["q", "scaled", "histogram", "c51", "qr", "iqn"], Role.IN_WEIGHTS]
    """Predict a value (`q`), one in the reward's unit (`scaled`), one spread over bins
    (`histogram`), or a distribution (`c51`, `qr`, `iqn`). `auto` is `histogram`, `scaled` for
    [some tasks](hard-tasks.md#what-the-default-fits-to-a-task), or
    `q` if you set `agent.loss` or `agent.shared_bias`."""
    histogram_limit: Annotated[Number, Field(gt=0, le=1e9)] | None
    """The bins' reach, which doubles when a target passes it. With `null`, fixed bins reach a
    billion times the usual reward. `auto` is 50, or `null` for unclipped rewards."""
    atoms: Count = Field(ge=2, le=1024)
    """The number of returns in C51's support."""
    v_min: Number
    """The lowest return of that support."""
    v_max: Number
    """The highest. C51's support must cover the task's discounted returns."""
    quantiles: Count = Field(ge=1, le=1024)
    """QR-DQN's quantiles, or IQN's fractions in a forward pass."""
    munchausen: bool
    """Use the Munchausen target. It needs `agent.double=false`, and turns a recipe's advantage
    learning off."""
    munchausen_alpha: Probability
    """The weight of its log-policy bonus."""
    munchausen_temperature: Positive
    """The temperature of its softmax policy."""
    advantage_learning: Number = Field(ge=0, lt=1)
    """Lower an action's target by this share of its gap to the best action, counted up to 1."""
    gamma: Curve[Probability]
    """The discount for each step. `auto` is 0.995, or less for short episodes of a fixed length in
    which every step's reward varies."""
    n_step: Curve[Annotated[Count, Field(ge=1, le=1000)]]
    """The steps whose rewards a target sums."""
    batch_size: Size
    """The transitions in an update."""
    loss: Literal["huber", "mse"]
    """The loss of `agent.head=q`. `auto` is `huber`, or `mse` for unclipped rewards, where Huber's
    would learn the median return."""
    weigh_before_clip: bool = False
    """With the Huber loss, apply the importance weight before clipping the TD error."""
    target_tau: Number = Field(gt=0, le=1)
    """How far the target network moves: 1 copies, and less is Polyak averaging."""
    average_updates: Count = Field(0, ge=0, le=1_000_000)
    """Evaluate and save the weights' moving average over about this many updates; 0 for the
    newest."""
    random_hold: Count = Field(ge=1, le=10_000)
    """The most steps for which training repeats a random action."""
    hold_exponent: Number = Field(2.0, ge=0, le=10)
    """A hold of n steps has odds of 1/n to this power."""
    cut_returns: bool = False
    """End an n-step return before a random action."""
    memory: Annotated[bool, Role.IN_WEIGHTS] = False
    """Remember the episode: its observations, actions and rewards."""
    curiosity: Curve[NonNegative] = ((0, 0.0),)
    """The weight of directed exploration in training's play; 0 for none."""
    caution: Annotated[NonNegative, Role.IN_WEIGHTS] = 0.0
    """How closely the policy keeps to what a log did; 0 turns that off. A log makes it 1."""

    @field_validator("loss", mode="before")
    @classmethod
    def _is_no_path(cls, name: object) -> object:
        if ":" in str(name):
            raise UsageError(f"agent.loss is huber or mse. A loss of your own is loss.path={name}.")
        return name

    @property
    def horizon(self) -> int:
        """The steps that a sample reaches ahead: the longest return, from a stretch's end."""
        return max(steps for _, steps in self.n_step) + self.stretch - 1

    @property
    def stretch(self) -> int:
        """The consecutive transitions that are learned from together."""
        return _STRETCH if self.memory else 1


class LossSettings(Section):
    path: ImportPath | None
    """Your own loss and target."""
    kwargs: Arguments
    """Its arguments."""


class TransformSettings(Section):
    path: ImportPath | None = None
    """Your own transform of each batch."""
    kwargs: Arguments = Field(default={})
    """Its arguments."""


class AuxSettings(Section):
    path: ImportPath | None = None
    """Your own auxiliary loss."""
    kwargs: Arguments = Field(default={})
    """Its arguments."""


class ExploreSettings(Section):
    path: ImportPath | None = None
    """Your own exploration rule."""
    kwargs: Arguments = Field(default={})
    """Its arguments."""


class CallbackSettings(Section):
    path: ImportPaths
    """Your own callback, or a list of them."""
    kwargs: Arguments
    """Its arguments, or with a list, each one's under its name."""

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path,) if isinstance(self.path, str) else self.path or ()


class OptimSettings(Section):
    name: str
    """`DeepMindRMSprop`, your own `module:Class`, or a class of `torch.optim` but `LBFGS`,
    `SparseAdam` and `Muon`, which cannot train these networks."""
    lr: Curve[NonNegative]
    """The learning rate. A curve turns a recipe's `optim.lr_factor` off."""
    lr_factor: Curve[NonNegative]
    """The factor by which the learning rate decays."""
    eps: Positive | None
    """The optimiser's epsilon; `null` for its own default."""
    weight_decay: NonNegative | None
    """Its weight decay, which spares learned noise; `null` for its own default. Any optimiser but
    `AdamW` turns a recipe's off, since it would penalise far more."""
    kwargs: Arguments
    """Its further arguments, as in `optim.kwargs.momentum=0.9`."""
    clip_norm: NonNegative
    """The limit on the gradient's norm; 0 for none."""
    clip_value: NonNegative
    """The limit on each element of the gradient; 0 for none."""

    @field_validator("name")
    @classmethod
    def _as_path(cls, name: str) -> str:
        return import_path(name) if {":", "."} & set(name) else name

    @property
    def path(self) -> str | None:
        return self.name if {":", "."} & set(self.name) else None


class EvalSettings(Section):
    every: Annotated[Every, Role.OPERATIONAL]
    """The time between evaluations. Unless it is 0, one also ends the run."""
    episodes: Annotated[Count, Role.OPERATIONAL]
    """An evaluation's episodes. Setting it turns `eval.frames` off."""
    frames: Annotated[Frames, Role.OPERATIONAL]
    """Begin episodes until the finished ones hold this many frames. Setting it turns
    `eval.episodes` off."""
    num_envs: Annotated[EnvCount, Role.OPERATIONAL]
    """The environments that an evaluation steps together."""
    epsilon: Probability
    """The chance of a random action in an evaluation."""
    opponent: Opponents = ()
    """Whom a game's evaluations play: `random`, `search:DEPTH`, a rule, a run, or a list. `auto`
    is `random`, and `search:2` if the game can be copied."""
    opening: Count = Field(2, le=1000)
    """The random moves that begin each of those games."""
    env: dict[str, Any]
    """The `env` keys that differ in evaluations, as in `eval.env.sticky_prob=0.25`."""
    baseline: Annotated[RuleOrRun | None, Role.OPERATIONAL] = None
    """A rule, as `module:function`, or another run, which plays the same episodes."""

    @property
    def imports(self) -> list[str]:
        return [self.baseline] if self.baseline and names_rule(self.baseline) else []


class CheckpointSettings(Section):
    every: Every
    """The time between checkpoints. One always ends the run."""
    keep: Count = Field(ge=1)
    """The number of checkpoints kept."""
    replay: bool
    """Save the replay buffer, which an exact resume needs."""
    refill: Frames
    """The play that refills the buffer after a resume without it."""


class LogSettings(Section):
    every: Frames
    """The time between rows of `metrics.csv`."""
    info: tuple[Annotated[str, Field(pattern=r"^[\w ./-]+$")], ...] = ()
    """The entries of `info` to log at each episode's end, as in `[cost,stats.laps]`."""
    trackers: tuple[Literal["wandb", "mlflow"], ...] = ()
    """A list of `wandb` and `mlflow`. A resume starts only those that it is given."""


class InitSettings(Section):
    weights: str | None
    """The run, checkpoint or weights file whose network to start from."""
    replay: Annotated[str | None, Role.RUN_ONLY]
    """The run or checkpoint whose replay buffer to start with."""
    fresh_noise: bool
    """Give loaded noisy layers their initial noise again, so that they explore."""


class DataSettings(Section):
    path: Annotated[str | tuple[str, ...] | None, Role.RESUMABLE] = None
    """The log to learn from: a CSV or Parquet file, a folder, pattern or list of those, or a
    Minari data set. A resume may name another copy."""
    teacher: ImportPath | None = None
    """A function from the task's observation to its action, whose play is the log."""
    episodes: Size = 50
    """The episodes that the teacher plays."""
    only: bool = False
    """Learn from the log alone, and keep the task for evaluations. Without a task it is `true`."""
    observation: Names | None = None
    """The columns of the observation. With `null`, this key and the next five take the columns
    that are named like the key."""
    action: Names | None = None
    """The columns of the action."""
    episode: Names | None = None
    """The columns that tell episodes apart."""
    terminated: Names | None = None
    """The flag of a row after which nothing can follow."""
    truncated: Names | None = None
    """The flag of a row at which an episode was cut."""
    next_observation: Names | None = None
    """The columns of what followed the row's action. Without them, that is the next row."""
    reward: str = "reward"
    """The column of the reward that followed the row's action."""
    categories: Names = ()
    """The columns whose values are names, though they may look like numbers."""
    continued: bool | None = None
    """Whether an episode can go on in the next file. With `null`, that is asked if it matters."""
    updates: Count = 1000
    """The updates on the log before the first step of play."""
    checksum: Annotated[str | None, Role.INCIDENTAL] = None
    """That of the log's content. The run sets it."""

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path,) if isinstance(self.path, str) else self.path or ()

    @property
    def is_given(self) -> bool:
        return bool(self.path or self.teacher)


class Settings(Section):
    """One experiment: all that `config.yaml` holds."""

    seed: Seed
    """The seed of every random generator."""
    device: Annotated[Device, Role.RESUMABLE | Role.INCIDENTAL]
    """`auto`, `cpu`, `cuda`, `cuda:N` or `mps`. `auto` is CUDA if there is one, except for a small
    network without convolutions, which is faster on the CPU."""
    precision: Annotated[Literal["auto", "fp32", "bf16"], Role.RESUMABLE]
    """`fp32` or `bf16`, for the network's layers in an update. `auto` is `bf16` for convolutional
    networks on screens, on a CPU that multiplies it natively."""
    threads: Annotated[Threads, Role.OPERATIONAL]
    """PyTorch's threads. `auto` is the usable physical cores, up to 4, or 1 for a tiny network."""
    overlap: Annotated[bool, Role.OPERATIONAL] = False
    """On a CPU, let two halves of the threads do different parts of a step, which suits small
    networks. Noise, batch or spectral norm and your own code in the agent turn it off."""
    deterministic: Annotated[bool, Role.OPERATIONAL]
    """On a GPU, use only algorithms that repeat exactly."""
    cuda_graphs: Annotated[bool, Role.OPERATIONAL]
    """Record the update and the choice of actions as CUDA graphs. Your own code in the update rules
    it out."""
    env: EnvSettings
    model: ModelSettings
    buffer: BufferSettings
    schedule: ScheduleSettings
    agent: AgentSettings
    optim: OptimSettings
    loss: LossSettings
    transform: TransformSettings = Field(default_factory=TransformSettings)
    aux: AuxSettings = Field(default_factory=AuxSettings)
    explore: ExploreSettings = Field(default_factory=ExploreSettings)
    callback: Annotated[CallbackSettings, Role.RUN_ONLY]
    eval: Annotated[EvalSettings, Role.RUN_ONLY]
    checkpoint: Annotated[CheckpointSettings, Role.OPERATIONAL]
    log: Annotated[LogSettings, Role.OPERATIONAL]
    init: InitSettings
    data: Annotated[DataSettings, Role.RUN_ONLY] = Field(default_factory=DataSettings)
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
    def update_code(self) -> dict[str, str]:
        """The user's own code that an update runs: each import path, with the key that names it."""
        return self._code_of(seam for seam in SEAMS if seam.in_update)

    @property
    def own_code(self) -> dict[str, str]:
        """The same for all of the user's code, but for the task's."""
        rules = dict.fromkeys(filter(is_rule, self.eval.opponent), "eval.opponent")
        return self._code_of(SEAMS) | rules

    def _code_of(self, seams: Iterable[Seam]) -> dict[str, str]:
        named = {f"{x.section}.{x.key}": x.code_in(self) for x in seams if x.key}
        listed = {key: [x] if isinstance(x, str) else x or () for key, x in named.items()}
        return {path: key for key, paths in listed.items() for path in paths}

    @property
    def imports(self) -> list[str]:
        """Every path that makes a run import code of the user's own."""
        tasks = [*self.env.imports, *self.eval_env.imports]
        return list(dict.fromkeys([*tasks, *self.own_code, *self.eval.imports]))

    @property
    def asked_device(self) -> str:
        """`device`, but the CPU where `auto` would leave a GPU too little arithmetic to save."""
        is_small = self.model.is_small and self.agent.batch_size <= _WIDEST_SMALL_LAYER
        needs_gpu = self.cuda_graphs or self.buffer.store == "device"
        return "cpu" if self.device == "auto" and is_small and not needs_gpu else self.device

    @property
    def frames_per_step(self) -> int:
        """Frames that one step of every lane adds."""
        return self.env.num_envs * self.env.frame_skip

    @property
    def learning_starts(self) -> int:
        """The warm-up, or if that is shorter, the frames that complete one n-step return."""
        return max(self.schedule.warmup, (self.agent.horizon + 1) * self.frames_per_step)

    def has_updated_by(self, frames: int) -> bool:
        """Whether a run that has played this many frames has made an update."""
        every = self.schedule.update_every
        return bool(every) and frames // every > self.learning_starts // every


def refuse_reward_keys(changes: Collection[str], where: str) -> None:
    """`changes` are the `env` keys that an evaluation was given, under the key `where`."""
    for key in keys_with(Role.LEARNING_ONLY, EnvSettings):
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

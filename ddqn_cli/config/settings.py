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
from ddqn_cli.config.games import GYM, find_game
from ddqn_cli.config.parts import SEAMS, Seam
from ddqn_cli.errors import UsageError

_WIDEST_SMALL_LAYER = 512
ViewKind = Literal["vector", "grid", "screen", "planes", "ram"]
Game = Annotated[str, AfterValidator(lambda name: name if name == GYM else find_game(name))]


class EnvSettings(Section):
    game: Annotated[Game, Role.PROTOCOL | Role.RUN_ONLY]
    """The Atari game, which `env=` sets. It is `gym` for a Gymnasium task."""
    id: Annotated[TaskId | None, Role.PROTOCOL | Role.RUN_ONLY]
    """The Gymnasium task, as `Id`, `module:Id` or `module:Class`. Setting it implies `env=gym`."""
    kwargs: Annotated[Arguments, Role.PROTOCOL | Role.RUN_ONLY]
    """The Gymnasium task's arguments, as in `env.kwargs.is_slippery=false`. Write a tuple as
    `(3, 4)`."""
    options: Annotated[Arguments, Role.PROTOCOL | Role.RUN_ONLY] = Field(default={})
    """What the Gymnasium task's `reset` is given as `options`, as in `env.options.low=-0.1`."""
    number_argument: Annotated[str | None, Role.RUN_ONLY] = None
    """The name of an argument through which each open copy of the task is told its own number,
    from 0, for a port or a scratch file."""
    problem_seed: Annotated[Annotated[Seed, Field(lt=2**32)] | None, Role.RUN_ONLY] = None
    """The seed of whatever a Gymnasium task draws as it is constructed, so that all copies pose one
    problem. With `null`, each copy draws its own, and its wrappers gather their own statistics."""
    wrappers: Annotated[tuple[Wrapper, ...], Role.PROTOCOL | Role.RUN_ONLY] = ()
    """Gymnasium wrappers to put around the task or game, innermost first. Each is `module:Name`, or
    `{path: module:Name, kwargs: {...}}`."""
    action_mask: Annotated[Switch, Role.PROTOCOL] = False
    """Play only the actions that the task says are legal. A Gymnasium task's default is `auto`,
    which is `true` if the task offers a mask."""
    mask_key: str = "action_mask"
    """The mask's name in `info` or in a `Dict`. `auto` finds `action_mask`, `action_masks`, and
    `mask` beside `obs`."""
    scale_free: Annotated[bool, Role.IN_REPLAY] = False
    """Measure the ranges of the observations and the size of the rewards, so that their units do
    not matter. It is `true` for Gymnasium tasks and with `env.view=ram`."""
    single_instance: Annotated[Switch, Role.OPERATIONAL] = False
    """Keep only one instance of the task open at a time. A Gymnasium task's default is `auto`,
    which is `true` if a second one fails to open."""
    mode: Annotated[Count | None, Role.PROTOCOL | Role.RUN_ONLY | Role.ATARI_ONLY] = None
    """The game's variation, as the console's Select switch chooses it; `null` for the first."""
    difficulty: Annotated[Count | None, Role.PROTOCOL | Role.RUN_ONLY | Role.ATARI_ONLY] = None
    """The position of the console's difficulty switches; `null` for the first."""
    rom: Annotated[str | None, Role.PROTOCOL | Role.RUN_ONLY | Role.ATARI_ONLY] = None
    """The path of your own version of the game's ROM; `null` for the one that is shipped."""
    view: Annotated[ViewKind, Role.PROTOCOL]
    """How a Gymnasium task's observations are preprocessed. Such a task's default is `auto`, which
    goes by their shape. On Atari, `ram` shows the console's memory in place of its screen."""
    num_envs: Annotated[EnvCount, Role.RUN_ONLY]
    """The number of training environments. They step together, with one batch of actions."""
    workers: Annotated[WorkerCount, Role.OPERATIONAL]
    """The number of processes that step the environments while the agent learns; 0 for none.
    `auto` takes the cores that the threads leave free."""
    frame_skip: Annotated[Count, Role.PROTOCOL | Role.RUN_ONLY | Role.IN_REPLAY] = Field(
        ge=1, le=1000
    )
    """The number of frames in a step, for all of which the action is repeated."""
    frame_stack: Annotated[Count, Role.PROTOCOL] = Field(ge=1, le=32)
    """The number of consecutive steps' frames that make one observation."""
    screen_size: Annotated[ScreenSize, Role.PROTOCOL | Role.IN_REPLAY]
    """The size, in pixels, to which a screen is resized: one side, or `[height,width]`. A Gymnasium
    task's default is rounded to what the model's strides cover."""
    max_pool: Annotated[bool, Role.PROTOCOL | Role.RUN_ONLY | Role.ATARI_ONLY | Role.IN_REPLAY]
    """Show each pixel's maximum over a step's last two screens, which removes flicker."""
    clip_rewards: Annotated[bool, Role.LEARNING_ONLY | Role.IN_REPLAY]
    """Learn from each step's reward clipped to [-1, 1]. Scores are never clipped."""
    sticky_prob: Annotated[Number, Role.PROTOCOL | Role.RUN_ONLY] = Field(ge=0, lt=1)
    """The chance that a frame repeats the previous frame's action (sticky actions)."""
    noop_max: Annotated[Count, Role.PROTOCOL | Role.RUN_ONLY | Role.ATARI_ONLY] = Field(le=10_000)
    """An episode begins with 1 to this many frames of no-ops; 0 for none."""
    life_loss_terminal: Annotated[
        bool, Role.LEARNING_ONLY | Role.RUN_ONLY | Role.ATARI_ONLY | Role.IN_REPLAY
    ]
    """Treat a lost life as a terminal state when learning. The episode itself goes on."""
    full_action_space: Annotated[bool, Role.PROTOCOL | Role.RUN_ONLY | Role.ATARI_ONLY]
    """Offer all 18 joystick actions, and not only those that the game uses."""
    max_episode_frames: Annotated[Frames, Role.PROTOCOL | Role.RUN_ONLY]
    """The cap at which an episode is cut short; 0 for none. Its last state is still bootstrapped
    from. A task with a time limit of its own gets no cap unless you set one."""
    render: Annotated[bool, Role.RESUMABLE | Role.RUN_ONLY]
    """Show the first training environment in a window."""

    @property
    def name(self) -> str:
        return self.id or self.game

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

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        for key in ("id", "kwargs", "options", "number_argument", "action_mask"):
            if self.game != GYM and getattr(self, key):
                raise UsageError(
                    f"env.{key} is for env=gym, and {self.game} is Atari. It has env.mode, "
                    "env.difficulty, env.view=ram and env.wrappers."
                )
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
    """Pad each convolution's input with zeros, so that only its stride shrinks the picture."""
    residual_blocks: Count = Field(le=16)
    """Above 0, each entry of `model.convs` is an IMPALA stage: a padded convolution, a 3x3
    max-pool with the stride, and this many residual blocks."""
    spectral_norm: bool
    """Divide the weights of each residual block's convolutions by their largest singular value."""
    pool_size: Count = Field(le=512)
    """The side to which the last convolution's output is max-pooled; 0 for no pooling."""
    hidden: tuple[Size, ...] = Field(max_length=64)
    """The sizes of the dense hidden layers."""
    activation: Annotated[
        Literal["relu", "leaky_relu", "elu", "gelu", "silu", "tanh"], Role.IN_WEIGHTS
    ]
    """The activation function after each hidden layer."""
    norm: Literal["none", "layer", "batch"]
    """The normalisation of hidden layers. `layer` acts on the dense ones, and `batch` on the
    convolutions too."""
    split_streams: bool
    """With `agent.dueling`, give the value and the advantages hidden layers of their own."""
    standardize_input: Annotated[bool, Role.IN_WEIGHTS]
    """Subtract each input's mean, and divide by its standard deviation plus `model.input_scale`.
    Both are measured on the replay buffer when learning starts."""
    input_scale: Annotated[Positive, Role.IN_WEIGHTS]
    """The number by which inputs are divided, or with `model.standardize_input`, that is added to
    their standard deviation."""
    subtract_background: Annotated[bool, Role.IN_WEIGHTS]
    """Subtract each pixel's median, which is measured on the replay buffer when learning starts."""
    level_rows: Annotated[bool, Role.IN_WEIGHTS] = False
    """Subtract most of each row's mean from a screen, so that a sky or a ground that changes its
    colour still counts as background."""
    squash_input: Annotated[bool, Role.IN_WEIGHTS] = False
    """Bend each scaled input to within 8 of 0, and with `env.scale_free` leave outliers out of its
    measures. `auto` is the same as `env.scale_free`."""
    initializer: Literal["torch", "xavier", "fan_in"] = "torch"
    """How the first weights are drawn: as in PyTorch, or with biases of 0 as in Dopamine's DQN
    (`xavier`) or Rainbow (`fan_in`)."""
    output_gain: Positive
    """The factor on the last layer's initial weights."""
    native_screen: Size
    """The screen size that the model is made for, and so the default of `env.screen_size`."""
    path: ImportPath | None
    """Your own network, as `module:Name`. It takes the place of the convolutions."""
    kwargs: Arguments
    """The arguments of your own network, as in `model.kwargs.width=64`."""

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
    """How transitions are drawn from the replay buffer. `buffer=` sets it."""
    capacity: Count
    """The replay buffer's size in transitions. It is shared equally among the environments, and
    rounded up."""
    alpha: Probability
    """The exponent of the priorities in prioritized replay."""
    beta: Curve[Probability]
    """The exponent of the importance weights in prioritized replay. `auto` is 0.4 for clipped
    rewards, and 1 for raw ones, where less would overrate rare, large rewards."""
    priority_floor: Positive
    """The amount that is added to every priority. A priority is the size of the TD error, or for
    `c51`, `qr` and `iqn` the loss."""
    store: Annotated[
        Literal["auto", "plain", "compressed", "device"], Role.RESUMABLE | Role.INCIDENTAL
    ]
    """Where the replay buffer keeps its frames; `device` is the GPU, if they fit. `auto` compresses
    screens of 64x64 or more. All give the same batches."""
    path: ImportPath | None = None
    """Your own sampler, as `module:Name`. It takes the place of `buffer.sampler`."""
    kwargs: Arguments = Field(default={})
    """The arguments of your own sampler, as in `buffer.kwargs.half_life=5000`."""


class EpsilonSettings(Section):
    start: Probability
    """Epsilon, the chance of a random action, during the warm-up."""
    end: Probability
    """The value to which epsilon falls, in a straight line."""
    frames: Frames
    """How long epsilon takes to fall, counted from the end of the warm-up."""
    points: Curve[Probability] | None
    """Epsilon as a curve, which you can also set as `schedule.epsilon=`. It replaces `start`, `end`
    and `frames`, and setting one of those turns a recipe's curve off."""


class ScheduleSettings(Section):
    frames: Annotated[Frames, Role.RESUMABLE] = Field(ge=1)
    """The budget: how many frames the run plays in all."""
    warmup: Frames
    """The frames that are played before the first update. Each environment plays at least
    `agent.n_step` + 1 steps."""
    update_every: Frames
    """The frames between updates; 0 only plays."""
    updates: Size
    """The number of updates that are made each time `schedule.update_every` has passed."""
    target_every: Frames
    """The frames between moves of the target network. Each follows the updates that reach it."""
    epsilon: EpsilonSettings
    max_seconds: Annotated[NonNegative, Role.RESUMABLE | Role.RUN_ONLY]
    """Finish after this many seconds of wall time; 0 for no limit."""
    max_episodes: Annotated[Count, Role.RESUMABLE | Role.RUN_ONLY]
    """Finish after this many training episodes; 0 for no limit."""
    stop_score: Annotated[Number | None, Role.RESUMABLE | Role.RUN_ONLY]
    """Finish when an evaluation's mean score reaches this; `null` for never."""


class AgentSettings(Section):
    double: bool
    """Use Double DQN's target: the online network chooses the next action, and the target network
    values it."""
    dueling: bool
    """Predict Q-values as a state value plus advantages whose mean is 0."""
    shared_bias: bool
    """Give the last layer one bias that all actions share."""
    noisy: bool
    """Use noisy dense layers, with learned, factorised noise. Epsilon still applies, unless you set
    `schedule.epsilon=0`."""
    noisy_sigma: Positive
    """The initial size of noisy layers' noise, before it is divided by the root of a layer's number
    of inputs."""
    head: Annotated[Literal["q", "histogram", "c51", "qr", "iqn"], Role.IN_WEIGHTS]
    """What the network predicts for an action: a value (`q`), a value spread over bins
    (`histogram`), or a distribution of returns. `auto` is `histogram`, or `q` if you set
    `agent.loss` or `agent.shared_bias`."""
    histogram_limit: Annotated[Number, Field(gt=0, le=1e9)] | None
    """The largest value, of either sign, that the histogram head's bins hold at first. It doubles
    whenever a target passes it. With `null`, fixed bins reach a billion times the usual reward.
    `auto` is 50 for clipped rewards, and `null` for raw ones."""
    atoms: Count = Field(ge=2, le=1024)
    """The number of returns in C51's support."""
    v_min: Number
    """The lowest return of C51's support, which must cover the task's discounted returns."""
    v_max: Number
    """The highest return of C51's support, which must cover the task's discounted returns."""
    quantiles: Count = Field(ge=1, le=1024)
    """The number of QR-DQN's quantiles, or of the fractions that IQN draws for a forward pass."""
    munchausen: bool
    """Use the Munchausen target. It needs `agent.double=false`, and setting it turns a recipe's
    advantage learning off."""
    munchausen_alpha: Probability
    """The weight of the log-policy bonus in the Munchausen target."""
    munchausen_temperature: Positive
    """The temperature of the softmax policy in the Munchausen target."""
    advantage_learning: Number = Field(ge=0, lt=1)
    """Lower an action's target by this share of its gap to the best action, with the gap counted up
    to 1. The best action keeps its value, and the others read lower than their returns."""
    gamma: Curve[Probability]
    """The discount for each step."""
    n_step: Curve[Annotated[Count, Field(ge=1, le=1000)]]
    """The number of steps whose rewards a target sums before it bootstraps."""
    batch_size: Size
    """The number of transitions in an update."""
    loss: Literal["huber", "mse"]
    """The loss of `agent.head=q`; the other heads have their own. `auto` is `huber` for clipped
    rewards, and `mse` for raw ones, where the Huber loss would learn the median return."""
    weigh_before_clip: bool = False
    """With the Huber loss, clip the TD error after its importance weight is applied, and not
    before."""
    target_tau: Number = Field(gt=0, le=1)
    """How far the target network moves to the online one each time: 1 is a copy, and less is Polyak
    averaging."""
    average_updates: Count = Field(0, ge=0, le=1_000_000)
    """Evaluate and save a moving average of the weights over about this many updates, or with 0 the
    newest weights. Training neither acts nor computes targets with the average."""
    random_hold: Count = Field(ge=1, le=10_000)
    """The most steps for which training repeats a random action."""
    hold_exponent: Number = Field(2.0, ge=0, le=10)
    """A random action is held for n steps with odds of 1/n to this power."""
    cut_returns: bool = False
    """End an n-step return before a random action, so that exploring does not lower the values of
    earlier actions."""

    @field_validator("loss", mode="before")
    @classmethod
    def _is_no_path(cls, name: object) -> object:
        if ":" in str(name):
            raise UsageError(f"agent.loss is huber or mse. A loss of your own is loss.path={name}.")
        return name

    @property
    def horizon(self) -> int:
        """The longest return, in steps."""
        return max(steps for _, steps in self.n_step)


class LossSettings(Section):
    path: ImportPath | None
    """Your own loss, as `module:Name`. It replaces the target too, and implies `agent.head=q`."""
    kwargs: Arguments
    """The arguments of your own loss, as in `loss.kwargs.alpha=0.5`."""


class TransformSettings(Section):
    path: ImportPath | None = None
    """Your own transform of each batch, such as an augmentation, as `module:Name`."""
    kwargs: Arguments = Field(default={})
    """The arguments of your own transform, as in `transform.kwargs.pad=4`."""


class AuxSettings(Section):
    path: ImportPath | None = None
    """Your own auxiliary loss, as `module:Name`. It is added to the recipe's loss."""
    kwargs: Arguments = Field(default={})
    """The arguments of your own auxiliary loss, as in `aux.kwargs.weight=0.1`."""


class ExploreSettings(Section):
    path: ImportPath | None = None
    """Your own exploration rule, as `module:Name`. It takes the place of epsilon-greedy play in
    training."""
    kwargs: Arguments = Field(default={})
    """The arguments of your own exploration rule, as in `explore.kwargs.temperature=0.1`."""


class CallbackSettings(Section):
    path: ImportPaths
    """Your own callback, as `module:Name`, or a list of them."""
    kwargs: Arguments
    """The arguments of your own callback, as in `callback.kwargs.evaluations=2`. With a list, each
    callback's are under its name, as in `callback.kwargs.Patience.evaluations=2`."""

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path,) if isinstance(self.path, str) else self.path or ()


class OptimSettings(Section):
    name: str
    """The optimiser: `DeepMindRMSprop`, a class of `torch.optim`, or your own as `module:Class`.
    `LBFGS`, `SparseAdam` and `Muon` cannot train these networks, and are refused."""
    lr: Curve[NonNegative]
    """The learning rate. Setting it to a curve turns a recipe's `optim.lr_factor` off."""
    lr_factor: Curve[NonNegative]
    """The factor on the learning rate, by which a recipe makes it decay."""
    eps: Positive | None
    """The optimiser's epsilon, if it takes one; `null` for its own default."""
    weight_decay: NonNegative | None
    """The optimiser's weight decay, which spares the noise of noisy layers; `null` for its own
    default. Choosing an optimiser other than `AdamW` turns a recipe's decay off, since the others
    take the same number as a far stronger penalty."""
    kwargs: Arguments
    """Further arguments of the optimiser, as in `optim.kwargs.momentum=0.9`."""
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
    """The time between evaluations. Unless it is 0, there is also one at the end."""
    episodes: Annotated[Count, Role.OPERATIONAL]
    """The number of episodes in an evaluation. Setting it turns `eval.frames` off."""
    frames: Annotated[Frames, Role.OPERATIONAL]
    """An evaluation begins episodes until the finished ones hold this many frames. Setting it turns
    `eval.episodes` off."""
    num_envs: Annotated[EnvCount, Role.OPERATIONAL]
    """The number of environments that an evaluation steps together."""
    epsilon: Probability
    """The chance of a random action in an evaluation."""
    env: dict[str, Any]
    """The `env` keys in which evaluations differ from training, as in
    `eval.env.sticky_prob=0.25`."""


class CheckpointSettings(Section):
    every: Every
    """The time between checkpoints. There is always one at the end."""
    keep: Count = Field(ge=1)
    """The number of checkpoints that are kept."""
    replay: bool
    """Save the replay buffer with each checkpoint, which an exact resume needs."""
    refill: Frames
    """The frames that refill the replay buffer after a resume without it."""


class LogSettings(Section):
    every: Frames
    """The frames between rows of `metrics.csv`."""
    info: tuple[Annotated[str, Field(pattern=r"^[\w ./-]+$")], ...] = ()
    """A list of the entries of the task's `info` that are logged at each episode's end, as the
    columns `info.NAME`."""
    trackers: tuple[Literal["wandb", "mlflow"], ...] = ()
    """A list of the experiment trackers that are sent the settings and the metrics."""


class InitSettings(Section):
    weights: str | None
    """The path of a run, a checkpoint or a weights file whose network to start from."""
    replay: Annotated[str | None, Role.RUN_ONLY]
    """The path of a run or a checkpoint whose replay buffer to start with."""
    fresh_noise: bool
    """Give the noisy layers of `init.weights` their initial noise again, so that they explore."""


class Settings(Section):
    """One experiment: all that `config.yaml` holds."""

    seed: Seed
    """The seed from which every random generator derives."""
    device: Annotated[Device, Role.RESUMABLE | Role.INCIDENTAL]
    """Where the network runs: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`. `auto` is CUDA if there is
    one, except for a small network without convolutions, which is faster on the CPU."""
    precision: Annotated[Literal["auto", "fp32", "bf16"], Role.RESUMABLE]
    """The precision of an update. `auto` is `bf16` for convolutional networks on screens, on a CPU
    that multiplies it natively, and otherwise `fp32`. Code of your own does not change it."""
    threads: Annotated[Threads, Role.OPERATIONAL]
    """The number of PyTorch's threads. `auto` is the physical cores that the process may use, up to
    4."""
    overlap: Annotated[bool, Role.OPERATIONAL] = False
    """On a CPU, let two halves of the threads do different parts of a step at once, which suits
    small networks. Noise, batch or spectral norm and code of your own in the agent turn it off.
    `classic` and the papers' recipes leave it off."""
    deterministic: Annotated[bool, Role.OPERATIONAL]
    """On a GPU, use only algorithms that repeat exactly."""
    cuda_graphs: Annotated[bool, Role.OPERATIONAL]
    """Record the update and the choice of actions as CUDA graphs; this has not run on a GPU. It
    cannot be used with code of your own in the update."""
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
        return self._code_of(SEAMS)

    def _code_of(self, seams: Iterable[Seam]) -> dict[str, str]:
        named = {f"{x.section}.{x.key}": getattr(self, x.section).path for x in seams}
        listed = {key: [x] if isinstance(x, str) else x or () for key, x in named.items()}
        return {path: key for key, paths in listed.items() for path in paths}

    @property
    def imports(self) -> list[str]:
        """Every path that makes a run import code of the user's own."""
        return list(dict.fromkeys([*self.env.imports, *self.eval_env.imports, *self.own_code]))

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

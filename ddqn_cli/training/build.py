"""Settings in, parts out. Whatever can be refused is refused here, before anything is written."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager

import numpy as np
import torch

from ddqn_cli.agent.actor import Actor
from ddqn_cli.agent.engines import Engine, GraphedEngine, OverlappedEngine
from ddqn_cli.agent.exploration import EpsilonGreedy, OwnRule, Rule
from ddqn_cli.agent.learner import Learner
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.agent.optimizers import make_optimizer
from ddqn_cli.columns import EXPLORED, MEMORY, TURN, Column, MaskColumn, Use
from ddqn_cli.config.fields import interpolate
from ddqn_cli.config.settings import EnvSettings, Settings
from ddqn_cli.config.units import format_bytes, format_count
from ddqn_cli.envs.batch import EnvBatch, Lane
from ddqn_cli.envs.factory import make_env, task_spec
from ddqn_cli.envs.window import Window, check_display
from ddqn_cli.envs.workers import Workers
from ddqn_cli.errors import UsageError, require_extra
from ddqn_cli.hardware import free_memory
from ddqn_cli.logs.log import Log
from ddqn_cli.replay.buffer import Layout, ReplayBuffer
from ddqn_cli.replay.samplers import OwnSampler, PrioritizedSampler, Sampler, UniformSampler
from ddqn_cli.replay.storage import make_store, plan_store
from ddqn_cli.replay.stretches import StretchReplay
from ddqn_cli.runs.archive import check_savable
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.seeding import RngStream, generator, seeded_globals
from ddqn_cli.training.callbacks import Callback, Callbacks, make_callbacks
from ddqn_cli.training.dqn import Dqn
from ddqn_cli.training.evaluation import Evaluation, Evaluator, play
from ddqn_cli.training.experiment import Experiment
from ddqn_cli.training.from_log import open_log
from ddqn_cli.training.networks import make_network, meta_network
from ddqn_cli.training.opponents import RunOpponents
from ddqn_cli.training.runtime import Runtime, configured, cudnn_mode, overlaps
from ddqn_cli.training.source import Logged, Play, Source
from ddqn_cli.training.state import TrainState
from ddqn_cli.types import TaskSpec

_BYTES_PER_WEIGHT = 4 * 10  # three networks, a gradient, two moments, `best`, and a save's copies


@contextmanager
def open_lanes(env: EnvSettings, count: int, watched: bool = False) -> Iterator[list[Lane]]:
    """Up to `count`, as far as the task allows. If `watched`, the first can show pictures."""
    with ExitStack() as stack:
        yield [
            stack.enter_context(closing(Lane(make_env(env, watched and not index), env)))
            for index in range(1 if env.single_instance else count)
        ]


@contextmanager
def _remote_lanes(
    env: EnvSettings, task: TaskSpec, count: int, processes: int
) -> Iterator[tuple[list[Lane], Workers]]:
    with closing(Workers(env, task, count, min(processes, count))) as workers:
        yield [Lane(remote, env) for remote in workers.envs], workers


@contextmanager
def evaluation_lanes(
    env: EnvSettings, task: TaskSpec, count: int, processes: int, watched: bool = False
) -> Iterator[tuple[list[Lane], Workers | None]]:
    """A single lane would gain nothing from a worker."""
    if processes and count > 1 and not env.single_instance:
        with _remote_lanes(env, task, count, processes) as remote:
            yield remote
    else:
        with open_lanes(env, count, watched) as lanes:
            yield lanes, None


@contextmanager
def open_experiment(
    settings: Settings, runtime: Runtime, callbacks: Sequence[Callback], terminal: Terminal
) -> Iterator[Experiment]:
    """Within, the process is configured for it, and its workers are alive."""
    with ExitStack() as stack:
        overlap = overlaps(settings, runtime)
        stack.enter_context(configured(runtime, settings.deterministic, overlap))
        stack.enter_context(seeded_globals(generator(settings.seed, RngStream.GLOBALS)))
        log = _open_log(settings, runtime.device)
        envs = log if log and settings.data.only else _open_envs(settings, runtime, stack)
        is_shared = bool(callbacks or settings.callback.path)
        engine = make_engine(settings, envs.task, runtime, overlap, is_shared)
        stack.callback(engine.close)
        state = TrainState(learning_starts=settings.learning_starts)
        actor, replay = make_actor(settings, engine), make_replay(settings, engine, runtime)
        source: Source = (
            Logged(envs, settings) if isinstance(envs, Log) else Play(envs, settings, engine.beside)
        )
        if log:
            log.fill(replay)
        experiment = Experiment(
            state=state,
            source=source,
            agent=Dqn(settings, state, actor, engine, replay, terminal.warn),
            callbacks=_make_callbacks(settings, callbacks),
            log=log,
        )
        if settings.imports or callbacks:  # now, and not at the first checkpoint, hours from now
            check_savable({"state": experiment.state_dict()}, engine.online.state_dict())
        yield experiment


def _open_log(settings: Settings, device: str) -> Log | None:
    if not settings.data.is_given:
        return None
    _check_trackers(settings)
    log = open_log(settings, generator(settings.seed, RngStream.TEACHER))
    check_task(settings, log.task, device)
    return log


def _open_envs(settings: Settings, runtime: Runtime, stack: ExitStack) -> EnvBatch:
    """The first environment shows whether the run can work, before the others are opened."""
    env, workers = settings.env, None
    if env.render:
        check_display("env.render")
    _check_trackers(settings)
    _check_evaluation_task(settings)
    lanes = stack.enter_context(open_lanes(env, 1, watched=env.render))
    task = lanes[0].task
    check_task(settings, task, runtime.device)
    if runtime.workers:
        lanes[0].close()
        remote = _remote_lanes(env, task, env.num_envs, runtime.workers)
        lanes, workers = stack.enter_context(remote)
    elif env.num_envs > 1:
        lanes += stack.enter_context(open_lanes(env, env.num_envs - 1))
    if env.render:
        lanes[0].watch(stack.enter_context(closing(Window(env.name, paced=False))).on_frame)
    return EnvBatch(lanes, generator(settings.seed, RngStream.LANES), workers)


def _make_callbacks(settings: Settings, given: Sequence[Callback]) -> Callbacks:
    def seeded(*moment: int) -> AbstractContextManager[None]:
        return seeded_globals(generator(settings.seed, RngStream.CALLBACKS, *moment))

    return make_callbacks(settings.callback, given, seeded)


def make_engine(
    settings: Settings,
    task: TaskSpec,
    runtime: Runtime,
    overlap: bool = False,
    is_shared: bool = False,
) -> Engine:
    """A network that `is_shared` may be changed by callbacks."""
    network = make_network(task, settings.model, settings.agent, settings.seed, runtime.device)
    rng = generator(settings.seed, RngStream.LEARNER)
    learner = Learner(network, settings, rng)
    kind: type[Engine] = OverlappedEngine if overlap else Engine
    if settings.cuda_graphs or (not is_shared and _suits_cpu_graph(settings, learner, runtime)):
        kind = GraphedEngine
    engine = kind(learner, settings, rng, runtime.precision == "bf16")
    if is_shared:
        engine.share_network()
    return engine


def _suits_cpu_graph(settings: Settings, learner: Learner, runtime: Runtime) -> bool:
    """Convolutions over pictures spend their time in kernels, and gain nothing."""
    is_plain = learner.online.is_pure and not settings.update_code
    is_plain = is_plain and all(part.is_pure for part in learner.parts.values())
    on_cpu = (runtime.device, runtime.precision) == ("cpu", "fp32")
    return is_plain and on_cpu and (settings.env.view == "grid" or not settings.model.convs)


def make_actor(settings: Settings, engine: Engine) -> Actor:
    network, rng = engine.online, generator(settings.seed, RngStream.ACTOR)
    rule, parts = _make_rule(settings, network.task, rng), list(engine.learner.parts.values())
    return Actor(network, rule, rng, isinstance(engine, GraphedEngine), parts)


def _make_rule(settings: Settings, task: TaskSpec, rng: np.random.Generator) -> Rule:
    agent, own = settings.agent, settings.explore
    if not own.path:
        return EpsilonGreedy(task, agent.random_hold, agent.hold_exponent)
    return OwnRule(own.path, own.kwargs, len(task.actions), rng)


def make_replay(settings: Settings, engine: Engine, runtime: Runtime) -> ReplayBuffer:
    task, memory, parts = engine.online.task, engine.online.memory, engine.learner.parts.values()
    columns = [column for part in parts for column in part.columns]
    if memory:
        columns.append(Column(MEMORY, Use.STRETCH, shape=(memory.size,)))
    layout = _layout(settings, task, columns, any(part.looks_one_step_on for part in parts))
    frames = make_store(plan_store(settings, task, runtime.device), layout, runtime.device)
    return (StretchReplay if memory else ReplayBuffer)(
        layout, _make_sampler(settings, layout), frames
    )


def _layout(
    settings: Settings, task: TaskSpec, more: Sequence[Column] = (), looks_one_step_on: bool = False
) -> Layout:
    agent, lanes, capacity = settings.agent, settings.env.num_envs, settings.buffer.capacity
    own = [MaskColumn(len(task.actions))] * task.is_masked + [EXPLORED] * agent.cut_returns
    columns = (*own, *[TURN] * settings.env.self_play, *more)
    return Layout(task, lanes, capacity, agent.horizon, columns, looks_one_step_on, agent.stretch)


def make_evaluator(settings: Settings, processes: int = 0) -> Evaluator:
    if settings.env.self_play:
        return _match_evaluator(settings)
    plan = settings.eval

    def evaluate(network: QNetwork, frames: int, on_step: Callable[[int], None]) -> Evaluation:
        # New emulators each time: a reset depends on earlier play, which a resume does not have.
        env = settings.eval_env.rewarded_like(settings.env)
        rng = generator(settings.seed, RngStream.PERIODIC_EVALUATION, frames)
        count = min(plan.num_envs, plan.episodes or plan.num_envs)
        with (
            seeded_globals(rng),
            cudnn_mode(network.device.type, exact=True),
            evaluation_lanes(env, network.task, count, processes) as (lanes, workers),
        ):
            return play(
                network,
                lanes,
                rng,
                epsilon=plan.epsilon,
                gamma=interpolate(settings.agent.gamma, frames),
                episodes=plan.episodes,
                frames=plan.frames,
                on_step=on_step,
                workers=workers,
            )

    return evaluate


def _match_evaluator(settings: Settings) -> Evaluator:
    opponents = RunOpponents(settings)

    def evaluate(network: QNetwork, frames: int, on_step: Callable[[int], None]) -> Evaluation:
        rng = generator(settings.seed, RngStream.PERIODIC_EVALUATION, frames)
        with seeded_globals(rng), cudnn_mode(network.device.type, exact=True):
            return opponents.evaluate(network, frames, rng, on_step)

    return evaluate


def _make_sampler(settings: Settings, layout: Layout) -> Sampler:
    buffer, rng = settings.buffer, generator(settings.seed, RngStream.REPLAY)
    if buffer.path:
        return OwnSampler(buffer.path, buffer.kwargs, layout.slots, rng)
    if buffer.sampler == "prioritized":
        return PrioritizedSampler(layout.slots, buffer.alpha, buffer.priority_floor, rng)
    return UniformSampler(layout.slots, rng)


def _check_trackers(settings: Settings) -> None:
    for name in settings.log.trackers:
        require_extra(name, f"log.trackers=[{name}]")


def _check_evaluation_task(settings: Settings) -> None:
    if settings.eval.env:
        task, other = task_spec(settings.env), task_spec(settings.eval_env)
        if mismatch := task.mismatch(other.signature):
            raise UsageError(
                f"eval.env gives {mismatch}. Keep the game and env.full_action_space of training."
            )
    make_evaluator(settings)  # which finds a game's opponents


def dry_run(settings: Settings) -> int:
    """Refuse what `open_experiment` would on any machine. Returns the bytes that the run needs."""
    task = task_spec(settings.env)
    _check_trackers(settings)
    _check_evaluation_task(settings)
    _check_choices(settings, task)
    needs = _memory_needs(settings, task, settings.device.replace("auto", "cuda"))
    make_optimizer([torch.zeros(1, requires_grad=True)], settings.optim)
    if settings.update_code:
        make_engine(settings, task, Runtime("cpu", "fp32", 1))
    _make_rule(settings, task, generator(settings.seed, RngStream.ACTOR))
    if settings.buffer.path:
        _make_sampler(settings, _layout(settings, task))
    _make_callbacks(settings, ())
    if settings.data.path:
        _open_log(settings, "cpu")
    return sum(needs.values())


def _memory_needs(settings: Settings, task: TaskSpec, device: str) -> dict[str, int]:
    network = meta_network(task, settings.model, settings.agent)
    weights, states = network.parameters(), 4 * network.memory.size if network.memory else 0
    capacity, batch_size = format_count(settings.buffer.capacity), settings.agent.batch_size
    return {
        f"The replay (buffer.capacity={capacity})": plan_store(settings, task, device).memory
        + states * settings.buffer.capacity,
        "The network (model.hidden, model.convs)": _BYTES_PER_WEIGHT
        * sum(weight.numel() for weight in weights),
        f"A batch (agent.batch_size={batch_size})": 16 * batch_size * math.prod(task.obs_shape),
    }


def _check_choices(settings: Settings, task: TaskSpec) -> None:
    if task.choices and (settings.data.is_given or settings.agent.caution):
        raise UsageError(
            "Learning from a log judges each action as a whole, and this task has more "
            "combinations than env.most_combinations lists. Offer fewer."
        )
    listing = {
        "agent.munchausen": settings.agent.munchausen,
        "loss.path": settings.loss.path,
        "explore.path": settings.explore.path,
    }
    for key in filter(listing.get, listing) if task.choices else ():
        raise UsageError(
            f"{key} needs a value for each action, and the task's {len(task.choices)} choices have "
            f"more than env.most_combinations={settings.env.most_combinations} combinations. "
            "Raise that, up to 4096, or leave the key out."
        )


def check_task(settings: Settings, task: TaskSpec, device: str) -> None:
    _check_choices(settings, task)
    needs = _memory_needs(settings, task, device)
    if sum(needs.values()) > (free := free_memory()):
        largest = max(needs, key=needs.__getitem__)
        raise UsageError(
            f"{largest} needs {format_bytes(needs[largest])} of memory, and the whole run "
            f"{format_bytes(sum(needs.values()))}, but {format_bytes(free)} is free. Lower it."
        )

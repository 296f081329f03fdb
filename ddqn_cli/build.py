"""Settings in, parts out. Whatever can be refused is refused here, before anything is written."""

import math
from collections.abc import Callable
from enum import IntEnum

import numpy as np
import torch

from ddqn_cli.agent.actor import Actor
from ddqn_cli.agent.learner import Learner
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.config import AgentSettings, EnvSettings, ModelSettings, Settings
from ddqn_cli.envs.atari import AtariGame
from ddqn_cli.envs.lanes import Lane, Lanes
from ddqn_cli.errors import UsageError
from ddqn_cli.evaluation import play
from ddqn_cli.hardware import Runtime, free_memory
from ddqn_cli.records import Evaluation, Task
from ddqn_cli.replay.buffer import Layout, ReplayBuffer
from ddqn_cli.replay.samplers import PrioritizedSampler, Sampler, UniformSampler
from ddqn_cli.runs.weights import Weights
from ddqn_cli.training import Evaluator, Ledger, Parts
from ddqn_cli.units import format_bytes, format_count

_BYTES_PER_WEIGHT = 4 * 8  # two networks, a gradient, two moments, `best`, and copies in a save


class Stream(IntEnum):
    """The independent random streams of a seed. Their numbers are part of every result."""

    NETWORK = 0
    LANES = 1
    ACTOR = 2
    REPLAY = 3
    PERIODIC_EVALUATION = 4
    EVALUATE_COMMAND = 5


def generator(seed: int, stream: Stream, *more: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *more)))


def make_lanes(env: EnvSettings, count: int) -> list[Lane]:
    return [Lane(AtariGame(env), env) for _ in range(count)]


def make_parts(settings: Settings, runtime: Runtime) -> Parts:
    seed, env = settings.seed, settings.env
    lanes = make_lanes(env, 1)
    task = lanes[0].task
    layout = Layout(task, env.num_envs, settings.buffer.capacity, settings.agent.n_step)
    _check_memory(settings, layout)
    _check_evaluation_actions(settings, task)
    network = make_network(task, settings.model, settings.agent, seed, runtime.device)
    learner = Learner(network, settings.agent, settings.optim, bf16=runtime.precision == "bf16")
    lanes += make_lanes(env, env.num_envs - 1)
    return Parts(
        ledger=Ledger(learning_starts=settings.learning_starts),
        lanes=Lanes(lanes, generator(seed, Stream.LANES)),
        actor=Actor(network, len(task.actions), generator(seed, Stream.ACTOR)),
        learner=learner,
        replay=ReplayBuffer(layout, _make_sampler(settings, layout)),
    )


def make_network(
    task: Task, model: ModelSettings, agent: AgentSettings, seed: int, device: str
) -> QNetwork:
    """It is drawn on the CPU, so that a seed starts from the same weights on every device."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(generator(seed, Stream.NETWORK).integers(2**63)))
        network = QNetwork(task, model, agent)
    return network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


def check_fits(weights: Weights, task: Task, model: ModelSettings, agent: AgentSettings) -> None:
    """Refuse weights that have another shape than this network, which takes no memory to tell."""
    wanted = {name: x.shape for name, x in _outline(task, model, agent).state_dict().items()}
    found = {name: x.shape for name, x in weights.network.items()}
    for name in wanted | found:
        if wanted.get(name) != found.get(name):
            there, here = (list(x[name]) if name in x else "absent" for x in (found, wanted))
            raise UsageError(
                f"{weights.path} does not fit this network: {name} is {there} there and {here} "
                f"here. The model, the screen and the number of actions ({len(task.actions)}) must "
                "be those it was trained with."
            )


def _outline(task: Task, model: ModelSettings, agent: AgentSettings) -> QNetwork:
    with torch.device("meta"):
        return QNetwork(task, model, agent)


def make_evaluator(settings: Settings, network: QNetwork) -> Evaluator:
    plan = settings.eval

    def evaluate(frames: int, on_step: Callable[[int], None]) -> Evaluation:
        # New emulators each time: a reset depends on earlier play, which a resume does not have.
        lanes = make_lanes(settings.eval_env, min(plan.num_envs, plan.episodes or plan.num_envs))
        rng = generator(settings.seed, Stream.PERIODIC_EVALUATION, frames)
        return play(
            network,
            lanes,
            rng,
            epsilon=plan.epsilon,
            episodes=plan.episodes,
            frames=plan.frames,
            on_step=on_step,
        )

    return evaluate


def _make_sampler(settings: Settings, layout: Layout) -> Sampler:
    buffer, rng = settings.buffer, generator(settings.seed, Stream.REPLAY)
    if buffer.sampler == "prioritized":
        return PrioritizedSampler(layout.slots, buffer.alpha, buffer.priority_floor, rng)
    return UniformSampler(layout.slots, rng)


def _check_evaluation_actions(settings: Settings, task: Task) -> None:
    if settings.eval.env:
        actions = make_lanes(settings.eval_env, 1)[0].task.actions
        if actions != task.actions:
            raise UsageError(
                f"eval.env gives other actions ({len(actions)}) than training "
                f"({len(task.actions)}). Keep the same game and env.full_action_space for both."
            )


def _check_memory(settings: Settings, layout: Layout) -> None:
    weights = _outline(layout.task, settings.model, settings.agent).parameters()
    capacity, batch_size = format_count(layout.capacity), settings.agent.batch_size
    needs = {
        f"The replay (buffer.capacity={capacity})": layout.slots * layout.row_bytes,
        "The network (model.hidden, model.convs)": _BYTES_PER_WEIGHT
        * sum(weight.numel() for weight in weights),
        f"A batch (agent.batch_size={batch_size})": 16
        * batch_size
        * math.prod(layout.task.obs_shape),
    }
    if sum(needs.values()) > (free := free_memory()):
        largest = max(needs, key=needs.__getitem__)
        raise UsageError(
            f"{largest} needs {format_bytes(needs[largest])} of memory, and the whole run "
            f"{format_bytes(sum(needs.values()))}, but {format_bytes(free)} is free. Lower it."
        )

"""What a run would take, from a few seconds of its own work. Nothing is written."""

import math
import statistics
from contextlib import closing, suppress
from time import perf_counter
from typing import NamedTuple

import numpy as np
import psutil

from ddqn_cli.config.checks import parse_settings
from ddqn_cli.config.fields import Period, applied, leaves
from ddqn_cli.config.settings import EnvSettings, Settings
from ddqn_cli.config.units import format_duration
from ddqn_cli.envs.batch import Lane
from ddqn_cli.envs.factory import make_env
from ddqn_cli.envs.gym import GymEnv
from ddqn_cli.replay.storage import plan_store
from ddqn_cli.runs.chunks import compress
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.training import loop
from ddqn_cli.training.build import make_evaluator, open_experiment
from ddqn_cli.training.dqn import Dqn
from ddqn_cli.training.experiment import Experiment
from ddqn_cli.training.runtime import Runtime
from ddqn_cli.training.schedules import epsilon_curve
from ddqn_cli.types import Episode, State

_SECONDS = 3.0  # of training that are timed. Starting up and evaluating each get a third of that.
_WARMUP_STEPS, _CAPACITY, _EPISODES = 1000, 50_000, 3
_LEAST_EPSILON = 0.2  # an untrained policy stands still, and its screens compress too well
_DAY, _MANY_SAMPLES = 24 * 3600, 32_000_000


class Cost(NamedTuple):
    frames_per_second: float
    training: float  # seconds
    evaluations: float  # seconds
    episode_frames: float  # the length that those are reckoned with
    memory: int  # bytes
    disk: int

    @property
    def seconds(self) -> float:
        return self.training + self.evaluations


class _Stopwatch:
    """Stands in for the loop's `Run`, and times the warm-up and the learning apart."""

    def __init__(self, experiment: Experiment) -> None:
        self._state = experiment.state
        self.marks = [(perf_counter(), 0)]  # then the ends of warm-up, starting up and timing

    def after_step(self, episodes: list[Episode]) -> None:
        """Nothing is logged or saved."""

    def stop_reason(self) -> str | None:
        state, since, phase = self._state, perf_counter() - self.marks[-1][0], len(self.marks)
        wait = (0, _SECONDS / 3, _SECONDS)[phase - 1]
        if state.frames >= max(state.learning_starts, self.marks[-1][1] + 1) and since >= wait:
            self.marks.append((perf_counter(), state.frames))
        return "timed" if len(self.marks) == 4 else None

    def seconds_per_frame(self, phase: int) -> float:
        (began, first), (ended, last) = self.marks[phase : phase + 2]
        return (ended - began) / (last - first)

    def seconds_for(self, settings: Settings) -> float:
        frames = settings.schedule.frames
        warmup = min(settings.learning_starts, frames)
        return warmup * self.seconds_per_frame(0) + (frames - warmup) * self.seconds_per_frame(2)

    def within_time_limit(self, settings: Settings) -> Settings:
        """With the budget that `schedule.max_seconds` leaves."""
        schedule, warmup = settings.schedule, settings.learning_starts
        left = (schedule.max_seconds or math.inf) - warmup * self.seconds_per_frame(0)
        frames = min(warmup + left / self.seconds_per_frame(2 if left > 0 else 0), schedule.frames)
        schedule = schedule.model_copy(update={"frames": max(round(frames), 1)})
        return settings.model_copy(update={"schedule": schedule})


def cost_of(settings: Settings, runtime: Runtime) -> Cost:
    with open_experiment(_sample_of(settings), runtime, (), Terminal()) as experiment:
        agent, watch = experiment.agent, _Stopwatch(experiment)
        loop.train(agent, experiment.source, watch)  # type: ignore[arg-type]
        settings = watch.within_time_limit(settings)
        with experiment.room_for_a_task():
            length = 0 if settings.env.is_log else _episode_frames(settings.eval_env)
            evaluations = _evaluation_seconds(settings, runtime, experiment, length)
        store = plan_store(settings, experiment.source.task, runtime.device)
        disk = _disk(settings, agent, store.slots, length)
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        in_use = sum(each.memory_info().rss for each in processes)
    speed, training = 1 / watch.seconds_per_frame(2), watch.seconds_for(settings)
    return Cost(speed, training, evaluations, length, in_use + store.memory, disk)


def _disk(settings: Settings, agent: Dqn, slots: int, episode_frames: float) -> int:
    saves = max(_times(settings.checkpoint.every, settings.schedule.frames, episode_frames), 1)
    kept, steps = (
        min(settings.checkpoint.keep, saves),
        settings.schedule.frames / settings.env.frame_skip,
    )
    blocks = list(agent.replay.blocks(agent.replay.oldest))
    row = sum(len(compress(x)["data"]) for x in blocks) / sum(len(x.rows) for x in blocks)
    # The checkpoints that are kept share their chunks, and the oldest holds on to earlier ones.
    replay = row * min(steps, slots + kept * steps / saves) if settings.checkpoint.replay else 0
    weights = sum(weight.nbytes for weight in agent.engine.online.parameters())
    best = weights if settings.eval.every.length else 0
    sampler = _bytes_in(agent.replay.sampler.state_dict())  # it has an entry for each transition
    state = _bytes_in(agent.state_dict()) + sampler * (slots / len(agent.replay) - 1)
    return int(replay + (saves + 1) * weights + best + kept * (state + best))


def _bytes_in(state: State) -> int:
    return sum(getattr(value, "nbytes", 0) for _, value in leaves(state))


def _sample_of(settings: Settings) -> Settings:
    """The run with a short warm-up and a small replay, and then as it is late in its budget."""
    warmup = min(settings.schedule.warmup, _WARMUP_STEPS * settings.env.frame_skip)
    epsilon = epsilon_curve(settings.schedule)
    first, last = epsilon[0][1], max(epsilon[-1][1], _LEAST_EPSILON)
    keys = {
        "schedule.warmup": warmup,
        "schedule.epsilon.points": [[warmup, first], [warmup + 1, last]],
        "buffer.capacity": min(settings.buffer.capacity, _CAPACITY + 100 * settings.env.num_envs),
        "callback": {"path": None, "kwargs": {}},
        "env.render": False,
    }
    if settings.data.is_given:  # the replay must hold it
        del keys["buffer.capacity"]
    return parse_settings(applied(keys, settings.model_dump(mode="json")))


def _times(period: Period, frames: int, episode_frames: float) -> int:
    """How often something happens in a run, counting the once that ends it."""
    length = period.length * (episode_frames if period.unit == "episodes" else 1)
    return math.ceil(frames / length) if length else 0


def _episode_frames(env: EnvSettings) -> float:
    """That of random play, or halfway from there to a task's time limit, which skill may reach."""
    rng, lengths, deadline = np.random.default_rng(0), list[int](), perf_counter() + _SECONDS
    with closing(Lane(task := make_env(env), env)) as lane:
        lane.start(0)
        while len(lengths) < _EPISODES and perf_counter() < deadline:
            if episode := lane.step(lane.random_action(rng)).episode:
                lengths.append(episode.length)
                lane.start(len(lengths))
        length = statistics.fmean(lengths or [max(lane.position.steps, 1) * env.frame_skip])
        spec = task.env.spec if isinstance(task, GymEnv) else None
    return (length + spec.max_episode_steps) / 2 if spec and spec.max_episode_steps else length


class _TimeIsUpError(Exception):
    pass


def _evaluation_seconds(
    settings: Settings, runtime: Runtime, experiment: Experiment, episode_frames: float
) -> float:
    plan, moments = settings.eval, list[float]()
    if settings.env.is_log or not (
        count := _times(plan.every, settings.schedule.frames, episode_frames)
    ):
        return 0
    lanes = 1 if settings.env.single_instance else min(plan.num_envs, plan.episodes or math.inf)

    def on_step(episodes: int) -> None:
        moments.append(perf_counter())
        if moments[-1] - moments[0] > _SECONDS / 3:
            raise _TimeIsUpError

    games = 10_000 * settings.env.self_play  # a match cannot be endless
    count *= len(plan.opponent) or 1
    endless = plan.model_copy(update={"num_envs": lanes, "episodes": games, "frames": 0})
    evaluator = make_evaluator(settings.model_copy(update={"eval": endless}), runtime.workers)
    began = perf_counter()
    with suppress(_TimeIsUpError):
        evaluator(experiment.agent.engine.policy_network(), 0, on_step)
    frames = min(plan.episodes * episode_frames or math.inf, plan.frames or math.inf)
    steps = frames / settings.eval_env.frame_skip / lanes
    return count * (moments[0] - began + steps * (moments[-1] - moments[0]) / (len(moments) - 1))


def warn_if_long(settings: Settings, runtime: Runtime, terminal: Terminal) -> None:
    """Only a run that replays many transitions is timed, so that no other waits for that."""
    schedule = settings.schedule
    updates = schedule.frames * schedule.updates / (schedule.update_every or math.inf)
    is_long = (
        updates * settings.agent.batch_size >= _MANY_SAMPLES
        and not 0 < schedule.max_seconds <= _DAY
    )
    if is_long and (cost := cost_of(settings, runtime)).seconds > _DAY:
        terminal.warn(
            f"At this machine's {cost.frames_per_second:,.0f} frames a second, this run will take "
            f"about {duration(cost.seconds)}. The quick way is the default recipe with its own "
            "budget: leave out recipe= and schedule.frames. `ddqn plan` gives any run's cost."
        )


def duration(seconds: float) -> str:
    if seconds > _DAY:
        return f"{seconds / _DAY:,.1f} days"
    return f"{seconds / 3600:.1f} hours" if seconds > 3600 else format_duration(seconds)

"""Values and triggers as functions of the frame count. Nothing here holds state."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ddqn_cli.config.fields import interpolate
from ddqn_cli.config.settings import OptimSettings, ScheduleSettings, Settings


def epsilon_curve(schedule: ScheduleSettings) -> Sequence[tuple[int, float]]:
    """Unless points are given, epsilon starts to fall when warm-up ends, as DeepMind's does."""
    epsilon, warmup = schedule.epsilon, schedule.warmup
    return epsilon.points or [(warmup, epsilon.start), (warmup + epsilon.frames, epsilon.end)]


def epsilon_at(schedule: ScheduleSettings, frames: int) -> float:
    return interpolate(epsilon_curve(schedule), frames)


def lr_at(optim: OptimSettings, frames: int) -> float:
    return interpolate(optim.lr, frames) * interpolate(optim.lr_factor, frames)


class Scheduled(NamedTuple):
    """What an update at some frame count uses."""

    lr: float
    gamma: float
    n_step: int
    beta: float
    syncs_target: bool = False  # the target network follows it


def scheduled_at(settings: Settings, frames: int) -> Scheduled:
    return Scheduled(
        lr=lr_at(settings.optim, frames),
        gamma=interpolate(settings.agent.gamma, frames),
        n_step=round(interpolate(settings.agent.n_step, frames)),
        beta=interpolate(settings.buffer.beta, frames),
    )


def updates_between(settings: Settings, since: int, until: int) -> Iterator[Scheduled]:
    """Each update has a frame count of its own, so the number of lanes bends no ratio."""
    schedule = settings.schedule
    for frames in multiples(schedule.update_every, since, until):
        now = scheduled_at(settings, frames)
        yield from [now] * (schedule.updates - 1)
        syncs = multiples(schedule.target_every, frames - schedule.update_every, frames)
        yield now._replace(syncs_target=True) if syncs else now


def multiples(period: int, before: int, after: int) -> range:
    """The multiples of `period` that a count reaches on its way from `before` to `after`.

    It is empty, and so false, if there is none, and always for the period 0.
    """
    if period == 0:
        return range(0)
    return range((before // period + 1) * period, after + 1, period)

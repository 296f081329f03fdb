"""Values and triggers as functions of the frame count. Nothing here holds state."""

import itertools
from collections.abc import Sequence

from ddqn_cli.config.settings import AgentSettings, OptimSettings, ScheduleSettings


def interpolate(points: Sequence[tuple[int, float]], frames: int) -> float:
    """The value on straight lines through (frames, value) points. The end values hold."""
    if frames < points[0][0]:
        return points[0][1]
    for (begin, first), (end, last) in itertools.pairwise(points):
        if frames < end:
            return first + (last - first) * (frames - begin) / (end - begin)
    return points[-1][1]


def epsilon_curve(schedule: ScheduleSettings) -> Sequence[tuple[int, float]]:
    """Unless points are given, epsilon starts to fall when warm-up ends, as DeepMind's does."""
    epsilon, warmup = schedule.epsilon, schedule.warmup
    return epsilon.points or [(warmup, epsilon.start), (warmup + epsilon.frames, epsilon.end)]


def epsilon_at(schedule: ScheduleSettings, frames: int) -> float:
    return interpolate(epsilon_curve(schedule), frames)


def lr_at(optim: OptimSettings, frames: int) -> float:
    return interpolate(optim.lr, frames) * interpolate(optim.lr_factor, frames)


def n_step_at(agent: AgentSettings, frames: int) -> int:
    return round(interpolate(agent.n_step, frames))


def multiples(period: int, before: int, after: int) -> range:
    """The multiples of `period` that a count reaches on its way from `before` to `after`.

    It is empty, and so false, if there is none, and always for the period 0.
    """
    if period == 0:
        return range(0)
    return range((before // period + 1) * period, after + 1, period)

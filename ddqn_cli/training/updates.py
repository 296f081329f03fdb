"""When updates and target copies fall. The trainer and `Agent` both learn through this."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from ddqn_cli.agent.learner import Learner, Update
from ddqn_cli.config.settings import Settings
from ddqn_cli.errors import DivergedError
from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.training.calibration import calibrate
from ddqn_cli.training.schedules import interpolate, lr_at, multiples, n_step_at
from ddqn_cli.training.state import Counters
from ddqn_cli.types import Array


@contextmanager
def updating(
    settings: Settings, learner: Learner, replay: ReplayBuffer, counters: Counters, until: int
) -> Iterator[None]:
    """Run the updates that fall after `counters.frames` and up to `until`.

    A GPU or the side thread may still be at them within, where the caller steps the environments.
    Each happens at a frame count of its own, so the number of lanes does not bend any ratio.
    """
    schedule, agent = settings.schedule, settings.agent
    since = max(counters.frames, counters.learning_starts)
    slots, updates = [], []
    for frames in multiples(schedule.update_every, since, until):
        n_step, gamma = n_step_at(agent, frames), interpolate(agent.gamma, frames)
        beta, lr = interpolate(settings.buffer.beta, frames), lr_at(settings.optim, frames)
        for _ in range(schedule.updates):
            batch = replay.sample(agent.batch_size, n_step, gamma, beta)
            calibrate(settings, learner, replay, counters, batch)
            updates.append(learner.update(batch, lr))
            slots.append(batch.slot)
            counters.updates += 1
        if multiples(schedule.target_every, frames - schedule.update_every, frames):
            learner.sync_target()
    try:
        yield
    finally:
        if updates:
            learner.wait()
            _apply(updates, np.concatenate(slots), learner, replay)


def _apply(updates: list[Update], slots: Array, learner: Learner, replay: ReplayBuffer) -> None:
    found = torch.cat([torch.stack(update) for update in updates], dim=1).cpu().numpy()
    if not np.isfinite(found).all():
        raise DivergedError("The TD error is no longer finite.")
    priorities, targets = found
    replay.update_priorities(
        slots, learner.online.head.priorities(priorities, learner.reward_unit or 1.0)
    )
    learner.fit_range(float(targets.min()), float(targets.max()))

"""When updates and target copies fall. The trainer and `Agent` both learn through this."""

import numpy as np
import torch

from ddqn_cli.agent.learner import Learner
from ddqn_cli.config.settings import ModelSettings, Settings
from ddqn_cli.errors import DivergedError
from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.training.schedules import interpolate, lr_at, multiples, n_step_at
from ddqn_cli.training.state import Counters


def run_updates(
    settings: Settings, learner: Learner, replay: ReplayBuffer, counters: Counters, until: int
) -> None:
    """Run the updates that fall after `counters.frames` and up to `until`.

    Each happens at a frame count of its own, so the number of lanes does not bend any ratio.
    """
    schedule, agent = settings.schedule, settings.agent
    since = max(counters.frames, counters.learning_starts)
    slots, updates = [], []
    for frames in multiples(schedule.update_every, since, until):
        if counters.updates == 0:
            _fit_input(settings.model, learner, replay)
        n_step, gamma = n_step_at(agent, frames), interpolate(agent.gamma, frames)
        beta, lr = interpolate(settings.buffer.beta, frames), lr_at(settings.optim, frames)
        for _ in range(schedule.updates):
            batch = replay.sample(agent.batch_size, n_step, gamma, beta)
            updates.append(learner.update(batch, lr))
            slots.append(batch.slot)
            counters.updates += 1
        if multiples(schedule.target_every, frames - schedule.update_every, frames):
            learner.sync_target()
    if updates:
        found = torch.cat([torch.stack(update) for update in updates], dim=1).cpu().numpy()
        if not np.isfinite(found).all():
            raise DivergedError("The TD error is no longer finite.")
        priorities, targets = found
        replay.update_priorities(np.concatenate(slots), priorities)
        learner.fit_range(float(targets.min()), float(targets.max()))


def _fit_input(model: ModelSettings, learner: Learner, replay: ReplayBuffer) -> None:
    if model.standardize_input:
        mean, std = replay.pixel_statistics()
        learner.standardize(replay.background() if model.subtract_background else mean, std)
    elif model.subtract_background:
        background = replay.background()
        learner.standardize(background, np.zeros_like(background))

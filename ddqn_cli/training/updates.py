"""When updates and target copies fall. The trainer and `Agent` both learn through this."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from ddqn_cli.agent.inputs import JoinedScaling
from ddqn_cli.agent.learner import Learner, Update
from ddqn_cli.config.settings import Settings
from ddqn_cli.errors import DivergedError
from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.training.schedules import interpolate, lr_at, multiples, n_step_at
from ddqn_cli.training.state import Counters
from ddqn_cli.types import Array, Batch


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
        if counters.updates == 0:
            _fit_input(settings, learner, replay)
        n_step, gamma = n_step_at(agent, frames), interpolate(agent.gamma, frames)
        beta, lr = interpolate(settings.buffer.beta, frames), lr_at(settings.optim, frames)
        for _ in range(schedule.updates):
            batch = replay.sample(agent.batch_size, n_step, gamma, beta)
            if settings.env.scale_free:
                _follow_units(settings, learner, batch)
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
    replay.update_priorities(slots, priorities / _priority_unit(learner))
    learner.fit_range(float(targets.min()), float(targets.max()))


def _fit_input(settings: Settings, learner: Learner, replay: ReplayBuffer) -> None:
    learner.side.wait()
    model, scaling = settings.model, learner.online.input
    if scaling.is_fitted:  # `init.weights` brought statistics of its own
        return
    if levels := _levels(settings):
        scaling.fit_to_ranges(replay.some_frames(), model, levels)
    elif isinstance(scaling, JoinedScaling):
        return
    elif model.standardize_input:
        mean, std = replay.pixel_statistics()
        scaling.fit(replay.background() if model.subtract_background else mean, std)
    elif model.subtract_background:
        background = replay.background()
        scaling.fit(background, np.zeros_like(background))
    learner.target.input.load_state_dict(scaling.state_dict())


def _levels(settings: Settings) -> int | None:
    """Into how many of `model.input_scale`'s units an input's range falls, if ranges are used."""
    env, model = settings.env, settings.model
    if env.scale_free and env.view in ("screen", "planes"):
        return 255
    return 1 if env.scale_free and (model.standardize_input or model.subtract_background) else None


def _follow_units(settings: Settings, learner: Learner, batch: Batch) -> None:
    learner.side.wait()
    learner.fit_reward_unit(batch.reward)
    if levels := _levels(settings):
        learner.online.input.follow(batch.obs, levels)


def _priority_unit(learner: Learner) -> float:
    """So that the least priority, and a new transition's, do not depend on the rewards' unit."""
    return 1.0 if learner.online.head.distributional else learner.reward_unit or 1.0

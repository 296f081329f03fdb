"""Keeping the network's inputs and values in the units of the task."""

import numpy as np

from ddqn_cli.agent.heads import HistogramHead
from ddqn_cli.agent.inputs import InputScaling
from ddqn_cli.agent.learner import Learner
from ddqn_cli.agent.scales import usual_rewards
from ddqn_cli.config.settings import Settings
from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.training.state import Counters
from ddqn_cli.types import Array, Batch

_MEASURED_EVERY = 250  # updates
_OTHER_UNIT = 5  # times the unit that is in use
_OTHER_BACKGROUND = 0.1  # of the pixels


def calibrate(
    settings: Settings, learner: Learner, replay: ReplayBuffer, counters: Counters, batch: Batch
) -> None:
    """Before each update. Only what this run has played is measured."""
    played = counters.frames // settings.frames_per_step
    if counters.updates == 0:
        learner.side.wait()
        _fit_input(settings, learner, replay, played)
    if not settings.env.scale_free:
        return
    if not settings.model.squash_input:
        _follow_extremes(settings, learner, batch)
        return
    is_due = counters.updates % _MEASURED_EVERY == 0
    if is_due and (levels := _levels(settings)):
        learner.side.wait()
        learner.online.input.refit(replay.newest_frames(played), levels)
    if is_due or (learner.reward_unit is None and batch.reward.any()):
        learner.side.wait()
        _fit_reward_unit(settings, learner, usual_rewards(replay.newest_rewards(played)))


def _fit_input(settings: Settings, learner: Learner, replay: ReplayBuffer, played: int) -> None:
    model, scaling, levels = settings.model, learner.online.input, _levels(settings)
    if scaling.is_fitted:  # `init.weights` brought statistics of its own
        if model.subtract_background:
            picture = scaling if isinstance(scaling, InputScaling) else scaling.picture
            background = np.median(replay.layout.task.unpack(replay.newest_frames(played))[0], 0)
            if picture.share_off(background) > _OTHER_BACKGROUND:
                picture.centre_on(background)
    elif levels:
        if not model.squash_input:
            scaling.fit_to_ranges(replay.some_frames(), levels)
    elif not isinstance(scaling, InputScaling):
        return
    elif model.standardize_input:
        mean, std = replay.pixel_statistics()
        scaling.fit(replay.background() if model.subtract_background else mean, std)
    elif model.subtract_background:
        scaling.centre_on(replay.background())
    learner.target.input.load_state_dict(scaling.state_dict())


def _levels(settings: Settings) -> int | None:
    """Into how many of `model.input_scale`'s units an input's range falls, if ranges are used."""
    env, model = settings.env, settings.model
    if env.scale_free and env.view in ("screen", "planes"):
        return 255
    return 1 if env.scale_free and (model.standardize_input or model.subtract_background) else None


def _fit_reward_unit(settings: Settings, learner: Learner, sizes: Array) -> None:
    """Rewards often shrink as play improves. A unit changes only if it was that of an outlier."""
    known, head = learner.reward_unit, learner.online.head
    if not len(sizes) or (known is not None and known <= _OTHER_UNIT * sizes[-1]):
        return
    unit = float(np.median(sizes))
    if known is None and settings.init.weights and isinstance(head, HistogramHead):
        loaded = head.scale.item()
        unit = loaded if loaded / _OTHER_UNIT < unit < loaded * _OTHER_UNIT else unit
    learner.set_reward_unit(unit, rescales=True)


def _follow_extremes(settings: Settings, learner: Learner, batch: Batch) -> None:
    """Without `model.squash_input`, an input's gain falls whenever it outgrows its range."""
    learner.side.wait()
    if learner.reward_unit is None and batch.reward.any():
        unit = float(np.median(np.abs(batch.reward[batch.reward != 0])))
        learner.set_reward_unit(unit, rescales=not settings.init.weights)
    if levels := _levels(settings):
        learner.online.input.follow(batch.obs, levels)

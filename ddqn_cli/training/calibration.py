"""Keeping the network's inputs and values in the units of the task."""

from collections.abc import Callable

import numpy as np
import torch

from ddqn_cli.agent.engines import Engine, tensors_of
from ddqn_cli.agent.heads import HistogramHead, ScaledHead, WideningHistogramHead
from ddqn_cli.agent.inputs import InputScaling
from ddqn_cli.agent.policy import GreedyPolicy
from ddqn_cli.agent.scales import ENOUGH_REWARDS, usual_rewards
from ddqn_cli.columns import MEMORY
from ddqn_cli.config.settings import Settings
from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.training.state import Counters
from ddqn_cli.types import Array, Batch, State

_MEASURED_EVERY = 250  # updates
_MEMORY_MEASURED_AT = 100  # updates, by when its states are those of scaled inputs
_OTHER_UNIT = 5  # times the unit that is in use
_OTHER_BACKGROUND = 0.1  # of the pixels


class Calibration:
    """It measures only what this run has played, so a warm start gets units of its own."""

    def __init__(
        self,
        settings: Settings,
        counters: Counters,
        engine: Engine,
        replay: ReplayBuffer,
        warn: Callable[[str], None],
    ) -> None:
        self._settings, self._counters, self._engine = settings, counters, engine
        self._online, self._target = engine.online, engine.learner.target
        self._replay, self._warn, self._has_warned = replay, warn, False
        self._levels = _levels(settings)
        self._reward_unit: float | None = None  # until a reward is not 0
        self._is_settled = False  # enough rewards have shown that unit

    @property
    def _played(self) -> int:
        if self._settings.data.is_given:  # the log is this run's too
            return int(self._replay.written.max())
        return self._counters.frames // self._settings.frames_per_step

    def before_update(self, batch: Batch) -> None:
        if self._counters.updates == 0:
            self._engine.wait()
            self._fit_input()
        if self._counters.updates == _MEMORY_MEASURED_AT:
            self._fit_memory()
        if not self._settings.env.scale_free:
            return
        if not self._settings.model.squash_input:
            self._follow_extremes(batch)
            return
        is_due = self._counters.updates % _MEASURED_EVERY == 0
        if is_due or (not self._is_settled and batch.columns["reward"].any()):
            self._engine.wait()
            self._fit_reward_unit(usual_rewards(self._replay.newest("reward", self._played)), batch)
        if is_due and self._levels:
            self._online.input.refit(self._replay.newest_frames(self._played), self._levels)

    def _fit_input(self) -> None:
        model, scaling, replay = self._settings.model, self._online.input, self._replay
        if scaling.is_fitted:  # `init.weights` brought statistics of its own
            if model.subtract_background:
                self._replace_other_background()
        elif self._levels:
            if not model.squash_input:
                scaling.fit_to_ranges(replay.some_frames(), self._levels)
        elif isinstance(scaling, InputScaling) and model.standardize_input:
            mean, std = replay.pixel_statistics()
            scaling.fit(replay.background() if model.subtract_background else mean, std)
        elif isinstance(scaling, InputScaling) and model.subtract_background:
            scaling.centre_on(replay.background())
        self._target.input.load_state_dict(scaling.state_dict())

    def _fit_memory(self) -> None:
        if self._online.memory and self._target.memory and not self._settings.init.weights:
            self._engine.wait()
            states = self._replay.newest(MEMORY, _MEMORY_MEASURED_AT)
            self._online.memory.fit(states)
            self._target.memory.fit(states)

    def _replace_other_background(self) -> None:
        scaling = self._online.input
        scaling = scaling if isinstance(scaling, InputScaling) else scaling.picture
        pictures, *_ = self._online.task.unpack(self._replay.newest_frames(self._played))
        background = np.median(pictures, axis=0)
        if scaling.share_off(background) > _OTHER_BACKGROUND:
            scaling.centre_on(background)

    def _fit_reward_unit(self, sizes: Array, batch: Batch) -> None:
        if not len(sizes) or (self._is_settled and not self._is_too_large(sizes, batch)):
            return
        unit, head = float(np.median(sizes)), self._online.head
        if (
            not self._is_settled
            and self._settings.init.weights
            and isinstance(head, HistogramHead | ScaledHead)
        ):
            loaded = head.scale.item()
            unit = loaded if loaded / _OTHER_UNIT < unit < loaded * _OTHER_UNIT else unit
        self._is_settled = len(sizes) >= ENOUGH_REWARDS
        self._set_reward_unit(unit, rescales=True)

    def _is_too_large(self, sizes: Array, batch: Batch) -> bool:
        """A new unit shrinks what was learned, so both rewards and values must call for it."""
        small = (self._reward_unit or 0) / _OTHER_UNIT
        if sizes[-1] >= small:
            return False
        with torch.no_grad():
            seen = self._engine.learner.as_seen(tensors_of(batch))
            q = GreedyPolicy(self._online).q_of(self._online.predict(seen.obs), seen.mask)
        return bool(np.median(q.amax(dim=1).abs().cpu().numpy()) < small)

    def _follow_extremes(self, batch: Batch) -> None:
        """Without `model.squash_input`, an input's gain falls whenever it outgrows its range."""
        self._engine.wait()
        if self._reward_unit is None and (rewards := batch.columns["reward"]).any():
            unit = float(np.median(np.abs(rewards[rewards != 0])))
            self._set_reward_unit(unit, rescales=not self._settings.init.weights)
        if self._levels:
            obs = batch.columns["stretches_obs" if self._online.memory else "obs"]
            self._online.input.follow(obs, self._levels)

    def _set_reward_unit(self, unit: float, rescales: bool) -> None:
        self._reward_unit = unit
        self._online.head.reward_unit.fill_(unit)
        for network in (self._online, self._target) if rescales else ():
            if isinstance(network.head, HistogramHead | ScaledHead):
                network.head.rescale(unit)
            if network.memory:
                network.memory.reward_unit.fill_(unit)

    def priorities(self, errors: Array) -> Array:
        return self._online.head.priorities(errors, self._reward_unit or 1.0)

    def after_updates(self, targets: Array) -> None:
        """Make room for the targets in a histogram that has a limit."""
        agent, low, high = self._settings.agent, float(targets.min()), float(targets.max())
        for network in (self._online, self._target):
            head = network.head
            if isinstance(head, WideningHistogramHead) and max(high, -low) > head.limit:
                remapping = head.widen(max(high, -low))
                network.dense.remap_outputs(*remapping)
                if self._engine.average and network is self._online:
                    self._engine.average.remap_outputs(*remapping)
        is_cut = agent.head == "c51" and not agent.v_min <= low <= high <= agent.v_max
        if is_cut and not self._has_warned:
            self._has_warned = True
            self._warn(
                f"A target of {high if high > agent.v_max else low:.3g} lies outside C51's range, "
                f"from {agent.v_min:g} to {agent.v_max:g}, so such values are cut off. For true "
                "values, widen agent.v_min and agent.v_max, or use agent.head=histogram."
            )

    def state_dict(self) -> State:
        return {"reward_unit": self._reward_unit, "is_settled": self._is_settled}

    def load_state_dict(self, state: State) -> None:
        self._reward_unit, self._is_settled = state["reward_unit"], state["is_settled"]
        self._online.head.reward_unit.fill_(self._reward_unit or 1)


def _levels(settings: Settings) -> int | None:
    """Into how many of `model.input_scale`'s units an input's range falls, if ranges are used."""
    env, model = settings.env, settings.model
    if env.scale_free and env.view in ("screen", "planes"):
        return 255
    return 1 if env.scale_free and (model.standardize_input or model.subtract_background) else None

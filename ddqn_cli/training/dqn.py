"""The agent: it acts, stores what came of that, and learns from what it has stored."""

from collections.abc import Callable

import numpy as np
import torch

from ddqn_cli import plugins
from ddqn_cli.agent.actor import Actor
from ddqn_cli.agent.engines import Engine
from ddqn_cli.agent.learner import Found
from ddqn_cli.config.settings import Settings
from ddqn_cli.errors import DivergedError
from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.training.calibration import Calibration
from ddqn_cli.training.schedules import Scheduled, epsilon_at, scheduled_at, updates_between
from ddqn_cli.training.state import Counters
from ddqn_cli.types import Array, State, Transitions


class Dqn:
    """A run's loop and `ddqn_cli.Agent` both learn through this."""

    def __init__(
        self,
        settings: Settings,
        counters: Counters,
        actor: Actor,
        engine: Engine,
        replay: ReplayBuffer,
        warn: Callable[[str], None],
    ) -> None:
        self.settings, self.counters = settings, counters
        self.actor, self.engine, self.replay = actor, engine, replay
        self.calibration = Calibration(settings, counters, engine, replay, warn)
        self._unsettled: list[tuple[Array, Found]] = []  # the slots of each update, and its errors

    @property
    def frames(self) -> int:
        return self.counters.frames

    def act(self, obs: Array, mask: Array | None) -> Array:
        epsilon = epsilon_at(self.settings.schedule, self.frames)
        return self.actor.act(obs, epsilon, mask, self.frames)

    def learn(self, until: int) -> None:
        """Run the updates that fall up to that frame count, on what earlier steps stored."""
        settings, counters = self.settings, self.counters
        since = max(counters.learned_until, counters.learning_starts)
        for now in updates_between(settings, since, until):
            self.update(now)
        counters.learned_until = until

    def update(self, now: Scheduled) -> None:
        batch = self.replay.sample(self.settings.agent.batch_size, now.n_step, now.gamma, now.beta)
        for part in self.engine.learner.parts.values():
            batch.columns.update(part.on_sample(batch.columns))
        self.calibration.before_update(batch)
        self._unsettled.append((batch.slot, self.engine.update(batch, now.lr)))
        self.counters.updates += 1
        if now.syncs_target:
            self.engine.sync_target()

    def store(self, transitions: Transitions | None) -> None:
        """A log's steps have none, since the replay holds them all."""
        self.settle()
        if transitions:
            step = self.actor.completed(transitions)
            for part in self.engine.learner.parts.values():
                step.columns.update(part.on_store(step))
            self.replay.add(step)
            self.actor.end_episodes(transitions.last)
        self.counters.frames += self.settings.frames_per_step

    def settle(self) -> None:
        """Read the updates' errors. Until now, a GPU or a second thread could go on working."""
        self.engine.wait()
        if not self._unsettled:
            return
        slots, found = zip(*self._unsettled, strict=True)
        self._unsettled = []
        both = torch.cat([each.per_transition for each in found], dim=1).cpu().numpy()
        errors, targets = both
        if not np.isfinite(both).all():
            raise DivergedError("The TD error is no longer finite.")
        self.replay.update_priorities(np.concatenate(slots), self.calibration.priorities(errors))
        self.calibration.after_updates(targets)

    def pop_metrics(self) -> dict[str, float]:
        now = scheduled_at(self.settings, self.frames)
        return {
            "epsilon": epsilon_at(self.settings.schedule, self.frames),
            "lr": now.lr,
            "gamma": now.gamma,
            "n_step": now.n_step,
            "buffer_size": len(self.replay),
            **self.engine.pop_metrics(),
            **plugins.metrics_of(self.actor.rule, "explore."),
            **plugins.metrics_of(self.replay.sampler, "buffer."),
        }

    def state_dict(self) -> State:
        """All but the counters and the replay's rows. The last step must be settled."""
        return {
            "actor": self.actor.state_dict(),
            "learner": self.engine.state_dict(),
            "calibration": self.calibration.state_dict(),
            "replay": self.replay.state_dict(),
        }

    def load_state_dict(self, state: State, with_replay: bool = True) -> None:
        self.actor.load_state_dict(state["actor"])
        self.engine.load_state_dict(state["learner"])
        self.calibration.load_state_dict(state["calibration"])
        if with_replay:
            self.replay.load_state_dict(state["replay"])

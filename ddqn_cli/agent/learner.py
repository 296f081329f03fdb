"""The update: the one place where gradients change the network.

It knows nothing of threads, graphs, precision or averages. An `Engine` wraps it with those.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ddqn_cli.agent.descent import Descent
from ddqn_cli.agent.memory import Stretch
from ddqn_cli.agent.networks import Prediction, QNetwork
from ddqn_cli.agent.noise import to_device
from ddqn_cli.agent.objectives import Objective, TemporalDifference
from ddqn_cli.agent.parts import make_parts
from ddqn_cli.agent.targets import Sample
from ddqn_cli.config.settings import Settings
from ddqn_cli.seeding import seeded_globals
from ddqn_cli.types import Columns, State


class Found(NamedTuple):
    """What an update found, still on the device."""

    per_transition: Tensor  # [2, B]: the priority and the target
    metrics: dict[str, Tensor]


class Learner:
    """Outside an update, both networks are in evaluation mode."""

    def __init__(self, online: QNetwork, settings: Settings, rng: np.random.Generator) -> None:
        self.online, self.target = online.eval(), copy.deepcopy(online).requires_grad_(False)
        self._settings = settings
        with seeded_globals(rng, online.device):
            self.parts = make_parts(settings, online, self.target)
        own = (part for part in self.parts.values() if isinstance(part, Objective))
        self.objective: Objective = next(
            own, TemporalDifference(settings.agent, online, self.target)
        )
        noise = online.noise_sizes()  # decay would shrink these, and end the exploring early
        weights = [weight for name, weight in online.named_parameters() if name not in noise]
        self.descent = Descent(weights + self._part_weights(), [*noise.values()], settings, rng)

    def update(self, columns: dict[str, Tensor], lr: float | Tensor) -> Found:
        """One gradient step on a batch, whose columns are given by name."""
        batch = self.prepare(columns)
        loss, found = self.loss(batch, self.target_of(batch), self.predict(batch))
        self.descend(loss, lr)
        return found

    def prepare(self, columns: dict[str, Tensor]) -> Sample:
        batch = self.as_seen(columns)
        for part in self.parts.values():
            batch = part.transform(batch)
        return batch

    def as_seen(self, columns: dict[str, Tensor]) -> Sample:
        """On the device, with the observations as the networks take them."""
        seen: dict[str, Any] = {
            name: self.online.input(x) if name.endswith("obs") else to_device(x, self.online.device)
            for name, x in columns.items()
        }
        if self.online.memory:  # all come from the same stretches
            whole = Stretch(seen["stretches_obs"], seen["memory"], {})
            for name in [name for name in seen if name.endswith("obs_at")]:
                seen[name.removesuffix("_at")] = whole._replace(wanted=seen[name])
        return Sample.of(seen)

    def target_of(self, batch: Sample) -> Any:
        with torch.no_grad():
            return self.objective.target_of(batch)  # by default, `double_dqn_target`

    def predict(self, batch: Sample) -> Prediction | None:
        self.online.set_learning(True)
        return self.objective.predict(batch)

    def loss(
        self, batch: Sample, target: Any, prediction: Prediction | None
    ) -> tuple[Tensor, Found]:
        each, q, td_errors, priorities, targets = self.objective.losses(batch, target, prediction)
        loss = (batch.weight * each).mean()
        metrics = {"loss": loss.detach(), "q_mean": q.mean(), "td_error": td_errors.mean()}
        for name, part in self.parts.items():
            if (extra := part.loss(batch, prediction)) is not None:
                loss, metrics[f"{name}.loss"] = loss + extra, extra.detach()
        self.online.set_learning(False)
        self.descent.adopt(self._part_weights())
        return loss, Found(torch.stack([priorities, targets]), metrics)

    def descend(self, loss: Tensor, lr: float | Tensor) -> None:
        self.descent.backward(loss)
        self.descent.clip()
        self.descent.step(lr)

    @torch.no_grad()
    def sync_target(self) -> None:
        """Move the target network `target_tau` of the way to the online one; 1 is a copy."""
        tau, newest = self._settings.agent.target_tau, self.online.state_dict()
        for name, target in self.target.state_dict().items():
            if not isinstance(target, Tensor):  # a user's extra state
                continue
            if tau < 1 and target.is_floating_point():
                target.lerp_(newest[name], tau)
            else:
                target.copy_(newest[name])

    def _part_weights(self) -> list[nn.Parameter]:
        return [weight for part in self.parts.values() for weight in part.weights()]

    def state_dict(self) -> State:
        return {
            "online": self.online.state_dict(),
            "target": self.target.state_dict(),
            "optimizer": self.descent.state_dict(),
            "parts": {name: part.state_dict() for name, part in self.parts.items()},
        }

    def load_state_dict(self, state: State) -> None:
        if any(part.lacks_layers_of(state["parts"][name]) for name, part in self.parts.items()):
            self._show_zeros()
        for name, part in self.parts.items():
            part.load_state_dict(state["parts"][name])
        self.descent.load_state_dict(state["optimizer"])
        self.online.load_state_dict(state["online"])
        self.target.load_state_dict(state["target"])

    def _show_zeros(self) -> None:
        """So that the parts make the layers which they had when they were saved."""
        size, task = self._settings.agent.batch_size, self.online.task
        obs, zeros = np.zeros((size, *task.obs_shape), task.dtype), np.zeros(size, np.float32)
        columns: Columns = dict.fromkeys(["obs", "next_obs", "following_obs"], obs)
        columns |= {"reward": zeros, "discount": zeros, "weight": zeros + 1}
        columns["action"] = np.zeros((size, *task.action_shape), np.int64)
        if task.is_masked:
            legal = np.ones((size, len(task.actions)), bool)
            columns |= {"mask": legal, "next_mask": legal}
        for part in self.parts.values():
            for column in part.columns:
                blank = np.zeros((size, *column.shape), column.dtype)
                columns |= {when + column.name: blank for when in ("", "next_", "following_")}
            columns |= part.on_sample(columns)
        batch = self.prepare({name: torch.from_numpy(x) for name, x in columns.items()})
        self.loss(batch, self.target_of(batch), self.predict(batch))

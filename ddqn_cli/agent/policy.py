"""Greedy play, through which training, evaluations, `Agent`, policies and exports all choose."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ddqn_cli.agent.choices import SeveralChoices
from ddqn_cli.agent.losses import legal_only
from ddqn_cli.agent.memory import Stretch
from ddqn_cli.agent.networks import Prediction, QNetwork
from ddqn_cli.agent.noise import to_device
from ddqn_cli.errors import DivergedError
from ddqn_cli.types import Array


class Outputs(NamedTuple):
    """A decision in the form that a graph or an export records."""

    q: Tensor
    memory: Tensor
    features: Tensor


class Decision(NamedTuple):
    """For L lanes and A actions."""

    actions: Array  # [L, ...] the best that are legal
    q: Array  # [L, A] with -inf for an illegal action
    memory: Array  # [L, M] the state that this step leaves, for `Past.played`
    features: Array  # [L, F] from which the network made the Q-values


class GreedyPolicy(nn.Module):
    """Observations are [L, ..., stack], and a mask [L, A] says which actions are legal.

    `memory` [L, M] comes from the caller's `Past`. Without it, every episode is at its first step.
    """

    def __init__(self, network: QNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, obs: Array | Tensor, mask: Tensor | None, memory: Tensor | None) -> Outputs:
        return self.of_scaled(self.network.input(obs), mask, memory)

    def of_scaled(self, scaled: Tensor, mask: Tensor | None, memory: Tensor | None) -> Outputs:
        network = self.network
        if network.memory is None:
            prediction = network.predict(scaled)
            memory = prediction.outputs[:, 0, :0]
        else:
            blank = scaled.new_zeros(scaled.shape[0], network.memory.size)
            memory = blank if memory is None else memory
            prediction = network.predict(Stretch(scaled, memory.unsqueeze(1), {}))
            memory = network.remembered(scaled, prediction, memory)
        return Outputs(self.q_of(prediction, mask), memory, prediction.features)

    def q_of(self, prediction: Prediction, mask: Tensor | None) -> Tensor:
        """An option of one choice among several is valued along with the best of the others."""
        network, choices = self.network, self.network.choices
        q = legal_only(network.to_choose_by(prediction), mask)
        if not isinstance(choices, SeveralChoices):
            return q
        best = choices.best(q)
        value = network.head.mean(network.values_at(prediction.outputs, best))
        return choices.with_best_of_others(q, best, value)

    def act(self, obs: Array, mask: Array | None = None, memory: Array | None = None) -> Decision:
        with torch.inference_mode():
            return self.decision(self.forward(obs, self._moved(mask), self._moved(memory)))

    def _moved(self, array: Array | None) -> Tensor | None:
        return None if array is None else to_device(torch.from_numpy(array), self.network.device)

    def decision(self, outputs: Outputs) -> Decision:
        joined = torch.cat(outputs, dim=1).cpu().numpy()  # one wait, and a copy of a graph's memory
        actions, size = outputs.q.shape[1], outputs.memory.shape[1]
        q, memory, features = np.split(joined, [actions, actions + size], axis=1)
        if not np.isfinite(q.max(axis=1)).all():
            raise DivergedError("The network's Q-values are no longer finite.")
        return Decision(self.network.task.best(q), q, memory, features)

"""Greedy play, through which training, evaluations, `Agent`, policies and exports all choose."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ddqn_cli.agent.losses import legal_only
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.agent.noise import to_device
from ddqn_cli.errors import DivergedError
from ddqn_cli.types import Array


class Decision(NamedTuple):
    """For L lanes and A actions."""

    actions: Array  # [L] the best that are legal
    q: Array  # [L, A] with -inf for an illegal action

    @classmethod
    def by(cls, q: Tensor) -> "Decision":
        values = q.cpu().numpy()
        if not np.isfinite(values.max(axis=1)).all():
            raise DivergedError("The network's Q-values are no longer finite.")
        return cls(values.argmax(axis=1), values)


class GreedyPolicy(nn.Module):
    """Observations are [L, ..., stack], and a mask [L, A] says which actions are legal."""

    def __init__(self, network: QNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, obs: Array | Tensor, mask: Tensor | None = None) -> Tensor:
        """The Q-values [L, A] to choose by, in the form that a graph or an export records."""
        return self.of_scaled(self.network.input(obs), mask)

    def of_scaled(self, scaled: Tensor, mask: Tensor | None) -> Tensor:
        return legal_only(self.network(scaled), mask)

    def act(self, obs: Array, mask: Array | None = None) -> Decision:
        legal = None if mask is None else to_device(torch.from_numpy(mask), self.network.device)
        with torch.inference_mode():
            return Decision.by(self.forward(obs, legal))

    def reset(self, ended: Array | bool) -> None:
        """Episodes have ended in these lanes. The network keeps nothing from step to step."""

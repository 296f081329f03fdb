"""What a network's outputs mean, and how they learn. Shapes: B batch, A actions, N outputs each.

Every head gives N outputs for each action: one value, the logits of N atoms, or N quantiles.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ddqn_cli.agent import losses
from ddqn_cli.config import AgentSettings


class Target(NamedTuple):
    """The return is `reward + discount * following`."""

    reward: Tensor  # [B]
    discount: Tensor  # [B]
    following: Tensor  # [B, N] the next state's return, as `Head.returns` gives it

    def samples(self) -> Tensor:
        return self.reward.unsqueeze(1) + self.discount.unsqueeze(1) * self.following


class Head(nn.Module):
    """One Q-value for each action, which the other heads generalise."""

    size = 1  # outputs of the last layer for each action

    def __init__(self, agent: AgentSettings) -> None:
        super().__init__()
        self._loss = losses.LOSSES[agent.loss]

    def fractions(self, batch: int, rng: np.random.Generator | None) -> Tensor | None:
        """The fraction [B, N] that each quantile stands at."""
        return None

    def returns(self, outputs: Tensor) -> Tensor:
        """Outputs [..., N] in the form in which they are averaged over actions."""
        return outputs

    def mean(self, returns: Tensor) -> Tensor:
        """The Q-values [...] of returns [..., N]."""
        return returns.squeeze(-1)

    def losses(self, outputs: Tensor, fractions: Tensor | None, target: Target) -> Tensor:
        """Losses [B] of the outputs [B, N] for the actions taken."""
        return self._loss(outputs, target.samples()).squeeze(1)


class CategoricalHead(Head):
    """C51 (Bellemare et al. 2017): the probabilities of fixed returns."""

    atoms: Tensor

    def __init__(self, agent: AgentSettings) -> None:
        super().__init__(agent)
        self.size = agent.atoms
        atoms = torch.linspace(agent.v_min, agent.v_max, agent.atoms)
        self.register_buffer("atoms", atoms, persistent=False)

    def returns(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=-1)

    def mean(self, returns: Tensor) -> Tensor:
        return (returns * self.atoms).sum(dim=-1)

    def losses(self, outputs: Tensor, fractions: Tensor | None, target: Target) -> Tensor:
        moved = target._replace(following=self.atoms).samples()
        wanted = losses.project(moved, target.following, self.atoms)
        return -(wanted * outputs.log_softmax(dim=1)).sum(dim=1)


class QuantileHead(Head):
    """QR-DQN (Dabney et al. 2018): the returns at evenly spaced fractions."""

    midpoints: Tensor

    def __init__(self, agent: AgentSettings) -> None:
        super().__init__(agent)
        self.size = agent.quantiles
        midpoints = (torch.arange(agent.quantiles) + 0.5) / agent.quantiles
        self.register_buffer("midpoints", midpoints, persistent=False)

    def fractions(self, batch: int, rng: np.random.Generator | None) -> Tensor:
        return self.midpoints.expand(batch, -1)

    def mean(self, returns: Tensor) -> Tensor:
        return returns.mean(dim=-1)

    def losses(self, outputs: Tensor, fractions: Tensor | None, target: Target) -> Tensor:
        assert fractions is not None
        return losses.quantile_huber(outputs, fractions, target.samples())


class ImplicitQuantileHead(QuantileHead):
    """IQN (Dabney et al. 2018): the fractions are an input, and drawn anew in training."""

    def __init__(self, agent: AgentSettings) -> None:
        super().__init__(agent)
        self.size = 1  # the dense layers run once for each fraction

    def fractions(self, batch: int, rng: np.random.Generator | None) -> Tensor:
        if rng is None:
            return super().fractions(batch, rng)
        drawn = rng.random((batch, len(self.midpoints)), np.float32)
        return torch.from_numpy(drawn).to(self.midpoints.device, non_blocking=True)


HEADS = {"q": Head, "c51": CategoricalHead, "qr": QuantileHead, "iqn": ImplicitQuantileHead}

"""An auxiliary loss of your own.

ddqn train env=cartpole aux.path=auxiliary:InverseModel aux.kwargs.weight=0.1
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class InverseModel(nn.Module):
    """Guesses each action from the features before and after it (Pathak et al. 2017)."""

    def __init__(self, features: int, actions: int, weight: float = 0.1) -> None:
        super().__init__()
        self.guess, self.weight = nn.Linear(2 * features, actions), weight
        self.register_buffer("accuracy", torch.zeros(()))  # a checkpoint keeps buffers

    def forward(self, batch: Any, features: Tensor, online: Any, target: Any) -> Tensor:
        logits = self.guess(torch.cat([features, target.features(batch.next_obs)], dim=1))
        self.accuracy = (logits.argmax(dim=1) == batch.action).float().mean()
        return self.weight * functional.cross_entropy(logits, batch.action, reduction="none")

    def figures(self) -> dict[str, float]:
        return {"accuracy": self.accuracy.item()}

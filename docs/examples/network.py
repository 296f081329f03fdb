"""A network of your own. The dense layers of `model.hidden`, and any head, go on top of it.

ddqn train env=cartpole model.path=network:Gated model.kwargs.width=32,64 --multirun
"""

import math

from torch import Tensor, nn


class Gated(nn.Module):
    """Features that a learned gate lets through."""

    def __init__(self, shape: tuple[int, ...], width: int = 64, dropout: float = 0.0) -> None:
        """`shape` is (numbers,) or (channels, height, width). The rest are `model.kwargs`."""
        super().__init__()
        self.content = nn.Linear(math.prod(shape), width)
        self.gate = nn.Linear(math.prod(shape), width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, obs: Tensor) -> Tensor:
        obs = obs.flatten(1)
        return self.dropout(self.content(obs) * self.gate(obs).sigmoid())

    def figures(self) -> dict[str, float]:
        """Optional. This becomes the column `model.gate_norm` of metrics.csv."""
        return {"gate_norm": self.gate.weight.detach().norm().item()}

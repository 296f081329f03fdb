"""A network of your own. The dense layers of `model.hidden`, and any head, go on top of it.

ddqn train env=cartpole model.path=network:Gated model.kwargs.width=32,64 --multirun
"""

import math

from torch import Tensor, nn


class Gated(nn.Module):
    """Computes features, and multiplies each by a learned gate between 0 and 1."""

    def __init__(self, shape: tuple[int, ...], width: int = 64, dropout: float = 0.0) -> None:
        """`shape` is (size,) or (channels, height, width). The rest come from `model.kwargs`."""
        super().__init__()
        self.content = nn.Linear(math.prod(shape), width)
        self.gate = nn.Linear(math.prod(shape), width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, obs: Tensor) -> Tensor:
        obs = obs.flatten(1)
        return self.dropout(self.content(obs) * self.gate(obs).sigmoid())

    def figures(self) -> dict[str, float]:
        """This optional method logs the metric `model.gate_norm` to metrics.csv."""
        return {"gate_norm": self.gate.weight.detach().norm().item()}

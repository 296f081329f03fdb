"""A policy that leaves a log's habits only for a clear gain. Shapes: B batch, A actions."""

import torch
from torch import Tensor, nn

from ddqn_cli.agent.purity import pure

_WIDTH = 128
_RARE, _LEAST = 0.003, 1e-5  # chances; below the first, the penalty grows far faster than the log


@pure
class Caution(nn.Module):
    """The best action is that of Q + price * log(chance of the action in the log).

    Its value is left as it is, and the others' are lowered by as much as they are behind.
    """

    price: Tensor

    def __init__(self, features: int, actions: int) -> None:
        super().__init__()
        hidden = nn.Linear(features, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()
        self.habit = nn.Sequential(*hidden, nn.Linear(_WIDTH, actions))  # it gives logits
        self.register_buffer("price", torch.zeros(()))

    def forward(self, q: Tensor, features: Tensor) -> Tensor:
        chance = self.habit(features.float()).softmax(dim=1) + _LEAST
        preference = q + self.price * (chance.log() - _RARE / chance)
        best, choice = preference.max(dim=1, keepdim=True)
        return preference - best + q.gather(1, choice)

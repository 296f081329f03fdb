"""A loss of your own, with its target. It is like `agent.advantage_learning` with no cap.

ddqn train env=cartpole loss.path=loss:AdvantageLearning loss.kwargs.alpha=0.5
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class AdvantageLearning:
    """Lowers Double DQN's target by a share of the action gap (Bellemare et al. 2016)."""

    def __init__(self, alpha: float = 0.5) -> None:
        self.alpha = alpha
        self.gap = torch.zeros(())  # a running mean of the action gap

    def __call__(self, batch: Any, online: nn.Module, target: nn.Module) -> tuple[Tensor, Tensor]:
        """Return a loss for each transition, and the TD errors that become the priorities."""
        action = batch.action.unsqueeze(1)
        with torch.no_grad():
            choice = online(batch.next_obs).argmax(dim=1, keepdim=True)
            following = target(batch.next_obs).gather(1, choice).squeeze(1)
            here = target(batch.obs)
            gap = here.amax(dim=1) - here.gather(1, action).squeeze(1)
            wanted = batch.reward + batch.discount * following - self.alpha * gap
            self.gap = 0.99 * self.gap + 0.01 * gap.mean()
        q = online(batch.obs).gather(1, action).squeeze(1)
        return functional.huber_loss(q, wanted, reduction="none"), q - wanted

    # The other methods are optional. They log a metric, and keep it in checkpoints.

    def figures(self) -> dict[str, float]:
        return {"gap": self.gap.item()}

    def state_dict(self) -> dict[str, Any]:
        return {"gap": self.gap}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.gap = state["gap"]

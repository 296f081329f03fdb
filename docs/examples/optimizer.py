"""An optimiser of your own.

ddqn train env=cartpole optim.name=optimizer:Lion optim.lr=3e-4 optim.kwargs.beta=0.9
"""

from typing import Any

import torch


class Lion(torch.optim.Optimizer):
    """Steps by the sign of a running mean of the gradient (Chen et al. 2023)."""

    def __init__(self, params: Any, lr: float, beta: float = 0.9) -> None:
        super().__init__(params, {"lr": lr, "beta": beta})

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            for weight in (each for each in group["params"] if each.grad is not None):
                mean = self.state[weight].setdefault("mean", torch.zeros_like(weight))
                weight -= group["lr"] * weight.grad.lerp(mean, group["beta"]).sign()
                mean.lerp_(weight.grad, 0.01)

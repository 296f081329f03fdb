"""Losses of a user's own, which tests name by import path."""

import torch


class LazyLoss(torch.nn.Module):
    """Pulls a layer's output to 3, and makes that layer in its first call."""

    def __init__(self, how):
        super().__init__()
        self.layer = torch.nn.LazyLinear(1) if how == "declared" else None

    def forward(self, batch, online, target):
        if self.layer is None:
            self.layer = torch.nn.Linear(batch.obs.shape[1], 1)
        self.output = self.layer(batch.obs)[:, 0]
        return (self.output - 3).square() + pull_to(batch, online, target)

    def figures(self):
        return {"output": self.output.mean().item()}


def averaged_loss(batch, online, target):
    return online(batch.obs).mean()


def pull_to(batch, online, target, value=0.0):
    return (online(batch.obs) - value).square().mean(dim=1)

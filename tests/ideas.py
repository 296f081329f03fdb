"""Code of a user's own that is wrong, or that keeps its state in unusual places."""

from dataclasses import replace

import numpy as np
import torch

from ddqn_cli import Callback


def forgets_to_return(batch):
    batch.obs.add_(1)


def halves(batch):
    return replace(batch, obs=batch.obs[::2])


def for_each_feature(batch, features, online, target):
    return features.square()


def shrinks_features(batch, features, online, target):
    return 100 * features.square().mean()


def off_by_one(choice):
    return np.full(len(choice.q), choice.q.shape[1])


class Everywhere:
    def __init__(self, slots, rng):
        self.slots = slots

    def add(self, slots):
        pass

    remove = add

    def sample(self, count, beta):
        return self.slots - 1 - np.arange(count)


class Counting(torch.optim.SGD):
    def step(self):
        self.state["all"] = self.state.get("all", 0) + 1
        for group in self.param_groups:
            group["steps"] = group.get("steps", 0) + 1
            group["lr"] *= torch.rand(()).item() / (group["steps"] + self.state["all"])
        super().step()


class Rows(Callback):
    def __init__(self, file):
        self.file = file

    def on_metrics(self, run, row):
        with (run.folder / self.file).open("a") as file:
            print(row["frames"], row.get("loss", ""), file=file)


class Idle(Callback):
    def figures(self):
        return {"idle": 1}

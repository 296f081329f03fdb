"""Code of a user's own that is wrong, or that keeps its state in unusual places."""

import threading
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
    calls = 0

    def step(self):
        self.state["all"] = self.state.get("all", 0) + 1
        self.calls += 1
        first = self.state[self.param_groups[0]["params"][0]]
        first["large"] = first.get("large", torch.tensor(2**40)) + 1
        for group in self.param_groups:
            group["steps"] = group.get("steps", 0) + 1
            group["lr"] *= torch.rand(()).item() / (group["steps"] + self.state["all"])
            group["lr"] /= self.calls + first["large"].item() % 7
        super().step()

    def state_dict(self):
        return super().state_dict() | {"calls": self.calls}

    def load_state_dict(self, state):
        self.calls = state["calls"]
        super().load_state_dict(state)


class Moody:
    """Draws each episode's action from the global generator."""

    def __init__(self, actions):
        self.actions = np.zeros(8, int)

    def __call__(self, choice):
        return self.actions

    def end_episodes(self, ended):
        self.actions = np.where(ended, np.random.randint(2, size=8), self.actions)

    def state_dict(self):
        return {"actions": self.actions}

    def load_state_dict(self, state):
        self.actions = state["actions"]


class Hooked(Callback):
    def on_start(self, run):
        self.threads = set()
        run.network.torso.register_forward_hook(lambda *_: self.threads.add(threading.get_ident()))

    def figures(self):
        return {"threads": len(self.threads)}


class Rows(Callback):
    def __init__(self, file):
        self.file = file

    def on_metrics(self, run, row):
        with (run.folder / self.file).open("a") as file:
            print(row["frames"], row.get("loss", ""), file=file)


class Idle(Callback):
    def figures(self):
        return {"idle": 1}


class Rule:
    def __call__(self, batch, more):
        return batch

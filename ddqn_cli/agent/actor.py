"""Choosing actions."""

import numpy as np
import torch

from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.errors import DivergedError
from ddqn_cli.records import Array, State


def greedy_actions(network: QNetwork, obs: Array) -> Array:
    """The best action for each observation, by a network that is in evaluation mode."""
    with torch.inference_mode():
        q_values = network(network.input(obs)).cpu().numpy()
    if not np.isfinite(q_values).all():
        raise DivergedError("The network's Q-values are no longer finite.")
    return q_values.argmax(axis=1)


class Actor:
    """Epsilon-greedy play on a batch of lanes, each of which explores by its own draw."""

    def __init__(self, network: QNetwork, actions: int, rng: np.random.Generator) -> None:
        self._network, self._actions, self._rng = network, actions, rng

    def act(self, obs: Array, epsilon: float) -> Array:
        explores = self._rng.random(len(obs)) < epsilon
        random = self._rng.integers(self._actions, size=len(obs))
        if explores.all():
            return random
        return np.where(explores, random, greedy_actions(self._network, obs))

    def state_dict(self) -> State:
        return {"rng": self._rng.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]

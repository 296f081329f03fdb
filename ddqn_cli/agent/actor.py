"""Choosing actions."""

import functools

import numpy as np
import torch

from ddqn_cli.agent.cuda_graphs import Graphed
from ddqn_cli.agent.exploration import Choice, Rule
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.agent.noise import Noise
from ddqn_cli.errors import DivergedError
from ddqn_cli.types import Array, State


def q_values(network: QNetwork, obs: Array, mask: Array | None = None) -> Array:
    """The value of each action [B, A], -inf if it is illegal, by a network in evaluation mode."""
    with torch.inference_mode():
        return _legal_only(_finite(network(network.input(obs))), mask)


def _legal_only(values: Array, mask: Array | None) -> Array:
    return values if mask is None else np.where(mask, values, -np.inf)


def _finite(tensor: torch.Tensor) -> Array:
    values = tensor.cpu().numpy()
    if not np.isfinite(values).all():
        raise DivergedError("The network's Q-values are no longer finite.")
    return values


class Actor:
    """Plays a batch of lanes in training, by an exploration rule."""

    def __init__(
        self, network: QNetwork, rule: Rule, rng: np.random.Generator, graphed: bool = False
    ) -> None:
        self.rule, self._rng = rule, rng
        self.explored: Array | None = None  # which of the newest actions explored

        @torch.no_grad()
        def values(noise: Noise, obs: torch.Tensor) -> torch.Tensor:
            with network.sample_noise(noise, per_row=True):
                return network(network.input(obs))

        noise = Noise(rng, network.device)
        self._values = Graphed(values, noise) if graphed else functools.partial(values, noise)

    def act(self, obs: Array, epsilon: float, mask: Array | None = None, frames: int = 0) -> Array:
        """`mask` [B, A] says which actions are legal."""

        def q() -> Array:
            return _legal_only(_finite(self._values(torch.from_numpy(obs))), mask)

        actions, self.explored = self.rule(Choice(obs, mask, epsilon, frames, self._rng, q))
        return actions

    def end_episodes(self, ended: Array | bool) -> None:
        self.rule.end_episodes(ended)

    def state_dict(self) -> State:
        rng = self._rng.bit_generator.state
        return {"rng": rng, "rule": self.rule.state_dict(), "explored": self.explored}

    def load_state_dict(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]
        self.rule.load_state_dict(state["rule"])
        self.explored = state["explored"]

"""Choosing actions."""

import numpy as np
import torch

from ddqn_cli.agent.cuda_graphs import Graphed
from ddqn_cli.agent.networks import QNetwork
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
    """Epsilon-greedy play on a batch of lanes, each of which explores by its own draws.

    A random action may be held for up to `hold` steps (Dabney et al. 2021), and so gets somewhere
    that single random steps, which cancel, would not.
    """

    def __init__(
        self,
        network: QNetwork,
        actions: int,
        rng: np.random.Generator,
        hold: int = 1,
        graphed: bool = False,
        hold_exponent: float = 2,
    ) -> None:
        self._network, self._actions, self._rng = network, actions, rng
        odds = np.arange(1.0, hold + 1) ** -hold_exponent
        self._chances = odds / odds.sum()  # of holding for 0, 1, ... further steps
        self._held = self._steps_left = np.zeros(0, np.int64)
        self.explored: Array | None = None  # which of the newest actions were random

        @torch.no_grad()
        def values(obs: torch.Tensor) -> torch.Tensor:
            return network(network.input(obs))

        self._values = Graphed(values, network.device) if graphed else values

    def act(self, obs: Array, epsilon: float, mask: Array | None = None) -> Array:
        """`mask` [B, A] says which actions are legal."""
        explores = self._rng.random(len(obs)) < epsilon
        if mask is None:
            random = self._rng.integers(self._actions, size=len(obs))
        else:
            random = _legal_only(self._rng.random(mask.shape), mask).argmax(axis=1)
        if len(self._chances) > 1:
            explores, random = self._keep_holding(explores, random, mask)
        self.explored = explores
        if explores.all():
            return random
        with self._network.sample_noise(self._rng, per_row=True):
            values = _finite(self._values(torch.from_numpy(obs)))
        return np.where(explores, random, _legal_only(values, mask).argmax(axis=1))

    def _keep_holding(
        self, explores: Array, random: Array, mask: Array | None
    ) -> tuple[Array, Array]:
        if len(self._held) != len(random):
            self._held, self._steps_left = random, np.zeros_like(random)
        holds = self._steps_left > 0
        if mask is not None:
            holds &= mask[np.arange(len(mask)), self._held]
        further = self._rng.choice(len(self._chances), len(random), p=self._chances)
        self._held = np.where(holds, self._held, random)
        self._steps_left = np.where(holds, self._steps_left - 1, further * explores)
        return holds | explores, self._held

    def end_episodes(self, ended: Array | bool) -> None:
        """A random action is not held into the next episode."""
        if np.shape(ended) in ((), self._steps_left.shape):
            self._steps_left = np.where(ended, 0, self._steps_left)

    def state_dict(self) -> State:
        holds = (self._held, self._steps_left)
        return {"rng": self._rng.bit_generator.state, "holds": holds, "explored": self.explored}

    def load_state_dict(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]
        self._held, self._steps_left = state["holds"]
        self.explored = state["explored"]

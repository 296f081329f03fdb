"""Choosing actions in training."""

import functools

import numpy as np
import torch
from torch import Tensor

from ddqn_cli.agent.exploration import Choice, Rule
from ddqn_cli.agent.graphs import Graphed
from ddqn_cli.agent.networks import QNetwork, passes
from ddqn_cli.agent.noise import Noise
from ddqn_cli.agent.policy import Decision, GreedyPolicy
from ddqn_cli.columns import EXPLORED
from ddqn_cli.types import Array, Columns, State


class Actor:
    """Plays a batch of lanes by an exploration rule, which may ask the greedy policy."""

    def __init__(
        self, network: QNetwork, rule: Rule, rng: np.random.Generator, graphed: bool = False
    ) -> None:
        self.rule, self._rng, self._policy = rule, rng, GreedyPolicy(network)
        self.explored: Array | None = None  # which of the newest actions explored
        self._noise = Noise(rng, network.device)
        self._is_graphed, self._graphs = graphed, dict[tuple[int, bool], Graphed[Tensor]]()

    def act(self, obs: Array, epsilon: float, mask: Array | None = None, frames: int = 0) -> Array:
        """`mask` [L, A] says which actions are legal."""
        decide = functools.partial(self._decide, obs, mask)
        actions, self.explored = self.rule(Choice(obs, mask, epsilon, frames, self._rng, decide))
        return actions

    def _decide(self, obs: Array, mask: Array | None) -> Decision:
        if self._is_graphed:
            if (form := (len(obs), mask is None)) not in self._graphs:  # an `Agent`'s may vary
                self._graphs[form] = Graphed(self._recorded, self._noise)
            given = (torch.from_numpy(x) for x in (obs, mask) if x is not None)
            return Decision.by(self._graphs[form](*given).clone())
        with passes(self._noise, noise_per_row=True):
            return self._policy.act(obs, mask)

    @torch.no_grad()
    def _recorded(self, noise: Noise, *obs_and_mask: Tensor) -> Tensor:
        with passes(noise, noise_per_row=True):
            return self._policy(*obs_and_mask)

    @property
    def columns(self) -> Columns:
        """What the replay may want to know of the newest actions."""
        return {} if self.explored is None else {EXPLORED.name: self.explored}

    def end_episodes(self, ended: Array | bool) -> None:
        self._policy.reset(ended)
        self.rule.end_episodes(ended)

    def state_dict(self) -> State:
        rng = self._rng.bit_generator.state
        return {"rng": rng, "rule": self.rule.state_dict(), "explored": self.explored}

    def load_state_dict(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]
        self.rule.load_state_dict(state["rule"])
        self.explored = state["explored"]

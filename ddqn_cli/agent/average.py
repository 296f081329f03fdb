"""A moving average of a network's weights, which cancels much of the noise of single updates."""

import copy

import torch
from torch import Tensor

from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.types import State

_LONGEST_SHARE = 0.1  # of the updates so far, since early weights are soon out of date


class WeightAverage:
    """An exponential average over about `span` updates. Training never reads it."""

    def __init__(self, online: QNetwork, span: int) -> None:
        self._online, self._span, self._updates = online, span, 0
        self._network = copy.deepcopy(online).requires_grad_(False)

    @torch.no_grad()
    def update(self) -> None:
        self._updates += 1
        span = max(1, min(self._span, _LONGEST_SHARE * self._updates))
        torch._foreach_lerp_([*self._network.parameters()], [*self._online.parameters()], 1 / span)

    def remap_outputs(self, matrix: Tensor, offset: Tensor) -> None:
        self._network.dense.remap_outputs(matrix, offset)

    def network(self) -> QNetwork:
        """What is measured and not learned, such as the input's scale, is the online network's."""
        state = self._online.state_dict()
        if self._updates:
            state.update(self._network.named_parameters(remove_duplicate=False))
        self._network.load_state_dict(state)
        return self._network

    def state_dict(self) -> State:
        return {"network": self.network().state_dict(), "updates": self._updates}

    def load_state_dict(self, state: State) -> None:
        self._network.load_state_dict(state["network"])
        self._updates = state["updates"]

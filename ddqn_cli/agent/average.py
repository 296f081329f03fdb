"""A moving average of a network's weights, which cancels much of the noise of single updates."""

import copy

import torch
from torch import Tensor

from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.types import State

_LONGEST_SHARE = 0.1  # of the updates so far, since early weights are soon out of date


class WeightAverage:
    """An exponential average over about `span` updates. Training never reads it.

    If the network `is_shared` with code that may set its weights, as a reset does, the average of
    each weight that was set begins anew. Noticing that costs a copy for each update.
    """

    def __init__(self, online: QNetwork, span: int) -> None:
        self._online, self._span, self.is_shared = online, span, False
        self._network = copy.deepcopy(online).requires_grad_(False)
        self._means = _learned(self._network)
        self._updates = 0
        self._seen: list[Tensor] = []  # the online weights, as the learner left them

    @torch.no_grad()
    def update(self) -> None:
        self._updates += 1
        span = max(1, min(self._span, _LONGEST_SHARE * self._updates))
        torch._foreach_lerp_([*self._means.values()], self._newest(), 1 / span)
        self._remember()

    @torch.no_grad()
    def adopt_outside_changes(self) -> None:
        if self._seen:
            for mean, new, old in zip(
                self._means.values(), self._newest(), self._seen, strict=True
            ):
                mean.copy_(torch.where(new == old, mean, new))

    def remap_outputs(self, matrix: Tensor, offset: Tensor) -> None:
        """After the online network's."""
        self._network.dense.remap_outputs(matrix, offset)
        self._remember()

    def current_network(self) -> QNetwork:
        """What is measured and not learned, such as the input's scale, is the online network's."""
        self.adopt_outside_changes()
        state = self._online.state_dict()
        if self._updates:
            state.update(_learned(self._network, each_name=True))
        self._network.load_state_dict(state)
        return self._network

    def _newest(self) -> list[Tensor]:
        by_name = _learned(self._online)
        return [by_name[name] for name in self._means]

    def _remember(self) -> None:
        if self.is_shared:
            self._seen = [weight.detach().clone() for weight in self._newest()]

    def state_dict(self) -> State:
        return {"network": self.current_network().state_dict(), "updates": self._updates}

    def load_state_dict(self, state: State) -> None:
        """After the online network's."""
        self._network.load_state_dict(state["network"])
        self._updates = state["updates"]
        self._remember()


def _learned(network: QNetwork, each_name: bool = False) -> dict[str, Tensor]:
    """The weights, and batch normalisation's statistics, which must match them.

    A tensor that several layers share is given once, or under `each_name`.
    """
    weights = network.named_parameters(remove_duplicate=not each_name)
    buffers = network.named_buffers(remove_duplicate=not each_name)
    statistics = {name: x for name, x in buffers if name.endswith(("running_mean", "running_var"))}
    return {**dict(weights), **statistics}

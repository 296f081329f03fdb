"""Sums over priorities, for drawing in proportion to them."""

import numpy as np

from ddqn_cli.types import Array

_FAN_OUT = 32  # NumPy's cost is per call, so few wide levels beat many binary ones


class SumTree:
    """Each node is recomputed from its children, so the leaves alone decide every sum."""

    def __init__(self, size: int) -> None:
        self._levels: list[Array] = []  # leaves first; each is [nodes of the level above, fan-out]
        while not self._levels or size > 1:
            size = -(-size // _FAN_OUT)
            self._levels.append(np.zeros((size, _FAN_OUT)))

    @property
    def leaves(self) -> Array:
        return self._levels[0].reshape(-1)

    @property
    def total(self) -> float:
        return float(self._levels[-1].sum())

    def set(self, slots: Array, values: Array | float) -> None:
        self.leaves[slots] = values
        for children, parents in zip(self._levels, self._levels[1:], strict=False):
            slots = slots // _FAN_OUT
            parents.reshape(-1)[slots] = children[slots].sum(axis=1)

    def load(self, leaves: Array) -> None:
        """Into an empty tree, from its first leaf on."""
        self.leaves[: len(leaves)] = leaves
        for children, parents in zip(self._levels, self._levels[1:], strict=False):
            parents.reshape(-1)[: len(children)] = children.sum(axis=1)

    def find(self, masses: Array) -> Array:
        """The leaves at which the running sum passes `masses`. None of them is zero."""
        rows = np.arange(len(masses))
        nodes = np.zeros(len(masses), np.int64)
        for level in reversed(self._levels):
            children = level[nodes]
            ends = children.cumsum(axis=1)
            # Rounding must not carry a draw past the last child that has any mass.
            masses = np.minimum(np.maximum(masses, 0), np.nextafter(ends[:, -1], 0))
            chosen = (ends > masses[:, None]).argmax(axis=1)
            masses = masses - (ends[rows, chosen] - children[rows, chosen])
            nodes = nodes * _FAN_OUT + chosen
        return nodes

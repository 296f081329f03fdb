"""A replay sampler of your own.

ddqn train env=cartpole buffer.path=sampler:LeastReplayed buffer.kwargs.candidates=2
"""

from typing import Any

import numpy as np


class LeastReplayed:
    """Draws several candidates for each place in a batch, and takes the least replayed."""

    def __init__(self, slots: int, rng: np.random.Generator, candidates: int = 2) -> None:
        self.replays = np.full(slots, -1)  # -1 marks a slot that cannot be sampled
        self.rng, self.candidates = rng, candidates

    def add(self, slots: np.ndarray) -> None:
        self.replays[slots] = 0

    def remove(self, slots: np.ndarray) -> None:
        self.replays[slots] = -1

    def sample(self, count: int, beta: float) -> np.ndarray:
        drawn = self.rng.choice(np.flatnonzero(self.replays >= 0), (count, self.candidates))
        slots = drawn[np.arange(count), self.replays[drawn].argmin(axis=1)]
        np.add.at(self.replays, slots, 1)
        return slots

    def state_dict(self) -> dict[str, Any]:
        return {"replays": self.replays}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.replays[:] = state["replays"]

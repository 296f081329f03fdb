"""An object of the user's own within a run: seeded, blamed for its errors, and saved."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from ddqn_cli import plugins
from ddqn_cli.seeding import CPU, seeded_globals
from ddqn_cli.types import State


class Guarded:
    """Given `rng`, the global generators follow it in each call. `culprit` is its setting."""

    def __init__(
        self,
        culprit: str,
        own: Any,
        rng: np.random.Generator | None = None,
        device: torch.device = CPU,
    ) -> None:
        self.culprit, self.own, self._rng, self._device = culprit, own, rng, device

    def __call__(self, *arguments: Any) -> Any:
        return self._run(self.own, *arguments)

    def call(self, method: str, *arguments: Any) -> Any:
        """None if it has no such method."""
        function = getattr(self.own, method, None)
        return function and self._run(function, *arguments)

    def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        seeded = seeded_globals(self._rng, self._device) if self._rng else nullcontext()
        with seeded, plugins.blamed(self.culprit):
            return function(*arguments)

    def figures(self) -> dict[str, float]:
        return plugins.metrics_of(self.own, "")

    def state_dict(self) -> State:
        return self.own.state_dict() if hasattr(self.own, "state_dict") else {}

    def load_state_dict(self, state: State) -> None:
        if hasattr(self.own, "load_state_dict"):
            self.own.load_state_dict(state)

"""From gradients to new weights: clipping, and the optimiser's step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from torch import Tensor, nn

from ddqn_cli.agent import optimizers
from ddqn_cli.config.settings import Settings
from ddqn_cli.guarded import Guarded
from ddqn_cli.types import State


class Descent:
    norm: Tensor  # of the gradient before clipping, from the newest update that `measures_norm`

    def __init__(
        self,
        weights: Sequence[Tensor],
        undecayed: Sequence[Tensor],
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self._settings, self._weights = settings.optim, [*weights, *undecayed]
        self.optimizer = optimizers.make_optimizer(
            weights, settings.optim, undecayed, capturable=settings.cuda_graphs
        )
        self.is_capturable = optimizers.is_capturable(self.optimizer)
        self.measures_norm, self._skips_step = False, False
        self._own = None
        if path := settings.optim.path:
            self._own = Guarded(f"optim.name={path}", self.optimizer, rng, weights[0].device)

    def adopt(self, weights: Sequence[Tensor]) -> None:
        """Train these too, if they are new."""
        known = set(self._weights) if weights else set()
        if new := [weight for weight in weights if weight not in known]:
            self._weights += new
            self.optimizer.add_param_group({"params": new})

    def zero_grad(self) -> None:
        for weight in self._weights:
            weight.grad = None

    def clip(self) -> None:
        if self.measures_norm:
            gradients = [weight.grad for weight in self._weights if weight.grad is not None]
            self.norm = nn.utils.get_total_norm(gradients)
        if self._settings.clip_value:
            nn.utils.clip_grad_value_(self._weights, self._settings.clip_value)
        if self._settings.clip_norm:
            nn.utils.clip_grad_norm_(self._weights, self._settings.clip_norm)

    def step(self, lr: float | Tensor) -> None:
        if self._skips_step:
            return
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        if self._own:
            self._own.call("step")
        else:
            self.optimizer.step()

    @contextmanager
    def recording(self) -> Iterator[None]:
        """For a CUDA graph, which always holds the norm, and the step only if it can."""
        asked, self.measures_norm = self.measures_norm, True
        self._skips_step = not self.is_capturable
        try:
            yield
        finally:
            self.measures_norm, self._skips_step = asked, False

    def recorded_tensors(self) -> list[Tensor]:
        """Those that such a graph changes."""
        moments = (x for state in self.optimizer.state.values() for x in state.values())
        return [*self._weights, *(moments if self.is_capturable else ())]

    def state_dict(self) -> State:
        return optimizers.optimizer_state(self.optimizer, bool(self._own))

    def load_state_dict(self, state: State) -> None:
        optimizers.load_optimizer_state(self.optimizer, state, bool(self._own))

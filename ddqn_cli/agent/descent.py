"""From a loss to new weights: gradients, clipping, and the optimiser's step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from torch import Tensor, nn

from ddqn_cli.agent import optimizers
from ddqn_cli.config.settings import Settings
from ddqn_cli.guarded import Guarded
from ddqn_cli.spinning import threads_kept_apart
from ddqn_cli.types import State


class Descent:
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
        self.is_capturable = optimizers.is_capturable(self.optimizer, weights[0].device)
        self._norm: Tensor | None = None
        self._skips_step = False
        self._own = None
        if path := settings.optim.path:
            self._own = Guarded(f"optim.name={path}", self.optimizer, rng, weights[0].device)

    def adopt(self, weights: Sequence[Tensor]) -> None:
        """Train these too, if they are new."""
        known = set(self._weights) if weights else set()
        if new := [weight for weight in weights if weight not in known]:
            self._weights += new
            self.optimizer.add_param_group({"params": new})

    def backward(self, loss: Tensor) -> None:
        """Its gradients take the place of the last ones."""
        for weight in self._weights:
            weight.grad = None
        with threads_kept_apart():
            loss.backward()

    def clip(self) -> None:
        if self._settings.clip_value or self._settings.clip_norm or self._own:
            self._norm = self._present_norm()
        if self._settings.clip_value:
            nn.utils.clip_grad_value_(self._weights, self._settings.clip_value)
        if self._settings.clip_norm:
            norm = self._present_norm() if self._settings.clip_value else self.gradient_norm()
            nn.utils.clip_grads_with_norm_(self._weights, self._settings.clip_norm, norm)

    def gradient_norm(self) -> Tensor:
        """That of the newest update, before anything changed its gradient."""
        return self._present_norm() if self._norm is None else self._norm

    def _present_norm(self) -> Tensor:
        return nn.utils.get_total_norm([x.grad for x in self._weights if x.grad is not None])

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
        """For a graph, which holds the step only if it can."""
        self._skips_step = not self.is_capturable
        try:
            yield
        finally:
            self._skips_step = False

    def recorded_tensors(self) -> list[Tensor]:
        """Those that such a graph changes."""
        moments = (x for state in self.optimizer.state.values() for x in state.values())
        return [*self._weights, *(moments if self.is_capturable else ())]

    def state_dict(self) -> State:
        return optimizers.optimizer_state(self.optimizer, bool(self._own))

    def load_state_dict(self, state: State) -> None:
        optimizers.load_optimizer_state(self.optimizer, state, bool(self._own))

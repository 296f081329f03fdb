"""The update: the one place where the network changes."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from ddqn_cli import custom
from ddqn_cli.agent.acceleration import Graphed
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.agent.objectives import Sample, make_objective
from ddqn_cli.agent.optimizers import load_optimizer_state, make_optimizer, optimizer_state
from ddqn_cli.config import Settings
from ddqn_cli.errors import DivergedError
from ddqn_cli.records import Array, Batch, State
from ddqn_cli.schema import flatten

FIGURES = ("loss", "q_mean", "td_error", "grad_norm")
_NORM_EVERY = 10  # updates; a norm reads every gradient once more


class Learner:
    """Owns both networks and the optimiser. Outside `update`, both are in evaluation mode."""

    def __init__(
        self, online: QNetwork, settings: Settings, rng: np.random.Generator, bf16: bool = False
    ) -> None:
        self.online = online.eval()
        self.target = copy.deepcopy(online).requires_grad_(False)
        self._settings, self._rng, self._bf16 = settings, rng, bf16
        self._device = online.device
        with seeded_torch(rng, self._device):
            self._objective = make_objective(settings.agent, settings.loss)
        noise = online.noise_sizes()  # decay would shrink these, and end the exploring early
        weights = [w for name, w in online.named_parameters() if name not in noise]
        if isinstance(self._objective.own, nn.Module):
            weights += self._objective.own.to(self._device).parameters()
        self._weights = [*weights, *noise.values()]
        self._optimizer = make_optimizer(weights, settings.optim, [*noise.values()])
        # Summed on the device, and read only when it is time to log.
        self._sums = torch.zeros(len(FIGURES), device=self._device)
        self._summed = 0
        self._differentiate: Callable[..., tuple[Tensor, Tensor]] = self._backpropagate
        if settings.cuda_graphs:  # the optimiser stays outside, so any will do
            self._differentiate = Graphed(self._backpropagate, self._device, online.buffers())

    def update(self, batch: Batch, lr: float) -> Tensor:
        """One gradient step. Returns each transition's new priority [B], still on the device."""
        columns = (
            batch.obs,
            batch.next_obs,
            batch.action,
            batch.reward,
            batch.discount,
            batch.weight,
        )
        figures, priorities = self._differentiate(*map(torch.as_tensor, columns))
        self._descend(lr)
        self._sums[:-1] += figures
        self._summed += 1
        return priorities.clone()  # a graph overwrites its results

    def _backpropagate(
        self, obs: Tensor, next_obs: Tensor, *columns: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Set the weights' gradients. Returns the first three `FIGURES`, and priorities [B]."""
        action, reward, discount, weight = (x.to(self._device, non_blocking=True) for x in columns)
        sample = Sample(
            self.online.input(obs), action, reward, discount, self.online.input(next_obs)
        )
        with self._updating():
            verdict = self._objective(sample, self.online, self.target)
        loss = (weight * verdict.losses).mean()
        for parameter in self._weights:
            parameter.grad = None
        loss.backward()
        figures = torch.stack([loss.detach(), verdict.q.mean(), verdict.errors.mean()])
        return figures, verdict.priorities

    @contextmanager
    def _updating(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(self.online.eval)
            stack.enter_context(self.online.drawing(self._rng))
            stack.enter_context(self.target.drawing(self._rng))
            if self._settings.model.path or self._settings.loss.path:  # dropout, say
                stack.enter_context(seeded_torch(self._rng, self._device))
            if self._bf16:
                # PyTorch 2.7 would reuse the weights cast for a target, which pass no gradient.
                cast = torch.autocast(self._device.type, torch.bfloat16, cache_enabled=False)
                stack.enter_context(cast)
            yield

    def _descend(self, lr: float) -> None:
        optim = self._settings.optim
        if self._summed % _NORM_EVERY == 0:
            gradients = [weight.grad for weight in self._weights if weight.grad is not None]
            self._sums[-1] += nn.utils.get_total_norm(gradients)
        if optim.clip_value:
            nn.utils.clip_grad_value_(self._weights, optim.clip_value)
        if optim.clip_norm:
            nn.utils.clip_grad_norm_(self._weights, optim.clip_norm)
        for group in self._optimizer.param_groups:
            group["lr"] = lr
        self._optimizer.step()

    @torch.no_grad()
    def sync_target(self) -> None:
        """Move the target network `target_tau` of the way to the online one; 1 is a copy."""
        tau = self._settings.agent.target_tau
        pairs = zip(
            self.target.state_dict().values(), self.online.state_dict().values(), strict=True
        )
        for target, online in pairs:
            if not isinstance(target, Tensor):  # a user's extra state
                continue
            if tau < 1 and target.is_floating_point():
                target.lerp_(online, tau)
            else:
                target.copy_(online)

    def standardize(self, mean: Array, std: Array) -> None:
        """Standardise the input, unless `init.weights` brought statistics of its own."""
        if not self.online.input.mean.any():
            self.online.input.fit(mean, std)
            self.target.input.fit(mean, std)

    def take_figures(self) -> dict[str, float]:
        """Means over the updates since the last call, and the figures of the user's parts."""
        if not self._summed:
            return {}
        *totals, norms = self._sums.tolist()
        means = [*(x / self._summed for x in totals), norms / -(-self._summed // _NORM_EVERY)]
        self._sums.zero_()
        self._summed = 0
        return (
            dict(zip(FIGURES, means, strict=True))
            | custom.figures_of(self.online.torso, "model.")
            | custom.figures_of(self._objective.own, "loss.")
        )

    def check_finite(self) -> None:
        for name, value in flatten(self.state_dict() | {"loss": {}}).items():
            if isinstance(value, Tensor) and not value.isfinite().all():
                raise DivergedError(f"The learner's {name} is no longer finite.")

    def state_dict(self) -> State:
        return {
            "online": self.online.state_dict(),
            "target": self.target.state_dict(),
            "optimizer": optimizer_state(self._optimizer),
            "loss": custom.state_of(self._objective.own),
            "rng": self._rng.bit_generator.state,
            "sums": self._sums,
            "summed": self._summed,
        }

    def load_state_dict(self, state: State) -> None:
        self.online.load_state_dict(state["online"])
        self.target.load_state_dict(state["target"])
        load_optimizer_state(self._optimizer, state["optimizer"])
        custom.load_state(self._objective.own, state["loss"])
        self._rng.bit_generator.state = state["rng"]
        self._sums.copy_(state["sums"])
        self._summed = state["summed"]


@contextmanager
def seeded_torch(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Within, PyTorch's global generators follow `rng`. Afterwards they are as they were."""
    gpus = [device] if device.type == "cuda" else []
    seed = int(rng.integers(2**63))
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(seed)
        yield

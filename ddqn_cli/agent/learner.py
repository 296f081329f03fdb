"""The update: the one place where the network changes."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ddqn_cli import plugins
from ddqn_cli.agent.cuda_graphs import Graphed
from ddqn_cli.agent.heads import HistogramHead
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.agent.objectives import make_objective
from ddqn_cli.agent.optimizers import load_optimizer_state, make_optimizer, optimizer_state
from ddqn_cli.agent.targets import Sample
from ddqn_cli.config.fields import flatten
from ddqn_cli.config.settings import Settings
from ddqn_cli.errors import DivergedError
from ddqn_cli.seeding import seeded_globals
from ddqn_cli.types import Array, Batch, State

_NORM_EVERY = 10  # updates; a norm reads every gradient once more


class Update(NamedTuple):
    """What an update found for each transition [B], still on the device."""

    priorities: Tensor
    targets: Tensor


class Means:
    """Metrics by name. They are summed on the device, and read only when it is time to log."""

    def __init__(self) -> None:
        self._totals: dict[str, Tensor] = {}
        self.counts: dict[str, int] = {}

    def add(self, name: str, value: Tensor) -> None:
        self._totals[name] = value + self._totals.get(name, 0)
        self.counts[name] = self.counts.get(name, 0) + 1

    def pop(self) -> dict[str, float]:
        means = {name: total.item() / self.counts[name] for name, total in self._totals.items()}
        self._totals, self.counts = {}, {}
        return means

    def state_dict(self) -> State:
        return {"totals": self._totals, "counts": self.counts}

    def load_state_dict(self, state: State) -> None:
        self._totals, self.counts = dict(state["totals"]), dict(state["counts"])


class Learner:
    """Owns both networks and the optimiser. Outside `update`, both are in evaluation mode."""

    def __init__(
        self, online: QNetwork, settings: Settings, rng: np.random.Generator, bf16: bool = False
    ) -> None:
        self.online = online.eval()
        self.target = copy.deepcopy(online).requires_grad_(False)
        self.target_beyond_atoms: float | None = None  # the newest that C51 could not hold
        self.reward_unit: float | None = None  # once it has been measured
        self._settings, self._rng, self._bf16 = settings, rng, bf16
        self._device = online.device
        with seeded_globals(rng, self._device):
            self._objective = make_objective(settings.agent, settings.loss)
        if isinstance(self._objective.custom_loss, nn.Module):
            self._objective.custom_loss.to(self._device)
        noise = online.noise_sizes()  # decay would shrink these, and end the exploring early
        weights = [w for name, w in online.named_parameters() if name not in noise]
        weights += self._loss_weights()
        self._weights = [*weights, *noise.values()]
        self._optimizer = make_optimizer(weights, settings.optim, [*noise.values()])
        self._metrics = Means()
        self._gradients: Callable[..., tuple[dict[str, Tensor], Update]] = self._forward_backward
        if settings.cuda_graphs:  # the optimiser stays outside, so any will do
            self._gradients = Graphed(self._forward_backward, self._device, online.buffers())

    def update(self, batch: Batch, lr: float) -> Update:
        """One gradient step."""
        columns = [batch.obs, batch.next_obs, batch.action, batch.reward, batch.discount]
        columns += [x for x in (batch.weight, batch.mask, batch.next_mask) if x is not None]
        metrics, found = self._gradients(*map(torch.as_tensor, columns))
        self._optimizer_step(lr)
        for name, value in metrics.items():
            self._metrics.add(name, value)
        return Update(*(each.clone() for each in found))  # a graph overwrites its results

    def _forward_backward(
        self, obs: Tensor, next_obs: Tensor, *columns: Tensor
    ) -> tuple[dict[str, Tensor], Update]:
        """Set the weights' gradients. Returns the batch's metrics too."""
        overlap = self._device.type == "cuda"  # MPS would read the memory after it is freed
        moved = (column.to(self._device, non_blocking=overlap) for column in columns)
        action, reward, discount, weight, *masks = moved
        obs, next_obs = self.online.input(obs), self.online.input(next_obs)
        sample = Sample(obs, action, reward, discount, next_obs, weight, *masks)
        with self._updating():
            output = self._objective(sample, self.online, self.target)
        self._adopt_new_loss_weights()
        loss = (weight * output.losses).mean()
        for parameter in self._weights:
            parameter.grad = None
        loss.backward()
        metrics = {
            "loss": loss.detach(),
            "q_mean": output.q.mean(),
            "td_error": output.td_errors.mean(),
        }
        return metrics, Update(output.priorities, output.targets)

    def _loss_weights(self) -> list[nn.Parameter]:
        custom = self._objective.custom_loss
        weights = custom.parameters() if isinstance(custom, nn.Module) else ()
        return [weight for weight in weights if not nn.parameter.is_lazy(weight)]

    def _adopt_new_loss_weights(self) -> None:
        """A user's loss may make layers in its first call, once it has seen the shapes."""
        if weights := self._loss_weights():
            known = set(self._weights)
            if new := [weight for weight in weights if weight not in known]:
                self._weights += new
                self._optimizer.add_param_group({"params": new})

    def fit_range(self, lowest: float, highest: float) -> None:
        """Given the extremes of some updates' targets, make room for them in a histogram."""
        agent = self._settings.agent
        if agent.head == "c51" and not agent.v_min <= lowest <= highest <= agent.v_max:
            self.target_beyond_atoms = highest if highest > agent.v_max else lowest
        largest = max(highest, -lowest)
        for network in (self.online, self.target):
            if isinstance(network.head, HistogramHead) and largest > network.head.limit:
                network.dense.remap_outputs(*network.head.widen(largest))

    @contextmanager
    def _updating(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(self.online.eval)
            stack.enter_context(self.online.sample_noise(self._rng))
            stack.enter_context(self.target.sample_noise(self._rng))
            if self._settings.model.path or self._settings.loss.path:  # dropout, say
                stack.enter_context(seeded_globals(self._rng, self._device))
            if self._bf16:
                # PyTorch 2.7 would reuse the weights cast for a target, which pass no gradient.
                cast = torch.autocast(self._device.type, torch.bfloat16, cache_enabled=False)
                stack.enter_context(cast)
            yield

    def _optimizer_step(self, lr: float) -> None:
        optim = self._settings.optim
        if self._metrics.counts.get("loss", 0) % _NORM_EVERY == 0:
            gradients = [weight.grad for weight in self._weights if weight.grad is not None]
            self._metrics.add("grad_norm", nn.utils.get_total_norm(gradients))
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

    def fit_reward_unit(self, rewards: Array) -> None:
        """Count in units of the first rewards that are not 0. Until then all targets were 0."""
        if self.reward_unit is None and rewards.any():
            self.reward_unit = float(np.median(np.abs(rewards[rewards != 0])))
            self.online.head.reward_unit.fill_(self.reward_unit)
            for head in (self.online.head, self.target.head):
                if isinstance(head, HistogramHead) and not self._settings.init.weights:
                    head.scale.fill_(self.reward_unit)

    def pop_metrics(self) -> dict[str, float]:
        """Means over the updates since the last call, and the metrics of the user's parts."""
        if not (means := self._metrics.pop()):
            return {}
        return (
            means
            | plugins.metrics_of(self.online.torso, "model.")
            | plugins.metrics_of(self._objective.custom_loss, "loss.")
        )

    def check_finite(self) -> None:
        for name, value in flatten(self.state_dict() | {"loss": {}}).items():
            if isinstance(value, Tensor) and not value.isfinite().all():
                raise DivergedError(f"The learner's {name} is no longer finite.")

    def state_dict(self) -> State:
        loss = plugins.state_of(self._objective.custom_loss)
        return {
            "online": self.online.state_dict(),
            "target": self.target.state_dict(),
            "optimizer": optimizer_state(self._optimizer),
            "loss": {name: x for name, x in loss.items() if not nn.parameter.is_lazy(x)},
            "rng": self._rng.bit_generator.state,
            "reward_unit": self.reward_unit,
            "metrics": self._metrics.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        custom = self._objective.custom_loss
        if isinstance(custom, nn.Module):
            if state["loss"].keys() - self.state_dict()["loss"].keys():
                self._call_loss_on_zeros()
            lazy = {name: x for name, x in custom.state_dict().items() if nn.parameter.is_lazy(x)}
            custom.load_state_dict(lazy | state["loss"])
        elif hasattr(custom, "load_state_dict"):
            custom.load_state_dict(state["loss"])
        load_optimizer_state(self._optimizer, state["optimizer"])
        self.online.load_state_dict(state["online"])
        self.target.load_state_dict(state["target"])
        self._rng.bit_generator.state = state["rng"]
        self._metrics.load_state_dict(state["metrics"])
        self.reward_unit = state["reward_unit"]
        self.online.head.reward_unit.fill_(self.reward_unit or 1)

    def _call_loss_on_zeros(self) -> None:
        """So that it makes the layers which it had when it was saved."""
        size, task = self._settings.agent.batch_size, self.online.task
        obs = torch.from_numpy(np.zeros((size, *task.obs_shape), task.dtype))
        zeros = torch.zeros(size)
        self._forward_backward(obs, obs, zeros.long(), zeros, zeros, zeros + 1)

"""The update: the one place where the network changes."""

import copy
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ddqn_cli import plugins
from ddqn_cli.agent.average import WeightAverage
from ddqn_cli.agent.cuda_graphs import Graphed
from ddqn_cli.agent.heads import HistogramHead, WideningHistogramHead
from ddqn_cli.agent.means import Means
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.agent.noise import Noise, to_device
from ddqn_cli.agent.objectives import CustomObjective, Objective
from ddqn_cli.agent.optimizers import (
    is_capturable,
    load_optimizer_state,
    make_optimizer,
    optimizer_state,
)
from ddqn_cli.agent.own_parts import NAMES, OwnParts
from ddqn_cli.agent.side_thread import SideThread
from ddqn_cli.agent.targets import Sample
from ddqn_cli.config.fields import flatten
from ddqn_cli.config.settings import Settings
from ddqn_cli.errors import DivergedError
from ddqn_cli.seeding import seeded_globals
from ddqn_cli.types import Batch, State

_NORM_EVERY = 10  # updates; a norm reads every gradient once more


class Update(NamedTuple):
    """What an update found for each transition [B], still on the device."""

    priorities: Tensor
    targets: Tensor


class Learner:
    """Owns the networks and the optimiser. Outside `update`, they are in evaluation mode.

    With a `side` thread, `update` returns once it knows the errors, and the gradient step goes on
    there. Nothing may then touch the networks before `wait`.
    """

    def __init__(
        self,
        online: QNetwork,
        settings: Settings,
        rng: np.random.Generator,
        bf16: bool = False,
        side: SideThread | None = None,
    ) -> None:
        self.online = online.eval()
        self.target = copy.deepcopy(online).requires_grad_(False)
        span = settings.agent.average_updates
        self._average = WeightAverage(online, span) if span else None
        self.target_beyond_atoms: float | None = None  # the newest that C51 could not hold
        self.reward_unit: float | None = None  # once it has been measured
        self.side = side or SideThread()
        self._settings, self._rng, self._bf16 = settings, rng, bf16
        self._device, self._noise = online.device, Noise(rng, online.device)
        with seeded_globals(rng, self._device):
            self._own = OwnParts(settings, online)
        self._objective: Objective | CustomObjective = Objective(settings.agent, self.side)
        if settings.loss.path:
            self._objective = CustomObjective(settings.loss.path, self._own.by_name["loss"])
        noise = online.noise_sizes()  # decay would shrink these, and end the exploring early
        weights = [w for name, w in online.named_parameters() if name not in noise]
        weights += self._own.weights()
        self._weights = [*weights, *noise.values()]
        self.optimizer = make_optimizer(
            weights, settings.optim, [*noise.values()], capturable=settings.cuda_graphs
        )
        self._metrics, self._runs_own_code = Means(), bool(settings.update_code)
        self._descent: Future[None] | None = None
        self._graph = None
        if settings.cuda_graphs:
            self._graph = Graphed(self._whole_update, self._noise, self._changing_tensors)

    def update(self, batch: Batch, lr: float) -> Update:
        """One gradient step."""
        self.wait()
        if self._average:
            self._average.adopt_outside_changes()
        columns = [batch.obs, batch.next_obs, batch.action, batch.reward, batch.discount]
        columns += [x for x in (batch.weight, batch.mask, batch.next_mask) if x is not None]
        tensors = map(torch.as_tensor, columns)
        logs_norm = self._metrics.counts.get("loss", 0) % _NORM_EVERY == 0
        if self._graph:
            metrics, norm, found = self._graph(torch.tensor(lr), *tensors)
            if not is_capturable(self.optimizer):
                self._step(lr)
            if self._average:
                self._average.update()
            self._metrics.add(metrics | ({"grad_norm": norm} if logs_norm else {}))
            return Update(*(each.clone() for each in found))  # a graph overwrites its results
        loss, metrics, found = self._forward(self._noise, *tensors)
        self._metrics.add(metrics)
        self._descent = self.side.start(self._descend, loss, lr, logs_norm)
        return found

    def wait(self) -> None:
        """Until the newest gradient step has been taken."""
        if self._descent:
            self._descent.result()

    def share_network(self) -> None:
        """From now on, other code may set the online network's weights between updates."""
        if self._average:
            self._average.is_shared = True

    def policy_network(self) -> QNetwork:
        """The network that is evaluated and saved as weights, as it stands now."""
        return self._average.current_network() if self._average else self.online

    def _forward(
        self, noise: Noise, obs: Tensor, next_obs: Tensor, *columns: Tensor
    ) -> tuple[Tensor, dict[str, Tensor], Update]:
        """The batch's loss, its metrics, and what was found for each transition."""
        action, reward, discount, weight, *masks = (to_device(x, self._device) for x in columns)
        obs, next_obs = self.online.input(obs), self.online.input(next_obs)
        with self._updating(noise):
            batch = Sample(obs, action, reward, discount, next_obs, weight, *masks)
            batch = self._own.transformed(batch)
            output = self._objective(batch, self.online, self.target)
            loss = (batch.weight * output.losses).mean()
            metrics = {
                "loss": loss.detach(),
                "q_mean": output.q.mean(),
                "td_error": output.td_errors.mean(),
            }
            if self._settings.aux.path:
                features = (output.prediction or self.online.predict(batch.obs)).features
                aux = self._own.aux_loss(batch, features, self.online, self.target)
                loss, metrics["aux.loss"] = loss + aux, aux.detach()
        self._adopt_new_weights()
        return loss, metrics, Update(output.priorities, output.targets)

    def _descend(self, loss: Tensor, lr: float, logs_norm: bool) -> None:
        self._backward(loss)
        if logs_norm:
            self._metrics.add({"grad_norm": self._gradient_norm()})
        self._clip()
        self._step(lr)
        if self._average:
            self._average.update()

    def _whole_update(
        self, noise: Noise, lr: Tensor, *columns: Tensor
    ) -> tuple[dict[str, Tensor], Tensor, Update]:
        """The same steps, as a graph records them."""
        loss, metrics, found = self._forward(noise, *columns)
        self._backward(loss)
        norm = self._gradient_norm()
        self._clip()
        if is_capturable(self.optimizer):
            self._step(lr)
        return metrics, norm, found

    def _changing_tensors(self) -> list[Tensor]:
        moments = (x for state in self.optimizer.state.values() for x in state.values())
        recorded = moments if is_capturable(self.optimizer) else ()
        return [*self._weights, *self.online.buffers(), *recorded]

    def _backward(self, loss: Tensor) -> None:
        for weight in self._weights:
            weight.grad = None
        loss.backward()

    def _gradient_norm(self) -> Tensor:
        return nn.utils.get_total_norm([w.grad for w in self._weights if w.grad is not None])

    def _clip(self) -> None:
        optim = self._settings.optim
        if optim.clip_value:
            nn.utils.clip_grad_value_(self._weights, optim.clip_value)
        if optim.clip_norm:
            nn.utils.clip_grad_norm_(self._weights, optim.clip_norm)

    def _step(self, lr: float | Tensor) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        with ExitStack() as stack:
            if path := self._settings.optim.path:
                stack.enter_context(seeded_globals(self._rng, self._device))
                stack.enter_context(plugins.blamed(f"optim.name={path}"))
            self.optimizer.step()

    def _adopt_new_weights(self) -> None:
        if weights := self._own.weights():
            known = set(self._weights)
            if new := [weight for weight in weights if weight not in known]:
                self._weights += new
                self.optimizer.add_param_group({"params": new})

    def fit_range(self, lowest: float, highest: float) -> None:
        """Given the extremes of some updates' targets, make room for them in a histogram."""
        agent = self._settings.agent
        if agent.head == "c51" and not agent.v_min <= lowest <= highest <= agent.v_max:
            self.target_beyond_atoms = highest if highest > agent.v_max else lowest
        largest = max(highest, -lowest)
        for network in (self.online, self.target):
            if isinstance(network.head, WideningHistogramHead) and largest > network.head.limit:
                remapping = network.head.widen(largest)
                network.dense.remap_outputs(*remapping)
                if self._average and network is self.online:
                    self._average.remap_outputs(*remapping)

    @contextmanager
    def _updating(self, noise: Noise) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(self.online.eval)
            stack.enter_context(self.online.sample_noise(noise))
            stack.enter_context(self.target.sample_noise(noise))
            if self._runs_own_code:  # dropout, say
                stack.enter_context(seeded_globals(self._rng, self._device))
            if self._bf16:
                # PyTorch 2.7 would reuse the weights cast for a target, which pass no gradient.
                cast = torch.autocast(self._device.type, torch.bfloat16, cache_enabled=False)
                stack.enter_context(cast)
            yield

    @torch.no_grad()
    def sync_target(self) -> None:
        """Move the target network `target_tau` of the way to the online one; 1 is a copy."""
        self.wait()
        tau = self._settings.agent.target_tau
        newest = self.online.state_dict()
        for name, target in self.target.state_dict().items():
            if not isinstance(target, Tensor):  # a user's extra state
                continue
            if tau < 1 and target.is_floating_point():
                target.lerp_(newest[name], tau)
            else:
                target.copy_(newest[name])

    def set_reward_unit(self, unit: float, rescales: bool) -> None:
        """If it `rescales`, a histogram's bins count in that unit too."""
        self.reward_unit = unit
        self.online.head.reward_unit.fill_(unit)
        for head in (self.online.head, self.target.head):
            if rescales and isinstance(head, HistogramHead):
                head.rescale(unit)

    def pop_metrics(self) -> dict[str, float]:
        """Means over the updates since the last call, and the metrics of the user's parts."""
        if not (means := self._metrics.pop()):
            return {}
        means |= plugins.metrics_of(self.online.torso, "model.")
        return means | plugins.metrics_of(self.optimizer, "optim.") | self._own.metrics()

    def check_finite(self) -> None:
        ours = {key: state for key, state in self.state_dict().items() if key not in NAMES}
        for name, value in flatten(ours).items():
            if isinstance(value, Tensor) and not value.isfinite().all():
                raise DivergedError(f"The learner's {name} is no longer finite.")

    def state_dict(self) -> State:
        return {
            "online": self.online.state_dict(),
            "target": self.target.state_dict(),
            **({"average": self._average.state_dict()} if self._average else {}),
            "optimizer": optimizer_state(self.optimizer, bool(self._settings.optim.path)),
            **self._own.state_dict(),
            "rng": self._rng.bit_generator.state,
            "reward_unit": self.reward_unit,
            "metrics": self._metrics.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        if self._own.lack_layers_of(state):
            self._forward_on_zeros()
        self._own.load_state_dict(state)
        load_optimizer_state(self.optimizer, state["optimizer"], bool(self._settings.optim.path))
        self.online.load_state_dict(state["online"])
        self.target.load_state_dict(state["target"])
        if self._average:
            self._average.load_state_dict(state["average"])
        self._rng.bit_generator.state = state["rng"]
        self._metrics.load_state_dict(state["metrics"])
        self.reward_unit = state["reward_unit"]
        self.online.head.reward_unit.fill_(self.reward_unit or 1)

    def _forward_on_zeros(self) -> None:
        """So that the user's parts make the layers which they had when they were saved."""
        size, task = self._settings.agent.batch_size, self.online.task
        obs = torch.from_numpy(np.zeros((size, *task.obs_shape), task.dtype))
        zeros = torch.zeros(size)
        self._forward(self._noise, obs, obs, zeros.long(), zeros, zeros, zeros + 1)

"""The update: the one place where the network changes."""

import copy

import torch
from torch import Tensor, nn

from ddqn_cli.agent.losses import LOSSES, td_target
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.agent.optimizers import load_optimizer_state, make_optimizer, optimizer_state
from ddqn_cli.config import AgentSettings, OptimSettings, flatten
from ddqn_cli.errors import DivergedError
from ddqn_cli.records import Array, Batch, State

FIGURES = ("loss", "q_mean", "td_error")


class Learner:
    """Owns both networks and the optimiser. Outside `update`, both are in evaluation mode."""

    def __init__(
        self, online: QNetwork, agent: AgentSettings, optim: OptimSettings, bf16: bool = False
    ) -> None:
        self.online = online.eval()
        self.target = copy.deepcopy(online).requires_grad_(False)
        self._agent, self._optim, self._bf16 = agent, optim, bf16
        self._device = online.device
        self._weights = list(online.parameters())
        self._optimizer = make_optimizer(self._weights, optim)
        # Summed on the device, and read only when it is time to log.
        self._sums = torch.zeros(len(FIGURES), device=self._device)
        self._summed = 0

    def update(self, batch: Batch, lr: float) -> Tensor:
        """One gradient step. Returns the size of each TD error [B], still on the device."""
        obs, next_obs = self.online.input(batch.obs), self.online.input(batch.next_obs)
        action, reward, discount, weight = (
            torch.from_numpy(column).to(self._device, non_blocking=True)
            for column in (batch.action, batch.reward, batch.discount, batch.weight)
        )

        with torch.no_grad():
            target_q = self._forward(self.target, next_obs)
            chooser_q = self._forward(self.online, next_obs) if self._agent.double else target_q
            target = td_target(reward, discount, chooser_q, target_q)
        q = self._forward(self.online.train(), obs).gather(1, action.unsqueeze(1)).squeeze(1)
        self.online.eval()
        loss = (weight * LOSSES[self._agent.loss](q, target)).mean()
        self._descend(loss, lr)

        with torch.no_grad():
            errors = (q - target).abs()
            self._sums += torch.stack([loss, q.mean(), errors.mean()])
            self._summed += 1
        return errors

    def _forward(self, network: QNetwork, obs: Tensor) -> Tensor:
        if not self._bf16:
            return network(obs)
        with torch.autocast(self._device.type, torch.bfloat16):
            return network(obs)

    def _descend(self, loss: Tensor, lr: float) -> None:
        self._optimizer.zero_grad()
        loss.backward()
        if self._optim.clip_value:
            nn.utils.clip_grad_value_(self._weights, self._optim.clip_value)
        if self._optim.clip_norm:
            nn.utils.clip_grad_norm_(self._weights, self._optim.clip_norm)
        self._optimizer.param_groups[0]["lr"] = lr
        self._optimizer.step()

    @torch.no_grad()
    def sync_target(self) -> None:
        """Move the target network `target_tau` of the way to the online one; 1 is a copy."""
        tau = self._agent.target_tau
        pairs = zip(
            self.target.state_dict().values(), self.online.state_dict().values(), strict=True
        )
        for target, online in pairs:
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
        """Means over the updates since the last call; empty if there was none."""
        if not self._summed:
            return {}
        means = [total / self._summed for total in self._sums.tolist()]
        self._sums.zero_()
        self._summed = 0
        return dict(zip(FIGURES, means, strict=True))

    def check_finite(self) -> None:
        for name, value in flatten(self.state_dict()).items():
            if isinstance(value, Tensor) and not value.isfinite().all():
                raise DivergedError(f"The learner's {name} is no longer finite.")

    def state_dict(self) -> State:
        return {
            "online": self.online.state_dict(),
            "target": self.target.state_dict(),
            "optimizer": optimizer_state(self._optimizer),
            "sums": self._sums,
            "summed": self._summed,
        }

    def load_state_dict(self, state: State) -> None:
        self.online.load_state_dict(state["online"])
        self.target.load_state_dict(state["target"])
        load_optimizer_state(self._optimizer, state["optimizer"])
        self._sums.copy_(state["sums"])
        self._summed = state["summed"]

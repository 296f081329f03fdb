"""What an update minimises: the settings' target and loss, or the user's own."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ddqn_cli import plugins
from ddqn_cli.agent import losses
from ddqn_cli.agent.heads import Target
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.config.settings import AgentSettings, LossSettings
from ddqn_cli.errors import UsageError


@dataclass(frozen=True)
class Sample:
    """A batch of n-step transitions on the device. A user's loss is given this too."""

    obs: Tensor  # scaled, as the networks take them
    action: Tensor  # [B]
    reward: Tensor  # [B] the discounted sum of up to n rewards
    discount: Tensor  # [B] multiplies the value of next_obs; 0 after a termination
    next_obs: Tensor
    weight: Tensor  # [B] importance weights, by which the learner multiplies the losses


class Verdict(NamedTuple):
    """For each transition [B]. Only the losses carry a gradient."""

    losses: Tensor
    q: Tensor
    errors: Tensor  # the size of the TD error
    priorities: Tensor
    targets: Tensor  # the values that q is pulled towards


class Objective:
    own: Any = None  # the user's loss, if that is what this is

    def __init__(self, agent: AgentSettings) -> None:
        self._agent = agent
        clips_errors = agent.head == "q" and agent.loss == "huber"
        self._weighs_first = clips_errors and agent.weigh_before_clip

    def __call__(self, batch: Sample, online: QNetwork, target_network: QNetwork) -> Verdict:
        with torch.no_grad():
            target = self._target(batch, online, target_network)
        outputs, fractions = online.train().predict(batch.obs)
        head, taken = online.head, losses.of_actions(outputs, batch.action)
        if share := self._agent.advantage_learning:  # Baird 1999; Bellemare et al. 2016
            gap = losses.action_gap(head.mean(head.returns(outputs.detach())), batch.action)
            target = target._replace(reward=target.reward - share * gap)
        with torch.no_grad():
            q = head.mean(head.returns(taken))
            targets = target.reward + target.discount * head.mean(target.following)
            errors = (q - targets).abs()
        if self._weighs_first:
            each = losses.huber_of_weighted(taken.squeeze(1), targets, batch.weight)
        else:
            each = head.losses(taken, fractions, target)
        return Verdict(each, q, errors, each.detach() if head.distributional else errors, targets)

    def _target(self, batch: Sample, online: QNetwork, target_network: QNetwork) -> Target:
        agent, head = self._agent, target_network.head
        returns = head.returns(target_network.predict(batch.next_obs).outputs)
        if not agent.munchausen:
            chooser_q = online(batch.next_obs) if agent.double else head.mean(returns)
            return Target(batch.reward, batch.discount, losses.greedy_return(chooser_q, returns))
        temperature, alpha = agent.munchausen_temperature, agent.munchausen_alpha
        bonus = losses.munchausen_bonus(target_network(batch.obs), batch.action, temperature, alpha)
        following, entropy = losses.soft_return(head.mean(returns), returns, temperature)
        return Target(batch.reward + bonus + batch.discount * entropy, batch.discount, following)


class UsersObjective:
    """`loss(batch, online, target)`: a function, or an instance of a class."""

    def __init__(self, path: str, kwargs: dict[str, Any]) -> None:
        self._path, named = path, plugins.load(path, "loss.path")
        if inspect.isfunction(named):
            plugins.check_arguments(named, "loss", "batch", "online", "target", **kwargs)
            self.own = functools.partial(named, **kwargs)
        else:
            self.own = plugins.make(path, "loss", Callable, **kwargs)  # type: ignore[arg-type]

    def __call__(self, batch: Sample, online: QNetwork, target_network: QNetwork) -> Verdict:
        with torch.no_grad():
            q = online(batch.obs).gather(1, batch.action.unsqueeze(1)).squeeze(1)
        with plugins.blamed(f"loss.path={self._path}"):
            result = self.own(batch, online.train(), target_network)
        each, errors = result if isinstance(result, tuple) else (result, result)
        if not all(isinstance(x, Tensor) and x.shape == q.shape for x in (each, errors)):
            found = list(each.shape) if isinstance(each, Tensor) else type(each).__name__
            raise UsageError(
                f"loss.path={self._path} must return a loss for each transition, of shape "
                f"{list(q.shape)}, or those and their TD errors. Do not average them. "
                f"Its losses were {found}."
            )
        errors = errors.detach().abs().float()
        return Verdict(each, q, errors, errors, targets=q)


def make_objective(agent: AgentSettings, loss: LossSettings) -> Objective | UsersObjective:
    return UsersObjective(loss.path, loss.kwargs) if loss.path else Objective(agent)

"""What an update minimises: the target and the loss that the settings name."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor

from ddqn_cli.agent import losses, targets
from ddqn_cli.agent.heads import Target
from ddqn_cli.agent.networks import Prediction, QNetwork
from ddqn_cli.agent.targets import Sample
from ddqn_cli.config.settings import AgentSettings


class Losses(NamedTuple):
    """For each transition [B]. Only `each` carries a gradient."""

    each: Tensor
    q: Tensor
    td_errors: Tensor  # their sizes
    priorities: Tensor
    targets: Tensor  # the values that q is pulled towards


@runtime_checkable
class Objective(Protocol):
    """A part that has these methods takes the place of `TemporalDifference`."""

    def target_of(self, batch: Sample) -> Any: ...

    def predict(self, batch: Sample) -> Prediction | None: ...

    def losses(self, batch: Sample, target: Any, prediction: Any) -> Losses: ...


class TemporalDifference:
    def __init__(self, agent: AgentSettings, online: QNetwork, target: QNetwork) -> None:
        self._agent, self._online, self._target = agent, online, target
        self._rule = _target_rule(agent)
        clips_errors = agent.head == "q" and agent.loss == "huber"
        self._weighs_first = clips_errors and agent.weigh_before_clip

    def target_of(self, batch: Sample) -> Target:
        return self._rule(batch, self._online, self._target)

    def predict(self, batch: Sample) -> Prediction:
        return self._online.predict(batch.obs)

    def losses(self, batch: Sample, target: Target, prediction: Prediction) -> Losses:
        online, head, outputs = self._online, self._online.head, prediction.outputs
        taken = online.choices.take(outputs, batch.action)
        with torch.no_grad():
            q = head.mean(head.values(taken))
            if share := self._agent.advantage_learning:
                best = online.choices.best(online.q_values(outputs), batch.mask)
                gap = head.mean(online.values_at(outputs, best)) - q
                gap = gap.clamp(min=0).minimum(head.reward_unit)
                target = targets.with_advantage_learning(target, gap, share)
            wanted = target.reward + target.discount * head.mean(target.next_values)
            errors = (q - wanted).abs()
        if self._weighs_first:
            each = losses.huber_of_weighted(taken.squeeze(1), wanted, batch.weight)
        else:
            each = head.losses(taken, prediction.fractions, target, wanted)
        return Losses(each, q, errors, each.detach() if head.distributional else errors, wanted)


def _target_rule(agent: AgentSettings) -> Callable[[Sample, QNetwork, QNetwork], Target]:
    if agent.munchausen:
        temperature, alpha = agent.munchausen_temperature, agent.munchausen_alpha
        return functools.partial(targets.munchausen_target, temperature=temperature, alpha=alpha)
    return targets.double_dqn_target if agent.double else targets.dqn_target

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
        head, taken = self._online.head, losses.take_actions(prediction.outputs, batch.action)
        with torch.no_grad():
            if share := self._agent.advantage_learning:
                every_q = head.mean(head.values(prediction.outputs))
                q = every_q.gather(1, batch.action.unsqueeze(1)).squeeze(1)
                gap = losses.action_gap(every_q, q, batch.mask, head.reward_unit)
                target = targets.with_advantage_learning(target, gap, share)
            else:
                q = head.mean(head.values(taken))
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

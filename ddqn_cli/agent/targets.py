"""The targets that a Q-value is pulled towards. Shapes: B batch, A actions, N outputs each.

The target network runs first in each, since both networks draw their noise from one generator.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from ddqn_cli.agent import losses
from ddqn_cli.agent.heads import Target
from ddqn_cli.agent.networks import QNetwork, Seen


@dataclass(frozen=True)
class Sample:
    """A batch of n-step transitions on the device. A user's loss is given this too."""

    obs: Seen  # scaled, as the networks take them
    action: Tensor  # [B], or [B, choices]
    reward: Tensor  # [B] the discounted sum of up to n rewards
    discount: Tensor  # [B] multiplies the value of next_obs; 0 after a termination
    next_obs: Seen
    weight: Tensor  # [B] importance weights, by which the learner multiplies the losses
    mask: Tensor | None = None  # [B, A] the legal actions, if the task says which
    next_mask: Tensor | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)  # those that parts have added

    @classmethod
    def of(cls, columns: dict[str, Any]) -> "Sample":
        own = {name: columns[name] for name in cls.__dataclass_fields__ if name in columns}
        return cls(**own, columns={name: x for name, x in columns.items() if name not in own})


def dqn_target(batch: Sample, online: QNetwork, target: QNetwork) -> Target:
    """DQN: the target network chooses the next action, and values it."""
    prediction = target.predict(batch.next_obs)
    next_action = target.choices.best(target.to_choose_by(prediction), batch.next_mask)
    return Target(batch.reward, batch.discount, target.values_at(prediction.outputs, next_action))


def double_dqn_target(batch: Sample, online: QNetwork, target: QNetwork) -> Target:
    """Double DQN: the online network chooses the next action, and the target network values it."""
    outputs = target.predict(batch.next_obs).outputs  # [B, A, N]
    next_action = online.choices.best(online(batch.next_obs), batch.next_mask)
    return Target(batch.reward, batch.discount, target.values_at(outputs, next_action))


def munchausen_target(
    batch: Sample, online: QNetwork, target: QNetwork, temperature: float, alpha: float
) -> Target:
    """Munchausen DQN: a soft maximum of the next values, and a bonus for the policy's choice."""
    next_values = target.values(batch.next_obs)  # [B, A, N]
    q = losses.legal_only(target(batch.obs), batch.mask)
    next_q = losses.legal_only(target.head.mean(next_values), batch.next_mask)
    bonus = losses.munchausen_bonus(q, batch.action, temperature, alpha)
    soft_value, entropy = losses.soft_value(next_q, next_values, temperature)
    return Target(batch.reward + bonus + batch.discount * entropy, batch.discount, soft_value)


def with_advantage_learning(target: Target, gap: Tensor, share: float) -> Target:
    """Lower by a share of each action's gap [B] to the best one (Bellemare et al. 2016)."""
    return target._replace(reward=target.reward - share * gap)

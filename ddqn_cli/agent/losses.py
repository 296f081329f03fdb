"""The maths of an update, as pure functions. Shapes: B batch, A actions."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional


def td_target(reward: Tensor, discount: Tensor, chooser_q: Tensor, target_q: Tensor) -> Tensor:
    """The bootstrap target [B], from the next state's Q-values [B, A].

    `chooser_q` picks the action and `target_q` values it. In DQN they are the same; in Double DQN
    the online network chooses.
    """
    choice = chooser_q.argmax(dim=1, keepdim=True)
    return reward + discount * target_q.gather(1, choice).squeeze(1)


def huber(prediction: Tensor, target: Tensor) -> Tensor:
    """Losses [B] whose slope is the error clipped to [-1, 1]: DQN's error clipping."""
    return functional.huber_loss(prediction, target, reduction="none")


def squared(prediction: Tensor, target: Tensor) -> Tensor:
    return functional.mse_loss(prediction, target, reduction="none")


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"huber": huber, "mse": squared}

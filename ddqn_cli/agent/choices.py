"""Actions among a network's outputs. Shapes: B batch, A outputs, C choices, N numbers in each."""

import torch
from torch import Tensor, nn

from ddqn_cli.agent.losses import legal_only, take_actions
from ddqn_cli.agent.purity import pure
from ddqn_cli.types import TaskSpec


@pure
class OneChoice(nn.Module):
    """Each action has an output, and actions [B] are their numbers."""

    def best(self, q: Tensor, mask: Tensor | None = None) -> Tensor:
        return legal_only(q, mask).argmax(dim=1)

    def take(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """The outputs [B, N] for these actions, from all [B, A, N]."""
        return take_actions(outputs, actions)


@pure
class SeveralChoices(OneChoice):
    """Each option of each choice has an output, and actions [B, C] name one for each choice.

    The options' departures from the mean add up, so each choice can be made by itself.
    """

    options: Tensor
    owners: Tensor

    def __init__(self, task: TaskSpec) -> None:
        super().__init__()
        owners = [choice for choice, size in enumerate(task.choices) for _ in range(size)]
        self.register_buffer("options", torch.tensor(task.options), persistent=False)
        self.register_buffer("owners", torch.tensor(owners), persistent=False)

    def best(self, q: Tensor, mask: Tensor | None = None) -> Tensor:
        by_choice = legal_only(q, mask).index_select(1, self.options.flatten())
        return self.options[:, 0] + by_choice.unflatten(1, self.options.shape).argmax(dim=2)

    def take(self, outputs: Tensor, actions: Tensor) -> Tensor:
        taken = outputs.gather(1, actions.unsqueeze(2).expand(-1, -1, outputs.shape[2]))
        return taken.sum(dim=1) - (len(self.options) - 1) * outputs.mean(dim=1)

    def with_best_of_others(self, q: Tensor, best: Tensor, value: Tensor) -> Tensor:
        """q [B, A], moved so that each of the `best` [B, C] has their joint `value` [B]."""
        return q - q.gather(1, best).index_select(1, self.owners) + value.unsqueeze(1)


def make_choices(task: TaskSpec) -> OneChoice:
    return SeveralChoices(task) if task.choices else OneChoice()

"""Layers that a board's moves share. Shapes: B batch, A actions, M cells or columns, F features.

Plain dense layers learn each move's value apart. Here one layer reads the convolutions' output at
every move's own place, so a threat that is learned in one place is known in all.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from ddqn_cli.agent.layers import OutputStream
from ddqn_cli.agent.purity import pure
from ddqn_cli.agent.torsos import activation
from ddqn_cli.config.settings import ModelSettings
from ddqn_cli.types import TaskSpec

if TYPE_CHECKING:
    from ddqn_cli.agent.networks import Dense

_PLACED = 128  # features, about, that the dense layers get from known places, and not pooled


def moves_have_places(task: TaskSpec, model: ModelSettings) -> bool:
    """Whether the actions are a grid's columns, or its cells and perhaps a pass."""
    shape = (task.parts or [task])[0].input_shape
    keeps_size = model.padded and {stride for _, _, stride in model.convs} == {1}
    if not (model.per_move and keeps_size) or model.pool_size or model.path or len(shape) < 3:
        return False
    _, height, width = shape
    return not task.choices and len(task.actions) in (width, height * width, height * width + 1)


@pure
class BoardDense(nn.Module):
    """In place of `Dense`. That, made for a number of features, gets the places' pooled ones."""

    def __init__(
        self, task: TaskSpec, size: int, model: ModelSettings, dense: Callable[[int], "Dense"]
    ) -> None:
        super().__init__()
        _, height, width = (task.parts or [task])[0].input_shape
        self._rows = height if len(task.actions) == width else 1  # in one place
        self._places, self._width = height * width // self._rows, model.per_move
        self._passes = len(task.actions) - self._places
        self._placed = min(self._width, -(-_PLACED // self._places))
        inputs = self._rows * model.convs[-1][0]
        self._board = self._places * inputs
        beside = task.parts[1].input_shape[0] if task.parts else 0
        self.local = nn.Sequential(
            nn.Linear(inputs + beside, self._width), nn.LayerNorm(self._width), activation(model)
        )
        self.whole = dense(2 * self._width + self._places * self._placed + beside)
        last = nn.Linear(self._width, size, bias=False)
        last.weight.detach().mul_(model.output_gain)
        self.moves = OutputStream(last)
        self.shared_size = self.whole.shared_size + self._places * self._width

    def trunk(self, features: Tensor) -> Tensor:
        """The dense layers' features, and then those of each place, from the torso's [B, F]."""
        board, beside = features[:, : self._board], features[:, self._board :]
        places = board.unflatten(1, (self._rows, self._places, -1)).transpose(1, 2).flatten(2)
        if beside.shape[1]:  # such as the seat
            places = torch.cat([places, beside[:, None].expand(-1, self._places, -1)], dim=2)
        local = self.local(places)  # [B, M, F]
        whole = [
            local.amax(dim=1),
            local.mean(dim=1),
            local[..., : self._placed].flatten(1),
            beside,
        ]
        return torch.cat([self.whole.trunk(torch.cat(whole, dim=1)), local.flatten(1)], dim=1)

    def forward(self, features: Tensor) -> Tensor:
        whole, local = features.tensor_split([self.whole.shared_size], dim=1)
        moves = self.moves(local.unflatten(1, (self._places, -1)))
        return self.whole(whole) + functional.pad(moves, (0, 0, 0, self._passes))

    @torch.no_grad()
    def remap_outputs(self, matrix: Tensor, offset: Tensor) -> None:
        self.whole.remap_outputs(matrix, offset)
        (weight,) = self.moves.parameters()
        weight.copy_(matrix @ weight)

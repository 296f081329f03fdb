"""Named columns: what a transition may carry besides its frame, action and reward.

Whoever declares a column fills it in `Transitions.columns`. The replay stores it, and it arrives
under its name in `Batch.columns` and in the update's batch.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from ddqn_cli.types import Array


class Use(Enum):
    """What sampling makes of a column along an n-step return."""

    STATE = auto()  # it describes an observation: a batch has NAME and next_NAME
    SUMMED = auto()  # a batch has its discounted sum, as it has the rewards'
    FACTOR = auto()  # it multiplies the step's discount
    STRETCH = auto()  # a batch of stretches has it for each of their steps
    STOP = auto()  # a return ends before a step at which it is true


@dataclass(frozen=True)
class Column:
    """A transition that is given no value holds 0, or 1 if it is a factor."""

    name: str
    use: Use
    dtype: str = "<f4"
    shape: tuple[int, ...] = ()

    @property
    def field(self) -> tuple[str, str, tuple[int, ...]]:
        """Its place in a row of the replay."""
        return self.name, self.dtype, self.shape

    def packed(self, values: Array) -> Array:
        return values

    def unpacked(self, stored: Array) -> Array:
        return stored


class MaskColumn(Column):
    """The legal actions, stored as a bit for each illegal one."""

    def __init__(self, actions: int) -> None:
        super().__init__("mask", Use.STATE, "?", (actions,))

    @property
    def field(self) -> tuple[str, str, tuple[int, ...]]:
        return "illegal", "u1", (-(-self.shape[0] // 8),)

    def packed(self, values: Array) -> Array:
        return np.packbits(~values, axis=-1)

    def unpacked(self, stored: Array) -> Array:
        return np.unpackbits(stored, axis=-1, count=self.shape[0]) == 0


EXPLORED = Column("explored", Use.STOP, "?")  # the action was a random one
MEMORY = "memory"  # the state in which the agent came to an observation
TURN = Column("turn", Use.FACTOR, "i1")  # -1 if the other player moves next, whose gain is a loss

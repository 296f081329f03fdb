"""Which stored transitions are replayed, and with what weight."""

from typing import Any, Protocol

import numpy as np

from ddqn_cli import plugins
from ddqn_cli.errors import UsageError
from ddqn_cli.guarded import Guarded
from ddqn_cli.replay.sum_tree import SumTree
from ddqn_cli.seeding import seeded_globals
from ddqn_cli.types import Array, State


class Sampler(Protocol):
    """Draws among the slots that the buffer has added and not yet removed."""

    def add(self, slots: Array) -> None: ...

    def remove(self, slots: Array) -> None: ...

    def sample(self, count: int, beta: float) -> tuple[Array, Array]:
        """Slots, and their importance weights under the exponent `beta`."""

    def update_priorities(self, slots: Array, errors: Array) -> None: ...

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...


class UniformSampler:
    def __init__(self, slots: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._present = np.zeros(slots, bool)
        self._reach = 0  # no slot from here on has ever been added

    def add(self, slots: Array) -> None:
        self._present[slots] = True
        self._reach = max(self._reach, int(slots.max(initial=-1)) + 1)

    def remove(self, slots: Array) -> None:
        self._present[slots] = False

    def sample(self, count: int, beta: float) -> tuple[Array, Array]:
        slots = self._rng.integers(self._reach, size=count)
        missed = ~self._present[slots]
        while missed.any():
            slots[missed] = self._rng.integers(self._reach, size=missed.sum())
            missed = ~self._present[slots]
        return slots, np.ones(count, np.float32)

    def update_priorities(self, slots: Array, errors: Array) -> None:
        """Errors make no difference here."""

    def state_dict(self) -> State:
        rng = self._rng.bit_generator.state
        return {"rng": rng, "admitted": self._present[: self._reach], "reach": self._reach}

    def load_state_dict(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]
        self._present[: len(state["admitted"])] = state["admitted"]
        self._reach = state["reach"]


class PrioritizedSampler:
    """Proportional prioritization (Schaul et al. 2016), with weights normalised in the batch."""

    def __init__(self, slots: int, alpha: float, floor: float, rng: np.random.Generator) -> None:
        self._alpha, self._floor, self._rng = alpha, floor, rng
        self._tree = SumTree(slots)  # holds priority ** alpha
        self._largest = 1.0

    def add(self, slots: Array) -> None:
        self._tree.set(slots, self._largest)

    def remove(self, slots: Array) -> None:
        self._tree.set(slots, 0.0)

    def sample(self, count: int, beta: float) -> tuple[Array, Array]:
        # One draw from each of `count` equal parts of the total.
        shares = (np.arange(count) + self._rng.random(count)) / count
        slots = self._tree.find(shares * self._tree.total)
        masses = self._tree.leaves[slots]
        return slots, ((masses.min() / masses) ** beta).astype(np.float32)

    def update_priorities(self, slots: Array, errors: Array) -> None:
        masses = (np.abs(errors, dtype=np.float64) + self._floor) ** self._alpha
        self._largest = max(self._largest, float(masses.max()))
        self._tree.set(slots, masses)

    def state_dict(self) -> State:
        rng = self._rng.bit_generator.state
        reach = np.flatnonzero(self._tree.leaves).max(initial=-1) + 1  # the rest may be vast
        return {"rng": rng, "masses": self._tree.leaves[:reach], "largest": self._largest}

    def load_state_dict(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]
        self._tree.load(state["masses"])
        self._largest = state["largest"]


class OwnSampler:
    """The user's `Name(slots, rng, **kwargs)`, which needs only `add`, `remove` and `sample`."""

    def __init__(
        self, path: str, kwargs: dict[str, Any], slots: int, rng: np.random.Generator
    ) -> None:
        self._rng, self._present = rng, np.zeros(slots, bool)
        with seeded_globals(rng):
            own = plugins.make(path, "buffer", object, slots, rng, **kwargs)
        self._own = Guarded(f"buffer.path={path}", own, rng)
        if missing := [name for name in ("add", "remove", "sample") if not hasattr(own, name)]:
            raise UsageError(f"buffer.path={path} is no sampler: it lacks the method {missing[0]}.")

    def add(self, slots: Array) -> None:
        self._present[slots] = True
        self._tell("add", slots)

    def remove(self, slots: Array) -> None:
        slots = slots[self._present[slots]]
        self._present[slots] = False
        self._tell("remove", slots)

    def update_priorities(self, slots: Array, errors: Array) -> None:
        self._tell("update_priorities", slots, errors)

    def _tell(self, method: str, slots: Array, *more: Array) -> None:
        if len(slots):
            self._own.call(method, slots, *more)

    def sample(self, count: int, beta: float) -> tuple[Array, Array]:
        drawn = self._own.call("sample", count, beta)
        slots, weights = map(
            np.asarray, drawn if isinstance(drawn, tuple) else (drawn, [1] * count)
        )
        fits = slots.shape == weights.shape == (count,) and slots.dtype.kind in "iu"
        fits = fits and 0 <= slots.min() <= slots.max() < len(self._present)
        if not (fits and self._present[slots].all()):
            raise UsageError(
                f"{self._own.culprit} must return {count} slots that were added and not yet "
                f"removed, or those and their importance weights. It returned {drawn}."
            )
        return slots.astype(np.int64), weights.astype(np.float32)

    def figures(self) -> dict[str, float]:
        return self._own.figures()

    def state_dict(self) -> State:
        rng = self._rng.bit_generator.state
        return {"rng": rng, "present": self._present, "own": self._own.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]
        self._present[:] = state["present"]
        self._own.load_state_dict(state["own"])

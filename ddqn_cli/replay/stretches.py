"""A replay for an agent with memory. A batch is made of stretches of consecutive steps."""

from typing import Any

import numpy as np

from ddqn_cli.columns import MEMORY
from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.types import Array, Batch


class StretchReplay(ReplayBuffer):
    """The sampler draws each stretch's first step. A stretch may run on into the next episode.

    A batch holds the stretches' observations once, with the steps that their returns reach. In
    place of a column of observations NAME, it has NAME_at, their places among those.
    """

    def sample(self, size: int, n_step: int, gamma: float, beta: float) -> Batch:
        layout = self.layout
        firsts, weight = self.sampler.sample(-(-size // layout.stretch), beta)
        slots = self._shifted(firsts[:, None], np.arange(layout.horizon + 1))
        places = np.arange(slots.size).reshape(slots.shape)[:, : layout.stretch]
        # Nothing was done at an episode's last frame, so the stretch's first step counts twice.
        places = np.where(self._rows["playable"][slots.take(places)], places, places[:, :1]).ravel()
        columns, lengths = self._transitions(slots.take(places), n_step, gamma)
        seen: dict[str, Any] = {
            "stretches_obs": self._frames.observations(self._stacks(slots.ravel())),
            MEMORY: self._rows[MEMORY][slots],
            **{f"{name}_at": places + steps for name, steps in self._looks(lengths).items()},
        }
        return Batch(firsts, columns | seen | {"weight": weight.repeat(layout.stretch)})

    def update_priorities(self, slots: Array, errors: Array) -> None:
        super().update_priorities(slots, errors.reshape(len(slots), -1).mean(axis=1))

"""Where the replay's frames are kept."""

import numpy as np

from ddqn_cli.records import Array


class FrameStore:
    """Plain frames in main memory. The system hands over pages only as they are first written."""

    def __init__(self, slots: int, shape: tuple[int, ...], dtype: str) -> None:
        self._frames = np.zeros((slots, *shape), dtype)

    def write(self, slots: Array, frames: Array) -> None:
        self._frames[slots] = frames

    def gather(self, slots: Array) -> Array:
        return self._frames.take(slots, axis=0)

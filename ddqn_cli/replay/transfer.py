"""Filling a new replay from an old run's, whose lanes and capacity may differ."""

from collections.abc import Iterable

import numpy as np

from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.types import Array, Block


def copy_into(blocks: Iterable[Block], written: Array, oldest: Array, replay: ReplayBuffer) -> None:
    """Lay the old lanes end to end, and give each new lane an equal stretch of that.

    `blocks` come lane by lane and in order; rows from `oldest` to `written` are taken. Wherever
    play is cut in two, the rows whose stack or next frame lies beyond the cut are never sampled.
    """
    ends = np.cumsum(written - oldest)
    share = -(-int(ends[-1]) // replay.layout.lanes)
    history = replay.layout.task.frame_stack - 1
    for block in blocks:
        numbers = block.start + np.arange(len(block.rows))
        held = numbers >= oldest[block.lane]
        numbers, frames, rows = numbers[held], block.frames[held], block.rows[held]

        lanes, place = np.divmod(ends[block.lane] - written[block.lane] + numbers, share)
        before = np.minimum(place, numbers - oldest[block.lane])
        after = np.minimum(share - 1 - place, written[block.lane] - 1 - numbers)
        rows["playable"] &= (before >= np.minimum(rows["age"], history)) & (after > 0)
        for lane in np.unique(lanes).tolist():
            replay.extend(lane, frames[lanes == lane], rows[lanes == lane])

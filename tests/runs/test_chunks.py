from pathlib import Path

import numpy as np

from ddqn_cli.runs.chunks import read_blocks, still_needed, write_chunks
from ddqn_cli.types import Block


def block(lane, start):
    return Block(lane, start, np.full((5, 3, 3), start, np.uint8), np.arange(5))


def test_a_second_save_at_one_frame_count_keeps_the_first_ones_chunk():
    entries = write_chunks(Path(), 100, [block(0, 0)]) + write_chunks(Path(), 100, [block(0, 5)])
    assert [each.frames.max() for each in read_blocks(Path(), entries)] == [0, 5]


def test_a_chunk_is_needed_until_every_lane_has_overwritten_it():
    entries = write_chunks(Path(), 100, [block(0, 0), block(1, 2)])
    assert still_needed(entries, oldest=np.array([5, 6])) == entries
    assert still_needed(entries, oldest=np.array([5, 7])) == []

import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddqn_cli.replay.frames import CompressedFrames, DeviceFrames, PlainFrames
from ddqn_cli.training.build import open_lanes
from tests.support import HARD, ddqn, results, settings_for

SLOTS = 12
STORES = {
    "compressed": CompressedFrames,
    "tensor": lambda *size: DeviceFrames(*size, "cpu"),
    "cuda": lambda *size: DeviceFrames(*size, "cuda"),
}


@pytest.mark.parametrize(
    "kind", ["compressed", "tensor", pytest.param("cuda", marks=pytest.mark.gpu)]
)
@given(
    shape=st.sampled_from([(1,), (5,), (6, 7), (4, 4, 3)]),
    dtype=st.sampled_from(["uint8", "float32"]),
    stack=st.integers(1, 5),
    seed=st.integers(0, 99),
)
def test_a_store_gives_what_the_plain_one_gives(kind, shape, dtype, stack, seed):
    rng = np.random.default_rng(seed)
    plain, other = PlainFrames(SLOTS, shape, dtype), STORES[kind](SLOTS, shape, dtype)
    for count in (SLOTS, 5, 0, 1):
        slots = rng.permutation(SLOTS)[:count]
        frames = (rng.random((count, *shape)) * rng.choice([2, 256])).astype(dtype)
        for store in (plain, other):
            store.write(slots, frames)
        frames[:] = 0  # a store keeps a copy
        asked = rng.integers(SLOTS, size=(stack, 9))
        assert other.gather(asked).tobytes() == plain.gather(asked).tobytes()
        assert other.observations(asked).tolist() == plain.observations(asked).tolist()


def test_a_busy_games_frames_shrink_to_under_a_fifth():
    store = CompressedFrames(300, (84, 84), "uint8")
    with open_lanes(settings_for("env=enduro", "model=nature").env, 1) as (lane,):
        lane.start(0)
        for slot in range(300):
            lane.step(1)
            store.write(np.array([slot]), lane.frames[-1][None])
    assert sum(map(sys.getsizeof, store._packed)) / 300 < 84 * 84 / 5


def test_the_store_changes_nothing_even_across_resumes(straight, stop_at, capsys):
    stop_at(700, "train", *HARD, "buffer.store=compressed", "run.dir=run")
    assert "compressed" in capsys.readouterr().out
    stop_at(1300, "resume", "run", "buffer.store=plain")
    assert ddqn("resume", "run", "buffer.store=compressed") == 0
    assert results(Path("run")) == results(straight)

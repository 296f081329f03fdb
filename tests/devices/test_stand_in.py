"""The device code, on a pretend GPU."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from torch.utils import backend_registration

from tests.devices import on_stand_in
from tests.support import slow

pytestmark = pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this PyTorch takes no device that is written in Python",
)
TINY = ["threads=1", "deterministic=true", "schedule=smoke", "schedule.frames=160", "log.every=0"]
TINY += ["schedule.warmup=80", "schedule.update_every=8", "schedule.target_every=32"]
TINY += ["env.num_envs=2", "buffer.capacity=120", "agent.batch_size=4", "agent.n_step=2"]
TINY += ["eval.every=100%", "eval.episodes=1", "checkpoint.every=120", "model.hidden=[4]"]
TINY += ["env.max_episode_frames=20", "schedule.epsilon=0.01"]
SCREEN = ["env.screen_size=16", "model.convs=[[2,4,3]]"]


@pytest.fixture(scope="module")
def apart():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda *call: pool.submit(*call).result()


def test_the_stand_in_refuses_what_a_gpu_would(apart):
    assert apart(on_stand_in.mistakes_refused) == [True] * 6


@pytest.mark.parametrize(
    "keys",
    [
        "recipe=strong buffer.store=device",
        "recipe=prioritized",
        "recipe=rainbow",
        "recipe=btr",
        "env=cartpole buffer.store=device",  # without it, so small a network stays on the CPU
        *slow("recipe=quick", "recipe=dqn model.norm=batch", "recipe=qr_dqn", "recipe=iqn"),
    ],
)
def test_a_run_lives_its_whole_life_on_a_device_and_waits_twice_in_a_step(keys, apart, tmp_path):
    is_atari = "cartpole" not in keys
    keys = [*keys.split(), *TINY, *SCREEN * is_atari]
    device, is_exact, statuses, waits = apart(on_stand_in.whole_life, tmp_path, keys, not is_atari)
    assert (device, is_exact, set(statuses)) == ("pretend", True, {0})
    # For any greedy actions, and for the errors after the emulators' step. Curiosity adds one.
    assert max(waits) == (2 if is_atari else 3)

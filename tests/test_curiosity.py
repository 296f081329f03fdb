from pathlib import Path

import numpy as np
import pytest

from ddqn_cli import load_policy
from ddqn_cli.agent.cells import Cells
from ddqn_cli.types import TaskSpec
from tests.hard_tasks import Lock
from tests.support import GYM, SMOKE, ddqn, network, record, results, settings_for, slow, train

LOCK = ["env.id=tests.hard_tasks:Lock", "threads=1", "device=cpu", "eval.every=100%"]


def cells_after(frames):
    """`frames` are [steps, lanes, inputs]."""
    cells = Cells(TaskSpec(frames.shape[2:], 1, ("a",), "float32"), are_pictures=False)
    for step in frames:
        cells.watch(step)
    return lambda seen: cells(np.float32(seen))[0]


def test_noise_makes_no_new_cells_and_a_place_never_seen_does():
    rng = np.random.default_rng(0)

    def noisy(place, *shape):
        return np.eye(20)[place] + rng.normal(0, 0.02, (*shape, 20))

    cells = cells_after(noisy(0, 100, 16))
    assert np.unique_counts(cells(noisy(0, 500))).counts.max() > 490
    assert not set(cells(noisy(7, 50))) & set(cells(noisy(0, 50)))


def test_cells_of_a_smooth_path_do_not_depend_on_its_unit():
    path = np.sin(np.arange(1200) / 30).reshape(-1, 1, 1)
    counts = [len(set(cells_after(path * unit)(path[:, 0] * unit))) for unit in (1e-6, 1, 1e6)]
    assert 5 < counts[0] == counts[1] == counts[2] < 30


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0, 0.03])
def test_it_opens_a_lock_that_chance_never_would_and_adds_nothing_to_the_values(noise):
    keys = [f"env.kwargs.noise={noise}", "env.kwargs.dials=12", "schedule.frames=24k"]
    run = train(Path("run"), *keys, base=LOCK)  # by chance, once in 531,441 episodes
    assert record(run)["score"] == 1
    first, _ = Lock(12, noise).reset(seed=0)
    assert 0.7 < load_policy(run, trust=True).q_values(first).max() < 1  # it tends to 0.995 ** 11


def test_the_saved_policy_holds_nothing_of_it():
    keys = [*GYM, *LOCK, "schedule.frames=600"]
    curious, plain = (train(Path(x), f"agent.curiosity={x}", base=keys) for x in "10")
    assert network(curious).keys() == network(plain).keys()


@pytest.mark.parametrize("keys", [[*GYM, *LOCK], *slow(([*SMOKE, "env.num_envs=3"],))])
def test_a_resume_is_exact_once_cells_are_counted(keys, stop_at):
    skip = settings_for(*keys).env.frame_skip
    keys = [*keys, "agent.curiosity=1", f"schedule.frames={1600 * skip}"]
    stop_at(1300 * skip, "train", *keys, "run.dir=stopped")
    assert ddqn("resume", "stopped", "trust=true") == 0
    assert results(Path("stopped")) == results(train(Path("whole"), base=keys))


def test_it_is_on_for_gymnasium_tasks_unless_the_user_explores():
    def is_on(*keys):
        return any(weight for _, weight in settings_for(*keys).agent.curiosity)

    assert is_on("env=cartpole")
    assert not is_on("env=pong")
    assert not is_on("env=cartpole", "explore.path=boltzmann:Boltzmann")

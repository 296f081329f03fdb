"""Under our own recipes, values are expected returns, however large or uneven the rewards."""

from pathlib import Path

import numpy as np
import pytest

from ddqn_cli import load_policy
from tests.support import column, results, resumed_copy, slow, train

QUIET = ["threads=1", "device=cpu", "eval.every=0"]
UNWIDENED = [*QUIET, "agent.advantage_learning=0"]  # so that the worse action keeps its value
STATES = np.random.default_rng(0).uniform(-1, 1, (200, 2))


def values_of(run):
    return load_policy(run, trust=True).q_values(STATES).mean(axis=0)


@pytest.mark.parametrize("keys", ["recipe=classic", "agent.head=q", *slow("recipe=smoke")])
def test_a_gamble_is_worth_its_mean(keys):
    """Its median is 0, and priorities that are only partly corrected would make it about 20."""
    task = ["env.id=tests.tasks:Gamble", "env.kwargs.sure=15", "env.kwargs.chance=0.1"]
    pace = ["schedule=classic", "schedule.frames=6k", "schedule.epsilon=1", "optim.lr=0.004"]
    run = train(Path("run"), *task, *pace, *keys.split(), base=UNWIDENED)
    assert values_of(run) == pytest.approx([15, 10], abs=4)  # seeds give 7.4 to 13.5


def test_the_default_tells_two_huge_rewards_apart():
    task = ["env.id=tests.tasks:Gamble", "env.kwargs={sure:50000,prize:100000,chance:1}"]
    run = train(Path("run"), *task, "schedule.frames=6k", base=UNWIDENED)
    assert values_of(run) == pytest.approx([50_000, 100_000], rel=0.1)


@pytest.mark.parametrize("reward", [1, *slow(-1)])
def test_the_atari_defaults_values_climb_past_its_first_bins_and_resume_exactly(reward):
    task = ["env.id=tests.tasks:Steady", f"env.kwargs.reward={reward}", "env.clip_rewards=true"]
    pace = ["schedule.frames=4k", "schedule.update_every=4", "schedule.target_every=8"]
    keys = ["recipe=smoke", "agent.gamma=0.997", "checkpoint.every=95%"]
    run = train(Path("run"), *task, *pace, *keys, base=QUIET)
    assert column(run, "metrics", "q_mean")[-1] == pytest.approx(reward / 0.003, rel=0.15)
    assert results(resumed_copy(run)) == results(run)

from pathlib import Path

import numpy as np
import pytest

from ddqn_cli.envs.base import TimeStep
from ddqn_cli.envs.batch import Lane, Step
from ddqn_cli.training.evaluation import play, summed_returns
from ddqn_cli.training.networks import make_network
from ddqn_cli.types import TaskSpec
from tests.support import FORK, ddqn, rows, settings_for, train


class Lottery:
    """Lasts from 1 to 20 steps, by its seed, and pays the number of the action."""

    task, snapshot = TaskSpec((42, 42), 4, ("0", "1", "2")), b""

    def reset(self, seed, snapshot=None):
        self.left = seed % 20 + 2
        return self.step(0)

    def step(self, action):
        self.left -= 1
        return TimeStep(np.zeros((42, 42), np.uint8), float(action), self.left == 0, False, 0)


def evaluate(lanes, **limits):
    s = settings_for()
    network = make_network(Lottery.task, s.model, s.agent, 0, "cpu")
    lanes = [Lane(Lottery(), s.env) for _ in range(lanes)]
    return play(network, lanes, np.random.default_rng(0), epsilon=0.5, gamma=0.9, **limits)


@pytest.mark.parametrize("lanes", [3, 20])
def test_lanes_do_not_favour_short_games(lanes):
    alone = evaluate(1, episodes=7)
    assert len(alone.episodes) == 7
    assert len(set(alone.scores)) > 3
    together = evaluate(lanes, episodes=7)
    assert together.episodes == alone.episodes
    assert together.summary() == pytest.approx(alone.summary(), abs=1e-5)


def test_a_return_stops_at_a_lost_life_and_goes_on_past_a_cap():
    steps = [Step(1, False, False, None), Step(2, True, False, None), Step(4, False, True, None)]
    assert summed_returns(steps, gamma=0.5, rest=10) == ((1 + 1) + 2 + (4 + 5), 0.5)


def test_a_frame_budget_plays_whole_games_and_at_least_one():
    assert evaluate(1, frames=1) == evaluate(1, episodes=1)
    lengths = [game.length for game in evaluate(1, frames=300).episodes]
    assert sum(lengths[:-1]) < 300 <= sum(lengths)


def test_no_evaluation_begins_an_episode_with_a_seed_that_was_used_before(monkeypatch):
    seeds, start = [], Lane.start
    monkeypatch.setattr("ddqn_cli.commands.train.find_baselines", lambda *_: {})
    monkeypatch.setattr(Lane, "start", lambda lane, seed: seeds.append(seed) or start(lane, seed))
    run = train(Path("run"), "schedule.frames=480", base=FORK)
    assert ddqn("evaluate", run, "episodes=5", "trust=true") == 0
    seeds = [seed for seed in seeds if seed >= 5]  # the others only pass over a case
    assert len(set(seeds)) == len(seeds) == 8 + len(rows(run, "episodes")) + 2 * 2 + 5

import numpy as np
import pytest
import torch

from ddqn_cli.agent.actor import Actor
from ddqn_cli.agent.exploration import EpsilonGreedy
from ddqn_cli.errors import DivergedError
from ddqn_cli.training.networks import make_network
from ddqn_cli.types import TaskSpec
from tests.support import settings_for

OBS = np.zeros((400, 42, 42, 4), np.uint8)


@pytest.fixture
def network():
    s = settings_for()
    return make_network(TaskSpec((42, 42), 4, tuple("abcdefghij")), s.model, s.agent, 0, "cpu")


def test_each_lane_explores_by_its_own_draw(network):
    actor = Actor(network, EpsilonGreedy(network.task), np.random.default_rng(0))
    (greedy,) = set(actor.act(OBS, epsilon=0))
    actions = actor.act(OBS, epsilon=0.5)
    assert (actions != greedy).mean() == pytest.approx(0.45, abs=0.07)
    assert len(set(actions)) == 10


def test_a_random_action_is_held_for_n_steps_with_odds_of_one_in_n_squared(network):
    actor = Actor(network, EpsilonGreedy(network.task, hold=3), np.random.default_rng(0))
    (greedy,) = set(actor.act(OBS, epsilon=0))
    first = actor.act(OBS, epsilon=1)
    later = np.array([actor.act(OBS, epsilon=0) for _ in range(3)])[:, first != greedy]
    held = later == first[first != greedy]
    assert held.mean(axis=1) == pytest.approx([13 / 49, 4 / 49, 0], abs=0.05)  # 36 : 9 : 4
    assert (held | (later == greedy)).all()


def test_a_network_that_gives_nan_does_not_act(network):
    next(network.parameters()).detach().fill_(torch.nan)
    with pytest.raises(DivergedError):
        Actor(network, EpsilonGreedy(network.task), np.random.default_rng(0)).act(
            OBS[:1], epsilon=0
        )


def test_a_held_action_ends_with_its_episode(network):
    actor = Actor(network, EpsilonGreedy(network.task, hold=32), np.random.default_rng(0))
    (greedy,) = set(actor.act(OBS, epsilon=0))
    actor.act(OBS, epsilon=1)
    actor.end_episodes(ended := np.arange(len(OBS)) < 200)
    actions = actor.act(OBS, epsilon=0)
    assert set(actions[ended]) == {greedy}
    assert (actions[~ended] != greedy).mean() == pytest.approx(0.34, abs=0.1)

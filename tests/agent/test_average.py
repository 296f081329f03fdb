import numpy as np
import pytest
import torch

from ddqn_cli.agent.actor import q_values
from tests.agent.test_learner import make_batch, make_learner, weights_of


def test_the_average_follows_the_weights_closely_at_first_and_then_over_its_span():
    learner, expected = make_learner("agent.average_updates=3"), 0
    for count in range(1, 51):
        learner.update(make_batch(count), lr=0.01)
        span = np.clip(count / 10, 1, 3)
        expected += (weights_of(learner.online) - expected) / span
        assert weights_of(learner.policy_network()) == pytest.approx(expected, abs=1e-5)
    assert not torch.allclose(expected, weights_of(learner.online), atol=1e-3)


def test_before_any_update_the_policy_is_whatever_the_online_network_was_given():
    learner, other = make_learner(), make_learner(seed=1).online
    other.input.fit(np.full((7, 7), 9.0), np.ones((7, 7)))
    learner.online.load_state_dict(other.state_dict())
    obs = make_batch().obs
    assert np.array_equal(q_values(learner.policy_network(), obs), q_values(other, obs))


def test_the_average_keeps_its_values_when_the_histogram_widens():
    learner, batch = make_learner("agent.advantage_learning=0"), make_batch()
    batch = batch._replace(reward=batch.reward + 10, discount=0 * batch.discount)
    for _ in range(150):
        learner.update(batch, lr=0.03)
    before = q_values(learner.policy_network(), batch.obs)
    learner.fit_range(0, 150)
    assert learner.policy_network().head.limit == 200
    taken = np.arange(16), batch.action
    after = q_values(learner.policy_network(), batch.obs)
    assert after[taken] == pytest.approx(before[taken], rel=0.1)

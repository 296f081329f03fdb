import numpy as np
import pytest
import torch
from torch.nn.utils import prune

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


def trained(*overrides, is_shared=False):
    learner = make_learner(*overrides)
    if is_shared:
        learner.share_network()
    for count in range(40):
        learner.update(make_batch(count), lr=0.01)
    return learner


def test_a_weight_that_a_callback_sets_begins_its_average_anew():
    learner = trained(is_shared=True)
    before = learner.policy_network().torso[0].bias.clone()
    learner.online.torso[0].bias.data[0] = 7
    assert learner.policy_network().torso[0].bias.tolist() == [7, *before[1:].tolist()]

    learner.online.torso[0].bias.data[1] = 9
    learner.update(make_batch(), lr=0.01)
    assert learner.policy_network().torso[0].bias[1].item() == pytest.approx(9, abs=0.01)


def test_a_callback_that_sets_nothing_leaves_the_average_as_it_is():
    alone, watched = trained(), trained(is_shared=True)
    for learner in (alone, watched):
        learner.fit_range(0, 150)
        learner.update(make_batch(), lr=0.01)
    assert torch.equal(weights_of(alone.policy_network()), weights_of(watched.policy_network()))


def test_pruning_which_reorders_the_weights_reaches_the_average_and_the_target():
    learner = trained(is_shared=True)
    prune.remove(prune.l1_unstructured(learner.online.dense.trunk[0], "weight", 0.5), "weight")
    learner.update(make_batch(), lr=0)
    learner.sync_target()
    for network in (learner.policy_network(), learner.target):
        assert (network.dense.trunk[0].weight == 0).float().mean() == 0.5


def test_the_statistics_of_batch_normalisation_are_averaged_with_the_weights():
    learner = trained("model.norm=batch", "agent.average_updates=4")
    before = learner.policy_network().torso[1].running_mean.clone()
    learner.update(make_batch(), lr=0.01)
    expected = before.lerp(learner.online.torso[1].running_mean, 1 / 4)
    assert learner.policy_network().torso[1].running_mean == pytest.approx(expected)

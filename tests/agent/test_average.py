import numpy as np
import pytest
import torch
from torch.nn.utils import prune

from ddqn_cli.agent.policy import GreedyPolicy
from tests.agent.test_learner import make_batch, make_engine, weights_of, widen


def q_values(network, obs):
    return GreedyPolicy(network).act(obs).q


def test_the_average_follows_the_weights_closely_at_first_and_then_over_its_span():
    engine, expected = make_engine("agent.average_updates=3"), 0
    for count in range(1, 51):
        engine.update(make_batch(count), lr=0.01)
        span = np.clip(count / 10, 1, 3)
        expected += (weights_of(engine.online) - expected) / span
        assert weights_of(engine.policy_network()) == pytest.approx(expected, abs=1e-5)
    assert not torch.allclose(expected, weights_of(engine.online), atol=1e-3)


def test_before_any_update_the_policy_is_whatever_the_online_network_was_given():
    engine, other = make_engine(), make_engine(seed=1).online
    other.input.fit(np.full((7, 7), 9.0), np.ones((7, 7)))
    engine.online.load_state_dict(other.state_dict())
    obs = make_batch().columns["obs"]
    assert np.array_equal(q_values(engine.policy_network(), obs), q_values(other, obs))


def test_the_average_keeps_its_values_when_the_histogram_widens():
    engine, batch = make_engine("agent.advantage_learning=0"), make_batch(reward=10, discount=0)
    for _ in range(150):
        engine.update(batch, lr=0.03)
    before = q_values(engine.policy_network(), batch.columns["obs"])
    widen(engine, 150)
    assert engine.policy_network().head.limit == 200
    taken = np.arange(16), batch.columns["action"]
    after = q_values(engine.policy_network(), batch.columns["obs"])
    assert after[taken] == pytest.approx(before[taken], rel=0.1)


def trained(*overrides, is_shared=False):
    engine = make_engine(*overrides)
    if is_shared:
        engine.share_network()
    for count in range(40):
        engine.update(make_batch(count), lr=0.01)
    return engine


def test_a_weight_that_a_callback_sets_begins_its_average_anew():
    engine = trained(is_shared=True)
    before = engine.policy_network().torso[0].bias.clone()
    engine.online.torso[0].bias.data[0] = 7
    assert engine.policy_network().torso[0].bias.tolist() == [7, *before[1:].tolist()]

    engine.online.torso[0].bias.data[1] = 9
    engine.update(make_batch(), lr=0.01)
    assert engine.policy_network().torso[0].bias[1].item() == pytest.approx(9, abs=0.01)


def test_a_callback_that_sets_nothing_leaves_the_average_as_it_is():
    alone, watched = trained(), trained(is_shared=True)
    for engine in (alone, watched):
        widen(engine, 150)
        engine.update(make_batch(), lr=0.01)
    assert torch.equal(weights_of(alone.policy_network()), weights_of(watched.policy_network()))


def test_pruning_which_reorders_the_weights_reaches_the_average_and_the_target():
    engine = trained(is_shared=True)
    prune.remove(prune.l1_unstructured(engine.online.dense.trunk[0], "weight", 0.5), "weight")
    engine.update(make_batch(), lr=0)
    engine.sync_target()
    for network in (engine.policy_network(), engine.learner.target):
        assert (network.dense.trunk[0].weight == 0).float().mean() == 0.5


def test_the_statistics_of_batch_normalisation_are_averaged_with_the_weights():
    engine = trained("model.norm=batch", "agent.average_updates=4")
    before = engine.policy_network().torso[1].running_mean.clone()
    engine.update(make_batch(), lr=0.01)
    expected = before.lerp(engine.online.torso[1].running_mean, 1 / 4)
    assert engine.policy_network().torso[1].running_mean == pytest.approx(expected)

import numpy as np
import pytest

from ddqn_cli.replay.samplers import PrioritizedSampler


def sampler_with(priorities):
    sampler = PrioritizedSampler(100, alpha=0.6, floor=1e-12, rng=np.random.default_rng(0))
    sampler.update_priorities(np.arange(len(priorities)), np.array(priorities, np.float32))
    return sampler


def test_worked_probabilities_and_weights():
    slots, weights = sampler_with([1, 2, 3, 4]).sample(100_000, beta=0.4)
    shares = np.bincount(slots) / len(slots)
    assert shares == pytest.approx([0.148230, 0.224674, 0.286555, 0.340542], abs=3e-5)
    by_slot = [weights[slots == slot][0] for slot in range(4)]
    assert by_slot == pytest.approx([1, 0.846745, 0.768229, 0.716978], abs=1e-6)


def test_weights_are_normalised_within_the_batch():
    sampler = sampler_with([1, 2, 3, 4])
    sampler.remove(np.array([0, 2]))
    slots, weights = sampler.sample(10, beta=0.4)
    assert (slots[0], slots[-1]) == (1, 3)
    assert [weights[0], weights[-1]] == pytest.approx([1, 0.846745], abs=1e-6)


def test_a_new_transition_gets_the_largest_priority_ever_seen():
    sampler = sampler_with([9, 1])
    sampler.update_priorities(np.array([0]), np.array([1.0]))
    sampler.add(np.array([2]))
    assert sampler.state_dict()["masses"][:3] == pytest.approx([1, 1, 9**0.6])

import pytest
import torch

from ddqn_cli.agent.networks import dueling
from ddqn_cli.build import make_network
from ddqn_cli.records import Task
from tests.support import settings_for


def nature(*overrides, seed=0):
    s = settings_for("recipe=dqn", *overrides)
    return make_network(Task((84, 84), 4, tuple("abcdef")), s.model, s.agent, seed, "cpu")


@pytest.mark.parametrize(
    ("override", "count"),
    [
        ("seed=0", 1_687_206),
        ("agent.dueling=true", 3_293_863),
        ("agent.shared_bias=true", 1_687_201),
    ],
)
def test_the_nature_network_has_the_published_size(override, count):
    assert sum(weight.numel() for weight in nature(override).parameters()) == count


def test_dueling_takes_its_mean_over_actions_not_the_batch():
    q = dueling(torch.tensor([[2.0], [0.0]]), torch.tensor([[1.0, 2, 6], [100, 100, 100]]))
    assert q.tolist() == [[0, 1, 5], [0, 0, 0]]


def test_first_weights_follow_the_seed_and_leave_the_global_generator_alone():
    before = torch.get_rng_state()
    first, again, other = (next(nature(seed=seed).parameters()) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert 0.99 / 16 < first.abs().max() <= 1 / 16  # uniform within 1 / sqrt(4 * 8 * 8)
    assert torch.equal(before, torch.get_rng_state())

import numpy as np
import pytest
import torch

from ddqn_cli.agent.networks import dueling, passes
from ddqn_cli.agent.noise import Noise
from ddqn_cli.training.networks import make_network
from ddqn_cli.types import TaskSpec
from tests.support import settings_for


def nature(*overrides, seed=0, recipe="dqn"):
    s = settings_for(f"recipe={recipe}", *overrides)
    return make_network(TaskSpec((84, 84), 4, tuple("abcdef")), s.model, s.agent, seed, "cpu")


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


@pytest.mark.parametrize(
    ("recipe", "count", "features"), [("der", 54_496, 576), ("btr", 389_024, 2304)]
)
def test_the_convolutions_have_the_published_size(recipe, count, features):
    torso = nature(recipe=recipe).torso
    assert sum(weight.numel() for weight in torso.parameters()) == count
    assert torso(torch.zeros(1, 4, 84, 84)).shape == (1, features)


def test_spectral_norm_is_on_the_residual_convolutions_alone():
    network = nature(recipe="btr")
    for weight in network.parameters():
        weight.detach().mul_(5)  # a plain convolution may begin with a norm near 1
    convs = [x for x in network.modules() if isinstance(x, torch.nn.Conv2d)]
    norms = [torch.linalg.matrix_norm(conv.weight.flatten(1), 2).item() for conv in convs]
    assert [abs(norm - 1) < 0.15 for norm in norms] == [False, True, True, True, True] * 3


def test_dueling_takes_its_mean_over_actions_not_the_batch():
    value, advantages = torch.tensor([[2.0], [0.0]]), torch.tensor([[1.0, 2, 6], [100, 100, 100]])
    assert dueling(value[..., None], advantages[..., None])[..., 0].tolist() == [
        [0, 1, 5],
        [0, 0, 0],
    ]


@pytest.mark.parametrize(("per_row", "distinct"), [(False, 1), (True, 3)])
def test_lanes_get_noise_of_their_own_and_evaluation_gets_none(per_row, distinct):
    network, obs = nature(recipe="der"), torch.ones(3, 4, 84, 84)
    plain = network(obs)
    with passes(Noise(np.random.default_rng(0), network.device), per_row):
        first, second = network(obs), network(obs)
    assert len(first[:, 0].round(decimals=5).unique()) == distinct
    assert not torch.equal(first, second)
    assert torch.equal(network(obs), plain)


def test_first_weights_follow_the_seed_and_leave_the_global_generator_alone():
    before = torch.get_rng_state()
    first, again, other = (next(nature(seed=seed).parameters()) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert 0.99 / 16 < first.abs().max() <= 1 / 16  # uniform within 1 / sqrt(4 * 8 * 8)
    assert torch.equal(before, torch.get_rng_state())

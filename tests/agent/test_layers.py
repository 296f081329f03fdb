import pytest
import torch

from ddqn_cli.agent.layers import FractionEmbedding, MaxPoolTo, NoisyLinear


@pytest.mark.parametrize(("sigma", "expected"), [(0.5, 0.008929), (0.1, 0.001786)])
def test_worked_start_of_a_noisy_layer(sigma, expected):
    layer = NoisyLinear(3136, 64, sigma)
    assert layer.weight.abs().max().item() == pytest.approx(0.017857, abs=2e-6)
    for sigmas in (layer.weight_sigma, layer.bias_sigma):
        assert sigmas.unique().item() == pytest.approx(expected, abs=1e-6)


def test_worked_factorised_noise():
    layer = NoisyLinear(2, 2, sigma=2**0.5).requires_grad_(False)  # every sigma is 1
    layer.weight.zero_()
    layer.bias.zero_()
    layer.noise = torch.tensor([[4, -1, 0.25, -9]])
    bias = layer(torch.zeros(1, 2))
    assert bias.tolist() == [[0.5, -3]]
    assert (layer(torch.eye(2)) - bias).T.tolist() == [[1, -0.5], [-6, 3]]


@pytest.mark.parametrize(("side", "size"), [(5, 2), (11, 6), (2, 3)])
def test_pooling_window_by_window_is_pytorchs(side, size, monkeypatch):
    images = torch.randn(2, 3, side, side + 1)
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    assert torch.equal(MaxPoolTo(size)(images), torch.nn.AdaptiveMaxPool2d(size)(images))


def test_a_fraction_scales_the_features_by_its_cosines():
    embedding = FractionEmbedding(2).requires_grad_(False)
    embedding.linear.weight.copy_(torch.eye(2, 64))
    embedding.linear.bias.zero_()
    embedded = embedding(torch.tensor([[10.0, 20]]), torch.tensor([[1 / 3, 1]]))
    torch.testing.assert_close(embedded, torch.tensor([[5.0, 0], [0, 20]]))

import pytest
import torch

from ddqn_cli.agent.losses import huber, project, quantile_huber, squared


def test_worked_huber_loss():
    errors = torch.tensor([0.5, -1, 3], requires_grad=True)
    losses = huber(errors, torch.zeros(3))
    losses.sum().backward()
    assert losses.tolist() == [0.125, 0.5, 2.5]
    assert errors.grad.tolist() == [0.5, -1, 1]
    assert squared(errors, torch.zeros(3)).tolist() == [0.25, 1, 9]


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        (0.5, 0.9, [0.03, 0.15, 0.32, 0.32, 0.18]),
        (1, 0, [0, 0, 0, 1, 0]),
        (0.5, 0, [0, 0, 0.5, 0.5, 0]),
        (-7, 0.9, [1, 0, 0, 0, 0]),
    ],
)
def test_worked_projections(reward, discount, expected):
    atoms, following = torch.linspace(-2, 2, 5), torch.tensor([[0.1, 0.2, 0.4, 0.2, 0.1]])
    projected = project(reward + discount * atoms[None], following, atoms)
    assert projected[0].tolist() == pytest.approx(expected, abs=1e-6)


def test_worked_quantile_loss():
    quantiles, fractions, samples = torch.tensor([[[0, 1]], [[0.25, 0.75]], [[0.5, 3]]])
    assert quantile_huber(quantiles, fractions, samples).item() == 0.90625

import pytest
import torch

from ddqn_cli.agent.losses import huber, squared, td_target


@pytest.mark.parametrize(
    ("double", "discount", "expected"), [(False, 0.99, 4.96), (True, 0.99, 1.495), (True, 0, 1)]
)
def test_worked_targets(double, discount, expected):
    online, target = torch.tensor([[1.0, 3, 2]]), torch.tensor([[4.0, 0.5, 2]])
    y = td_target(torch.ones(1), torch.tensor([discount]), online if double else target, target)
    assert y.item() == pytest.approx(expected)


def test_worked_huber_loss():
    errors = torch.tensor([0.5, -1, 3], requires_grad=True)
    losses = huber(errors, torch.zeros(3))
    losses.sum().backward()
    assert losses.tolist() == [0.125, 0.5, 2.5]
    assert errors.grad.tolist() == [0.5, -1, 1]
    assert squared(errors, torch.zeros(3)).tolist() == [0.25, 1, 9]

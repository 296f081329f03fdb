import pytest
import torch

from ddqn_cli.agent.optimizers import DeepMindRMSprop, make_optimizer
from tests.support import settings_for


def test_worked_rmsprop_steps():
    weight = torch.ones(1, requires_grad=True)
    optimizer = DeepMindRMSprop([weight], lr=0.1, decay=0.95, eps=0.01)
    for gradient, expected in ((0.5, 0.661938), (-0.25, 0.820454)):
        weight.grad = torch.tensor([gradient])
        optimizer.step()
        assert weight.item() == pytest.approx(expected, abs=1e-6)


def test_adam_is_fused_and_takes_its_settings():
    optim = settings_for("optim.name=adamw", "optim.kwargs.betas=[0.5,0.6]").optim
    optimizer = make_optimizer([torch.ones(1, requires_grad=True)], optim)
    assert type(optimizer) is torch.optim.AdamW
    assert optimizer.defaults["fused"]
    assert (list(optimizer.defaults["betas"]), optimizer.defaults["eps"]) == ([0.5, 0.6], optim.eps)

import pytest
import torch

from ddqn_cli.agent.heads import make_head
from ddqn_cli.agent.losses import hl_gauss
from tests.support import settings_for


def learned(value, limit):
    """The Q-value at which the histogram loss for the target `value` is least."""
    head = make_head(settings_for(f"agent.histogram_limit={limit}").agent)
    logits = torch.zeros(1, head.size, requires_grad=True)
    uniform = head.values(logits.detach())
    head.losses(logits, None, None, torch.tensor([value])).backward()
    return head.mean(uniform - logits.grad).item()  # the gradient is softmax less target


@pytest.mark.parametrize("limit", [1, 50, 1e6])
@pytest.mark.parametrize("share", [0.0, 0.0002, -0.01, 0.13, 0.5, 1.0, -1.0])
def test_a_histogram_holds_any_value_up_to_its_limit(limit, share):
    tolerance = 0.002 if abs(share) < 0.5 else 0.015  # the last bins cut the curve's tail
    assert learned(share * limit, limit) == pytest.approx(share * limit, tolerance, abs=1e-5)


@pytest.mark.parametrize("value", [0.0, 3.0, -20.0, 45.0])
@pytest.mark.parametrize("needed", [51, 150])
def test_wider_bins_keep_the_value_that_was_learned(value, needed):
    head = make_head(settings_for().agent)
    shares = hl_gauss(torch.asinh(torch.tensor([value]) / head.UNIT), head.edges, head.BLUR)[0]
    logits = (shares + 1e-7).log()
    matrix, offset = head.widen(needed)
    assert head.limit == {51: 100, 150: 200}[needed]
    assert head.mean(head.values(matrix @ logits + offset)) == pytest.approx(value, 0.03, abs=0.02)


@pytest.mark.parametrize(
    ("targets", "mean"),
    [([0.0], 0), ([0.03], 0.03), ([-7e7], -7e7), ([1.0] * 999 + [1e6], 1000.999)],
)
def test_the_wide_histogram_holds_the_mean_of_any_targets(targets, mean):
    head = make_head(settings_for("agent.histogram_limit=null").agent)
    logits = torch.zeros(len(targets), head.size, requires_grad=True)
    first = head.values(logits.detach())
    head.losses(logits, None, None, torch.tensor(targets)).sum().backward()
    best = (first - logits.grad).mean(dim=0)  # the gradient is softmax less target
    assert head.mean(best).item() == pytest.approx(mean, rel=1e-4, abs=1e-4)

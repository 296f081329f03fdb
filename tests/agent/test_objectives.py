import pytest
import torch

from ddqn_cli.agent.choices import OneChoice
from ddqn_cli.agent.heads import Head
from ddqn_cli.agent.networks import Prediction, QNetwork
from ddqn_cli.agent.objectives import TemporalDifference
from ddqn_cli.agent.targets import Sample
from tests.support import settings_for

HERE, NEXT = torch.tensor([0]), torch.tensor([1])


class Table(QNetwork):
    """A network that looks its Q-values up."""

    def __init__(self, agent, here, following):
        torch.nn.Module.__init__(self)
        self.head, self.choices, self.caution = Head(agent), OneChoice(), None
        self.q = torch.tensor([here, following], dtype=torch.float64)

    def predict(self, state):
        return Prediction(self.q[state][..., None], None, None, None)


def losses_of(agent, batch, online, target):
    objective = TemporalDifference(agent, online, target)
    return objective.losses(batch, objective.target_of(batch), objective.predict(batch))


def target_for(overrides, discount, online_next, target_here, target_next, others=0):
    """For the first action and a reward of 1. Its Q-value is 0, so the error is the target."""
    agent = settings_for("recipe=double_dqn", *overrides.split()).agent
    online = Table(agent, [0] + [others] * (len(online_next) - 1), online_next)
    batch = Sample(
        HERE, torch.tensor([0]), torch.ones(1), torch.tensor([discount]), NEXT, torch.ones(1)
    )
    return losses_of(agent, batch, online, Table(agent, target_here, target_next)).td_errors.item()


@pytest.mark.parametrize(
    ("double", "discount", "expected"), [(False, 0.99, 4.96), (True, 0.99, 1.495), (True, 0, 1)]
)
def test_worked_targets(double, discount, expected):
    y = target_for(f"agent.double={double}", discount, [1, 3, 2], [0, 0, 0], [4, 0.5, 2])
    assert y == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("here", "discount", "expected"),
    [([1, 1.03], 0.99, 2.983546), ([1, 1.03], 0, 1 - 0.035458), ([0, 2], 0, 1 - 0.9)],
)
def test_worked_munchausen_targets(here, discount, expected):
    y = target_for("agent.double=false agent.munchausen=true", discount, [9, 0], here, [2, 2.03])
    assert y == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("others", "expected"), [(-3, 2), (0.5, 2 - 0.3), (7, 2 - 0.6)])
def test_advantage_learning_lowers_the_target_of_all_but_the_best_action(others, expected):
    y = target_for("agent.advantage_learning=0.6", 0.5, [1, 0], [9, 9], [2, 5], others)
    assert y == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("recipe", "error", "slope"),
    [("prioritized", 3, 0.75), ("prioritized", 8, 1), ("double_dqn", 3, 0.25)],
)
def test_the_prioritized_recipe_weighs_an_error_before_it_clips_it(recipe, error, slope):
    agent, weight = settings_for(f"recipe={recipe}").agent, torch.tensor([0.25])
    online = Table(agent, [error], [0])
    online.q.requires_grad_()
    batch = Sample(HERE, torch.tensor([0]), torch.zeros(1), torch.zeros(1), NEXT, weight)
    (weight * losses_of(agent, batch, online, Table(agent, [0], [0])).each).backward()
    assert online.q.grad[0, 0] == pytest.approx(slope)

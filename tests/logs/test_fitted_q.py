import pytest
import torch

from ddqn_cli.logs.fitted_q import Choices, fitted_q


@pytest.mark.parametrize(("action", "horizon", "score"), [(0, 5, 5), (0, 800, 800), (1, 5, 3)])
def test_it_scores_the_policy_and_not_the_log(action, horizon, score):
    """Action 0 pays 1 and goes on, and action 1 pays 3 and ends the episode."""
    taken, features = torch.arange(2000) % 2, torch.zeros(2000, 1)
    policy = Choices(features, torch.full((2000,), action))
    rest = 1 + 2.0 * taken, taken == 0, torch.ones(2000, 1), horizon
    found = fitted_q(Choices(features, taken), policy, policy, *rest)
    assert found.mean().item() == pytest.approx(score, rel=0.1)

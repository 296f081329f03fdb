import numpy as np
import pytest

from ddqn_cli.agent.scales import usual_range, usual_rewards

READINGS = np.linspace(-1, 1, 100).tolist()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([*READINGS, 9999], (-1, 1)),
        ([*READINGS, *[-9999] * 500, 1e30], (-1, 1)),
        ([*READINGS, 15], (-1, 15)),
        ([0] * 999 + [1], (0, 1)),
        ([0, 1, 255, 255], (0, 1)),
        ([5, 5], (5, 5)),
    ],
)
def test_the_usual_range_leaves_out_far_values_however_frequent(values, expected):
    assert usual_range(np.array(values, float)) == expected


@pytest.mark.parametrize(
    ("rewards", "largest"),
    [
        ([1] * 5 + [-1e6] * 95, 1),
        ([0, -1, -10, 20], 20),
        ([1e-17] * 90 + [1] * 10, 1),
        ([1e-4] + [1] * 999, 1),
        ([1e-4] + [1] * 9, 1),
        ([1e-9, 2e-9], 2e-9),
    ],
)
def test_the_usual_rewards_end_at_a_wide_gap(rewards, largest):
    assert usual_rewards(np.array(rewards))[-1] == largest

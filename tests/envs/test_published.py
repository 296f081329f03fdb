import statistics

import pytest

from ddqn_cli.envs.published import _published_table, human_normalized


def test_human_normalised_scores():
    assert human_normalized("pong", 20.9) == pytest.approx(1.178470, abs=1e-6)
    assert human_normalized("tetris", 1.0) is None
    for agent, median in (("dqn", 0.7908), ("double_dqn", 1.1785)):
        scores = [human_normalized(g, float(row[agent])) for g, row in _published_table().items()]
        assert statistics.median(scores) == pytest.approx(median, abs=1e-4)

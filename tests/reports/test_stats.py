import numpy as np
import pytest

from ddqn_cli.reports import stats
from ddqn_cli.reports.stats import difference, estimate, iqm, mean


def test_iqm_drops_a_quarter_from_each_end():
    assert iqm(np.array([0, 0.1, 0.2, 0.4, 0.8, 1, 2, 10])) == pytest.approx(0.6)
    assert iqm(np.array([100, 1, 2, 3, 4, 10])) == 4.75


def test_seeds_are_redrawn_within_each_game():
    assert estimate([np.array([0, 1]), np.array([2, 4])], iqm) == (1.5, 1.0, 2.5)


def test_one_seed_on_any_game_allows_no_interval():
    assert estimate([np.array([0, 1]), np.array([5])], mean) == (2, None, None)


def test_a_difference_redraws_both_sides():
    assert difference([[np.array([10, 12])]], [[np.array([1, 2])]], mean) == (9.5, 8, 11)


def test_unequal_numbers_of_seeds_make_no_difference_out_of_nothing():
    ours, base = [[np.zeros(5)], [np.full(2, 10)]], [[np.zeros(5)], [np.full(5, 10)]]
    assert difference(ours, base, mean) == (0, 0, 0)


GAMES = [np.array([0.0, 0.4]), np.array([0.5, 1.5]), np.array([2.0, 6.0])]


def test_worked_aggregates():
    assert stats.median_of_games(GAMES) == pytest.approx(1.0)  # of 0.2, 1 and 4
    assert stats.mean_of_games(GAMES) == pytest.approx(5.2 / 3)
    assert stats.optimality_gap(GAMES) == pytest.approx((1 + 0.6 + 0.5) / 6)


def test_a_profile_counts_the_runs_strictly_above_each_threshold():
    shares, low, high = stats.profile(GAMES, np.array([-1, 0.5, 6]))
    assert shares.tolist() == [1, 0.5, 0]
    assert (low[1], high[1]) == pytest.approx((1 / 3, 2 / 3))


def test_a_tie_is_half_an_improvement_and_games_weigh_the_same():
    ours, base = [np.array([1.0, 2.0]), np.array([0.0])], [np.array([1.0]), np.array([5.0, 6, 7])]
    assert stats.improvement(ours, base).value == pytest.approx((0.75 + 0) / 2)

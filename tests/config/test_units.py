import pytest

from ddqn_cli.config.units import format_count, format_score, parse_count, parse_frames


@pytest.mark.parametrize(
    "typed", [4000000, 4e6, "4e6", "4_000_000", "4M", "4000k", "1000000steps", "1Msteps", "50%"]
)
def test_every_spelling_is_the_same_length(typed):
    assert parse_frames(typed, frame_skip=4, budget=8_000_000) == 4_000_000


def test_decimals_are_exact():
    assert parse_count("1.1M") == 1_100_000
    assert parse_count("010") == 10


@pytest.mark.parametrize("typed", [-1, 1.5, "nan", float("inf"), "10s", "4G", True, None, "1e99"])
def test_what_is_no_length_is_refused(typed):
    with pytest.raises(ValueError, match=r"expected|largest"):
        parse_frames(typed, frame_skip=4, budget=100)


@pytest.mark.parametrize(
    ("count", "text"),
    [(0, "0"), (1000, "1,000"), (250_000, "250k"), (1_500_000, "1.5M"), (1_500_001, "1,500,001")],
)
def test_counts_are_shown_without_loss(count, text):
    assert format_count(count) == text


@pytest.mark.parametrize(
    ("score", "text"),
    [(0.0062, "0.0062"), (0.74, "0.74"), (-3e-7, "-3e-07"), (20.24, "20.2"), (4683.4, "4,683")],
)
def test_a_score_keeps_its_digits_in_any_unit(score, text):
    assert format_score(score) == text

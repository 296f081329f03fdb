import pytest

from ddqn_cli.training.schedules import epsilon_at, interpolate, multiples
from tests.support import settings_for


def test_epsilon_waits_for_warm_up_and_never_undershoots():
    schedule = settings_for(
        "schedule.warmup=100", "schedule.epsilon.frames=200", "schedule.epsilon.end=0.1"
    ).schedule
    values = [epsilon_at(schedule, frames) for frames in (0, 100, 200, 300, 10**9)]
    assert values == pytest.approx([0.6, 0.6, 0.35, 0.1, 0.1])


def test_points_are_joined_by_lines_and_may_jump():
    points = [(10, 0.0), (20, 1.0), (20, 5.0), (30, 3.0)]
    assert [interpolate(points, at) for at in (0, 15, 20, 25, 99)] == [0, 0.5, 5, 4, 3]


@pytest.mark.parametrize("stride", [1, 7, 12, 100])
def test_each_multiple_is_reached_once_whatever_the_stride(stride):
    reached = [m for at in range(0, 2100, stride) for m in multiples(30, at, at + stride)]
    assert reached == list(range(30, 2101, 30))


def test_a_period_of_zero_is_never():
    assert not multiples(0, 0, 10**9)

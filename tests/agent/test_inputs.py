import numpy as np
import pytest

from ddqn_cli.agent.inputs import InputScaling
from ddqn_cli.types import TaskSpec
from tests.support import settings_for

SCREEN, VECTOR = TaskSpec((4, 8), 2, ()), TaskSpec((3,), 1, (), "float32")


def scaling_for(task, *keys):
    return InputScaling(task, settings_for(*keys).model)


def test_a_screen_is_standardised_by_the_statistics_of_single_frames():
    scaling = scaling_for(SCREEN, "model=nature", "model.input_scale=8")
    assert not scaling.is_fitted
    scaling.fit(np.full((4, 8), 100.0), np.full((4, 8), 2.0))
    assert scaling.is_fitted
    assert scaling(np.full((1, 4, 8, 2), 130)).unique().item() == pytest.approx(3)


def test_a_row_that_changes_its_colour_stays_nearly_background_and_a_ball_stays_whole():
    scaling, screens = scaling_for(SCREEN), np.zeros((1, 4, 8, 2), np.uint8)
    screens[0, 0, :, 0] = screens[0, 1, 3, 1] = 192  # a sky in one frame, and a ball in the other
    older, newer = scaling(screens)[0].numpy()
    assert older[0] == pytest.approx([1] * 8)
    assert newer[1] == pytest.approx([0, 0, 0, 8, 0, 0, 0, 0])
    assert not older[1:].any()
    assert not newer[0].any()


def test_only_an_input_whose_usual_values_are_far_from_its_fit_is_fitted_anew():
    scaling = scaling_for(VECTOR, "model=mlp", "model.squash_input=true")
    scaling.refit(np.array([[-1, -1, 5], [1, 1, 5]]), levels=1)
    assert scaling.gain.ravel().tolist() == pytest.approx([1 / 1.5, 1 / 1.5, 4])
    scaling.refit(np.array([[-2, -100, 5], [2, 100, 5.002], [9999, 100, 5], [2, -100, 5.002]]), 1)
    assert scaling.gain.ravel().tolist() == pytest.approx([1 / 1.5, 1 / 150, 1 / 0.0015])
    assert scaling(np.array([[[3e38], [0], [-1]]], np.float32))[0].tolist() == [8, 0, -8]


def test_without_squashing_an_input_is_scaled_anew_when_it_outgrows_its_range():
    scaling = scaling_for(VECTOR, "model=mlp")
    scaling.fit_to_ranges(np.array([[-1, -1, 5], [1, 1, 5]]), 1)
    later = np.array([[[3], [1e6], [5.001]]], np.float32)
    scaling.follow(later, levels=1)
    assert scaling(later)[0].tolist() == pytest.approx([3 / 1.5, 4, 4])

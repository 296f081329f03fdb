import numpy as np
import pytest

from ddqn_cli.agent.inputs import InputScaling
from ddqn_cli.types import TaskSpec
from tests.support import settings_for


def test_a_screen_is_standardised_by_the_statistics_of_single_frames():
    scaling = InputScaling(TaskSpec((7, 7), 4, ()), scale=8)
    assert not scaling.is_fitted
    scaling.fit(np.full((7, 7), 100.0), np.full((7, 7), 2.0))
    assert scaling.is_fitted
    assert scaling(np.full((1, 7, 7, 4), 130)).unique().item() == pytest.approx(3)


def test_an_input_is_scaled_anew_when_it_first_varies_or_outgrows_its_range():
    scaling = InputScaling(TaskSpec((3,), 1, (), "float32"), scale=0.25)
    scaling.fit_to_ranges(np.array([[-1, -1, 5], [1, 1, 5]]), settings_for("model=mlp").model, 1)
    later = np.array([[[3], [1e6], [5.001]]], np.float32)
    scaling.follow(later, levels=1)
    assert scaling(later)[0].tolist() == pytest.approx([3 / 1.5, 4, 4])

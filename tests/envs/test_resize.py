import cv2
import numpy as np
import pytest

from ddqn_cli.envs.resize import IncrementalResize


@pytest.mark.parametrize("height", [210, 214, 250])
@pytest.mark.parametrize("side", [36, 42, 60, 84, 100, 105, 140, 210])
def test_each_frame_equals_opencvs_whatever_came_before(height, side):
    rng, shrink = np.random.default_rng(0), IncrementalResize(height, 160, side)
    screen, given = np.zeros((height, 160), np.uint8), []
    for rows in (0, 1, 3, 0, 20, 500, 2, 7):
        screen[rng.integers(height, size=rows)] = rng.integers(256, size=(rows, 160))
        expected = cv2.resize(screen, (side, side), interpolation=cv2.INTER_AREA)
        given.append((shrink(screen), expected))
    for frame, expected in given:  # only now, since a later call must not change an earlier frame
        np.testing.assert_array_equal(frame, expected)

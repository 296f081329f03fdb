"""Resizing a stream of screens, of which each differs little from the one before."""

import math

import cv2
import numpy as np

from ddqn_cli.types import Array


class IncrementalResize:
    """Gives exactly what OpenCV's area resize does, but redoes only the bands that have changed.

    A band is the fewest rows that shrink to whole rows: 5 to 2, for 210 to 84.
    """

    def __init__(self, height: int, width: int, side: int) -> None:
        # Only if a float holds the ratio exactly does every band get the very same weights.
        apart = side <= min(height, width) and 2 * height % side == 0
        bands = math.gcd(height, side) if apart else 1
        self._screen = np.zeros((bands, height // bands, width), np.uint8)
        self._frame = np.zeros((bands, side // bands, side), np.uint8)

    def __call__(self, screen: Array) -> Array:
        bands, (_, rows, side) = screen.reshape(self._screen.shape), self._frame.shape
        (changed,) = (bands != self._screen).any(axis=(1, 2)).nonzero()
        if len(changed):
            self._screen[changed] = new = bands[changed]
            size = side, len(changed) * rows
            small = cv2.resize(new.reshape(-1, screen.shape[1]), size, interpolation=cv2.INTER_AREA)
            self._frame[changed] = small.reshape(-1, rows, side)
        return self._frame.reshape(side, side).copy()

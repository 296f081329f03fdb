"""Observations sorted into cells that can be counted, though no observation may ever recur."""

import cv2
import numpy as np

from ddqn_cli.types import Array, State, TaskSpec

CELLS = 2**20
_FITTED_ON, _FEWEST_STEPS = 1000, 30  # observations, and steps of a lane
_STEPS_WIDE = 8  # times an input's usual change in a step
_LEVELS = 32  # of one input, that are told apart
_BLOCKS, _SHADES = 8, 16  # along each side of a picture, and in its range


class Cells:
    """A cell is a number from 1 up. Until their widths are known, all observations are in cell 0.

    An input that repeats its values is taken exactly. Any other is rounded to several of its usual
    steps, which leaves nothing of one that is only noise.
    """

    def __init__(self, task: TaskSpec, are_pictures: bool) -> None:
        self._task, self._are_pictures = task, are_pictures
        self._seen: list[Array] = []
        self._centres = self._widths = np.zeros(0)
        size = self._numbers(np.zeros((1, *task.frame_shape), task.dtype)).shape[1]
        self._factors = np.random.default_rng(0).integers(2**40, size=size)
        self.levels, self._first_levels = 1 + size * _LEVELS, 1 + np.arange(size) * _LEVELS

    def __call__(self, frames: Array) -> tuple[Array, Array]:
        """The cells [L] of frames [L, ...], and a number [L, inputs] for each input's level."""
        numbers = self._numbers(frames)
        if not len(self._widths):
            return np.zeros(len(frames), np.int64), np.zeros(numbers.shape, np.int64)
        steps = np.rint((numbers - self._centres) / self._widths).clip(-1e6, 1e6).astype(np.int64)
        levels = (steps & _LEVELS - 1) + self._first_levels
        return (steps @ self._factors + CELLS // 2) % (CELLS - 3) + 1, levels

    def watch(self, frames: Array) -> None:
        """Each step of every lane, in turn."""
        if len(self._widths):
            return
        self._seen.append(self._numbers(frames))
        if len(self._seen) >= max(_FEWEST_STEPS, _FITTED_ON / len(frames)):
            self._fit(np.array(self._seen, np.float64))
            self._seen = []

    def _fit(self, seen: Array) -> None:
        """`seen` is [steps, lanes, inputs]."""
        values = np.sort(seen.reshape(-1, seen.shape[2]), axis=0)
        gaps = np.diff(values, axis=0)
        repeats = (gaps > 0).mean(axis=0) < 0.1
        finest = np.where(gaps > 0, gaps, np.inf).min(axis=0)
        finest = np.where(np.isfinite(finest), finest, np.median(finest.clip(max=1)))
        widths = _STEPS_WIDE * np.median(np.abs(np.diff(seen, axis=0)), axis=(0, 1))
        widths = np.where(repeats, finest, np.maximum(widths, np.ptp(values, axis=0) / 20))
        if self._are_pictures:
            pixels = _BLOCKS**2
            widths[:pixels] = (np.ptp(values[:, :pixels]) or 1) / _SHADES
        self._centres, self._widths = values[len(values) // 2], widths

    def _numbers(self, frames: Array) -> Array:
        parts = self._task.unpack(frames)
        if self._are_pictures:
            parts[0] = _blocks(parts[0])
        return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)

    def state_dict(self) -> State:
        return {"seen": np.array(self._seen), "centres": self._centres, "widths": self._widths}

    def load_state_dict(self, state: State) -> None:
        self._seen = list(state["seen"])
        self._centres, self._widths = state["centres"], state["widths"]


def _blocks(pictures: Array) -> Array:
    grey = pictures.reshape(*pictures.shape[:3], -1).mean(axis=3, dtype=np.float32)
    return np.array([cv2.resize(x, (_BLOCKS, _BLOCKS), interpolation=cv2.INTER_AREA) for x in grey])

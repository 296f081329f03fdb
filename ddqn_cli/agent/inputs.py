"""Observations into the scaled floats that a network takes. Shapes: B batch, F features."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ddqn_cli.agent.noise import to_device
from ddqn_cli.agent.purity import pure
from ddqn_cli.agent.scales import usual_range
from ddqn_cli.config.settings import ModelSettings
from ddqn_cli.types import Array, TaskSpec

BITS = 4  # of a grid's whole numbers, with `model.categories`
_BIT_SIGNS = [[2.0 * (number >> bit & 1) - 1 for bit in range(BITS)] for number in range(2**BITS)]
_OUTGROWN = 8  # times the range that an input was fitted to
_STALE = 5  # times too large or too small a gain, or units too far a mean
_LARGEST = 8  # that a squashed input reaches
_LEVELLED = 7 / 8  # of a whole row's change; the rest still shows it
_BESIDE_PICTURE = {
    "input_scale": 0.25,
    "standardize_input": True,
    "subtract_background": False,
    "level_rows": False,
    "categories": False,
}


@pure
class InputScaling(nn.Module):
    """(obs - mean) * gain, input by input. Until it is fitted, that is obs / scale.

    With the background as the mean and one gain for all, only the objects are left, and each looks
    the same wherever it stands.
    """

    mean: Tensor
    gain: Tensor
    bits: Tensor
    origin: Tensor | None  # taken off float64 inputs before they lose their last digits

    def __init__(self, task: TaskSpec, model: ModelSettings) -> None:
        super().__init__()
        shape, self._model, self._scale = task.obs_shape, model, model.input_scale
        self._spatial = () if len(task.frame_shape) == 1 else (0, 1)  # these axes share a range
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("gain", torch.full(shape, 1 / self._scale))
        self.register_buffer("origin", torch.zeros(shape) if task.dtype == "float64" else None)
        self.register_buffer("bits", torch.tensor(_BIT_SIGNS), persistent=False)

    @property
    def is_fitted(self) -> bool:
        return bool(self.mean.any() or (self.gain != 1 / self._scale).any())

    def fit(self, mean: Array, std: Array) -> None:
        """Divide by std + scale. The statistics are those of single frames."""
        self._set(mean, 1 / (std + self._scale))

    def centre_on(self, background: Array) -> None:
        self._set(background, self.gain[..., 0].cpu().numpy())

    def share_off(self, background: Array) -> float:
        """The share of the pixels in which `background` is clearly not the present one."""
        mean, gain = self._fit()
        return float((np.abs(background - mean) * gain > 0.5).mean())

    def refit(self, frames: Array, levels: int) -> None:
        """Fit to the usual values of `frames`, wherever the present fit is far from that.

        The scale is counted in each input's range, which has `levels` of it. An input that has not
        yet varied is taken to have a range of 1.
        """
        mean, std, span = self._measure(self._without_outliers(frames, levels))
        gain = 1 / (std + self._scale * np.where(span > 0, span, 1) / levels)
        if self.is_fitted:
            old_mean, old_gain = self._fit()
            other_size = (span > 0) & (np.maximum(gain / old_gain, old_gain / gain) > _STALE)
            stale = other_size | (np.abs(mean - old_mean) * old_gain > _STALE)
            stale = stale.mean(self._spatial, keepdims=True) > 0.5
            mean, gain = np.where(stale, mean, old_mean), np.where(stale, gain, old_gain)
        self._set(mean, gain)

    def _without_outliers(self, frames: Array, levels: int) -> Array:
        """With the input's median in each outlier's place. A screen's bytes have none."""
        floats = frames.astype(np.float64)
        if not (frames.dtype == np.uint8 and (levels > 1 or frames.max() <= 1)):
            inputs = math.prod(frames.shape[1 + len(self._spatial) :])
            for values in floats.reshape(-1, inputs).T:
                low, high = usual_range(values)
                if (far := (values < low) | (values > high)).any():
                    values[far] = np.median(values[~far])
        return floats

    def _measure(self, frames: Array) -> tuple[Array, Array, Array]:
        """Each input's centre, standard deviation and range, as far as the model uses them."""
        low, high = frames.min(axis=0), frames.max(axis=0)
        mean, std = np.full_like(low, low.min()), np.zeros_like(low)
        if self._model.standardize_input:
            mean, std = frames.mean(axis=0).clip(low, high), frames.std(axis=0)
        if self._model.subtract_background:
            mean = np.median(frames, axis=0)
        span = high.max(self._spatial, keepdims=True) - low.min(self._spatial, keepdims=True)
        return mean, std, span

    def _fit(self) -> tuple[Array, Array]:
        mean, gain = (x[..., 0].cpu().numpy().astype(np.float64) for x in (self.mean, self.gain))
        return mean if self.origin is None else mean + self.origin[..., 0].cpu().numpy(), gain

    def fit_to_ranges(self, frames: Array, levels: int) -> None:
        """Fit to all values. An input that has not varied has no gain, until `follow` sees it."""
        mean, std, span = self._measure(frames.astype(np.float64))
        spread = std + self._scale * span / levels
        self._set(mean, np.divide(1, spread, np.zeros_like(spread), where=span > 0))

    def _set(self, mean: Array, gain: Array) -> None:
        if self.origin is not None:
            self.origin.copy_(torch.from_numpy(mean).float().unsqueeze(-1))
            mean = mean - mean.astype(np.float32)
        self.mean.copy_(torch.from_numpy(mean).float().unsqueeze(-1))
        self.gain.copy_(torch.from_numpy(gain).float().unsqueeze(-1))

    def follow(self, obs: Array | Tensor, levels: int) -> None:
        """Fit the gain anew where `obs` [B, ..., stack] is far outside the range that it had."""
        axes = (0, *(axis + 1 for axis in self._spatial), -1)
        reach = self._floats(obs).sub_(self.mean).abs_().amax(axes, keepdim=True)[0]
        gain = levels / (self._scale * reach)  # infinite where nothing varies
        stale = (self.gain > _OUTGROWN * gain) | ((self.gain == 0) & gain.isfinite())
        self.gain.copy_(torch.where(stale, gain, self.gain))

    def forward(self, obs: Array | Tensor) -> Tensor:
        """Vectors [B, F] or images [B, channels, height, width], on this module's device."""
        floats = self._floats(obs)
        flags = [self._bits(floats)] if self._model.categories and self._spatial else []
        floats.sub_(self.mean).mul_(self.gain)
        if self._model.level_rows and self._spatial:
            floats = _levelled(floats)
        if self._model.squash_input:
            floats.mul_(2 / _LARGEST).sigmoid_().sub_(0.5).mul_(2 * _LARGEST)  # a faster tanh
        if flags:
            floats = torch.cat([floats.flatten(3), *flags], dim=3)
        # The permutation only relabels memory that stays channels-last.
        return floats.flatten(1) if floats.ndim == 3 else floats.flatten(3).permute(0, 3, 1, 2)

    def _bits(self, cells: Tensor) -> Tensor:
        """[B, height, width, planes * BITS], each -1 or 1, of the cells' whole numbers."""
        return functional.embedding(cells.long() & (2**BITS - 1), self.bits).flatten(3)

    def tallies(self, scaled: Tensor) -> Tensor:
        """How many cells [B, planes * numbers] hold each number, in grids that have their bits."""
        planes = scaled.shape[1] // (1 + BITS)
        bits = scaled[:, planes:].flatten(2).unflatten(1, (planes, BITS))
        return (self.bits @ bits == BITS).sum(dim=3).flatten(1).float()

    def _floats(self, obs: Array | Tensor) -> Tensor:
        values = obs if isinstance(obs, Tensor) else torch.from_numpy(obs)
        if self.origin is not None:  # before it moves: Apple's GPUs have no float64
            values = (values - self.origin.to(values.device)).float()
        moved = to_device(values, self.mean.device)  # a screen as bytes
        return moved.to(torch.float32, copy=True)


def _levelled(screens: Tensor) -> Tensor:
    """[B, height, width, ...], less most of the change that four pixels across a row all share.

    A row's mean would smear each object over its row, which slows learning.
    """
    width, planes = screens.shape[2], math.prod(screens.shape[3:])
    rows = screens.reshape(-1, width, planes)
    a, b, c, d = (rows[:, fifth * width // 5] for fifth in (1, 2, 3, 4))
    low, high = a.minimum(b).minimum(c.minimum(d)), a.maximum(b).maximum(c.maximum(d))
    shared = low.clamp(min=0) + high.clamp(max=0)
    to_each_pixel = torch.eye(planes, device=screens.device).repeat(1, width)  # beats broadcasting
    return rows.flatten(1).addmm_(shared, to_each_pixel, alpha=-_LEVELLED).view(screens.shape)


@pure
class JoinedScaling(nn.Module):
    """For a picture beside other numbers. It gives both, scaled and end to end, as [B, F]."""

    def __init__(self, task: TaskSpec, model: ModelSettings) -> None:
        super().__init__()
        self._task = task
        self.picture = InputScaling(task.parts[0], model)
        self.numbers = InputScaling(task.parts[1], model.model_copy(update=_BESIDE_PICTURE))

    @property
    def is_fitted(self) -> bool:
        return self.picture.is_fitted or self.numbers.is_fitted

    def refit(self, frames: Array, levels: int) -> None:
        picture, numbers = self._task.unpack(frames)
        self.picture.refit(picture, levels)
        self.numbers.refit(numbers, levels=1)

    def fit_to_ranges(self, frames: Array, levels: int) -> None:
        picture, numbers = self._task.unpack(frames)
        self.picture.fit_to_ranges(picture, levels)
        self.numbers.fit_to_ranges(numbers, levels=1)

    def follow(self, obs: Array | Tensor, levels: int) -> None:
        picture, numbers = self._unpack(obs)
        self.picture.follow(picture, levels)
        self.numbers.follow(numbers, levels=1)

    def forward(self, obs: Array | Tensor) -> Tensor:
        return self.join(*self._unpack(obs))

    def join(self, picture: Tensor, numbers: Tensor) -> Tensor:
        pixels = self.picture(picture).permute(0, 2, 3, 1).flatten(1)
        return torch.cat([pixels, self.numbers(numbers)], dim=1)

    def tallies(self, scaled: Tensor) -> Tensor:
        return self.picture.tallies(scaled)

    def _unpack(self, obs: Array | Tensor) -> list[Tensor]:
        """Each part's observations [B, ..., stack], from their bytes [B, bytes, stack]."""
        parts, found = self._task.parts, []
        pieces = torch.as_tensor(obs).split([part.frame_bytes for part in parts], dim=1)
        for piece, part in zip(pieces, parts, strict=True):
            if part.dtype != "uint8":  # the bytes of one number must lie side by side
                by_frame = piece.transpose(1, 2).clone(memory_format=torch.contiguous_format)
                piece = by_frame.view(getattr(torch, part.dtype)).transpose(1, 2)
            found.append(piece.reshape(-1, *part.obs_shape))
        return found

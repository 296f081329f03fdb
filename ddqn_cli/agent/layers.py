"""Layers that PyTorch does not have. Shapes: B batch, N fractions, F features."""

import math

import torch
from torch import Tensor, nn

from ddqn_cli.agent.linear import Linear, linear
from ddqn_cli.agent.noise import Noise
from ddqn_cli.agent.purity import pure

_COSINES = 64


class NoisyLinear(Linear):
    """Factorised Gaussian noise (Fortunato et al. 2018). Without a draw, it is its mean alone."""

    def __init__(self, inputs: int, outputs: int, sigma: float, bias: bool = True) -> None:
        super().__init__(inputs, outputs, bias)
        first = sigma / math.sqrt(inputs)
        self.weight_sigma = nn.Parameter(torch.full((outputs, inputs), first))
        self.bias_sigma = nn.Parameter(torch.full((outputs,), first)) if bias else None
        self.noise: Tensor | None = None  # [draws, inputs + outputs], standard normal

    def draw(self, noise: Noise | None, draws: int) -> None:
        """Each draw serves an equal stretch of the rows of the next input."""
        shape = (draws, self.in_features + self.out_features)
        self.noise = noise.draw("normal", shape) if noise else None

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = super().forward(inputs)
        if self.noise is None:
            return outputs
        noise = (self.noise.sign() * self.noise.abs().sqrt()).unsqueeze(1)
        before, after = noise.split([self.in_features, self.out_features], dim=2)
        # Scaling what goes in and what comes out equals a noisy matrix, and never builds one.
        by_draw = len(noise), -1
        scaled = (inputs.unflatten(0, by_draw) * before).flatten(0, 1)
        shift = linear(scaled, self.weight_sigma, self.bias_sigma)
        return outputs + (shift.unflatten(0, by_draw) * after).flatten(0, 1)


class FractionEmbedding(nn.Module):
    """IQN's features [B * N, F] from the state's [B, F] and fractions [B, N]."""

    frequencies: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.linear = nn.Linear(_COSINES, features)
        frequencies = math.pi * torch.arange(1.0, _COSINES + 1)
        self.register_buffer("frequencies", frequencies, persistent=False)

    def forward(self, features: Tensor, fractions: Tensor) -> Tensor:
        cosines = torch.cos(fractions.unsqueeze(2) * self.frequencies)
        return (features.unsqueeze(1) * self.linear(cosines).relu()).flatten(0, 1)


@pure
class Residual(nn.Sequential):
    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + super().forward(inputs)


@pure
class OutputStream(nn.Sequential):
    """Its last layer is always fp32: in bf16, Q-values within 1% of each other may be equal."""

    def forward(self, features: Tensor) -> Tensor:
        *hidden, last = self
        for layer in hidden:
            features = layer(features)
        if features.is_meta or not torch.is_autocast_enabled(features.device.type):
            return last(features)
        with torch.autocast(features.device.type, enabled=False):
            return last(features.float())


@pure
class MaxPoolTo(nn.AdaptiveMaxPool2d):
    """PyTorch's layer has no form in ONNX or in a GPU's exact mode, and on MPS it takes other
    windows than on a CPU. In those places this one takes the windows itself.
    """

    output_size: int

    def forward(self, images: Tensor) -> Tensor:
        exact = images.is_cuda and torch.are_deterministic_algorithms_enabled()
        if (images.is_cpu or images.is_cuda) and not (exact or torch.compiler.is_compiling()):
            return super().forward(images)
        for axis in (2, 3):
            side, size = images.shape[axis], self.output_size
            spans = [(i * side // size, -(-(i + 1) * side // size)) for i in range(size)]
            windows = (images.narrow(axis, start, end - start) for start, end in spans)
            images = torch.stack([window.amax(axis) for window in windows], axis)
        return images


@pure
class FlattenPixels(nn.Module):
    """Features [B, F] from images, in the order in which channels-last memory already has them."""

    def forward(self, images: Tensor) -> Tensor:
        return images.permute(0, 2, 3, 1).flatten(1)

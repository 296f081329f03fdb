"""The random numbers of a forward pass. NumPy draws them, so they are the same on any device."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

Kind = Literal["normal", "uniform"]


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Without waiting, where that is safe: MPS would read the memory after it has been freed."""
    return tensor.to(device, non_blocking=device.type == "cuda")


class Noise:
    def __init__(self, rng: np.random.Generator, device: torch.device) -> None:
        self.rng, self.device = rng, device

    def draw(self, kind: Kind, shape: tuple[int, ...]) -> Tensor:
        sample = self.rng.standard_normal if kind == "normal" else self.rng.random
        return to_device(torch.from_numpy(sample(shape, np.float32)), self.device)

"""A transform of your own: DrQ's random shifts (Kostrikov et al. 2021).

ddqn train env=pong recipe=der transform.path=shifts:shift transform.kwargs.pad=4
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def shift(batch: Any, pad: int = 4) -> Any:
    """Move each observation by up to `pad` pixels, in any direction."""

    def shifted(images: Tensor) -> Tensor:
        _, _, height, width = images.shape
        padded = functional.pad(images, [pad] * 4, mode="replicate")
        corners = torch.randint(2 * pad + 1, (len(images), 2)).tolist()
        crops = [padded[i, :, y : y + height, x : x + width] for i, (y, x) in enumerate(corners)]
        return torch.stack(crops)

    return replace(batch, obs=shifted(batch.obs), next_obs=shifted(batch.next_obs))

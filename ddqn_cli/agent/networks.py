"""The Q-network: convolutions, then a head."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ddqn_cli.config import AgentSettings, ModelSettings
from ddqn_cli.errors import UsageError
from ddqn_cli.records import Array, Task

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": lambda: nn.ReLU(inplace=True),
    "leaky_relu": lambda: nn.LeakyReLU(inplace=True),
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


class QNetwork(nn.Module):
    """Q-values [B, actions] are `network(network.input(obs))`, for obs [B, height, width, stack].

    The two steps are apart so that a batch is scaled once for both networks.
    """

    def __init__(self, task: Task, model: ModelSettings, agent: AgentSettings) -> None:
        super().__init__()
        self.input = InputScaling(task.obs_shape, model.input_scale)
        self.convs, features = _convolutions(task, model)
        self.head = QHead(features, len(task.actions), model, agent)

    @property
    def device(self) -> torch.device:
        return self.input.mean.device

    def forward(self, scaled: Tensor) -> Tensor:
        # Both permutations only relabel memory that is channels-last throughout.
        images = scaled.permute(0, 3, 1, 2)
        return self.head(self.convs(images).permute(0, 2, 3, 1).flatten(1))


class InputScaling(nn.Module):
    """(obs - mean) / (std + scale), pixel by pixel. Until it is fitted, that is obs / scale.

    Fitting removes the background, and tones down what is large and always changing, such as a
    score, beside what is small and seldom at any one place, such as a ball.
    """

    mean: Tensor
    gain: Tensor

    def __init__(self, shape: tuple[int, ...], scale: float) -> None:
        super().__init__()
        self._scale = scale
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("gain", torch.full(shape, 1 / scale))

    def fit(self, mean: Array, std: Array) -> None:
        """Take the statistics of single frames for every frame of a stack."""
        self.mean.copy_(torch.from_numpy(mean).float().unsqueeze(-1))
        self.gain.copy_(torch.from_numpy(1 / (std + self._scale)).float().unsqueeze(-1))

    def forward(self, obs: Array) -> Tensor:
        """Scaled observations on this module's device. They travel there as bytes."""
        if self.mean.is_cpu:
            floats = torch.from_numpy(obs.astype(np.float32))  # vectorised, unlike torch's cast
        else:
            floats = torch.from_numpy(obs).to(self.mean.device, non_blocking=True).float()
        return floats.sub_(self.mean).mul_(self.gain)


class QHead(nn.Module):
    """Dense layers from features to one value for each action."""

    def __init__(
        self, features: int, actions: int, model: ModelSettings, agent: AgentSettings
    ) -> None:
        super().__init__()
        split = agent.dueling and model.split_streams
        shared, own = ((), model.hidden) if split else (model.hidden, ())
        self.trunk, features = _dense(features, shared, model)
        self.actions = _stream(features, own, actions, model, bias=not agent.shared_bias)
        self.value = _stream(features, own, 1, model, bias=True) if agent.dueling else None
        self.shared_bias = nn.Parameter(torch.zeros(1)) if agent.shared_bias else None

    def forward(self, features: Tensor) -> Tensor:
        features = self.trunk(features)
        q_values = self.actions(features).float()
        if self.value is not None:
            q_values = dueling(self.value(features).float(), q_values)
        return q_values if self.shared_bias is None else q_values + self.shared_bias


def dueling(value: Tensor, advantages: Tensor) -> Tensor:
    """Q-values [B, A] from state values [B, 1] and advantages [B, A] (Wang et al. 2016)."""
    return value + advantages - advantages.mean(dim=1, keepdim=True)


def _convolutions(task: Task, model: ModelSettings) -> tuple[nn.Sequential, int]:
    """The layers, and the number of features that they give."""
    height, width, channels = task.obs_shape
    if min(height, width) < (smallest := _smallest_side(model)):
        raise UsageError(
            f"A screen of {height}x{width} is too small for model.convs. Raise env.screen_size to "
            f"{smallest} or more, or use smaller kernels and strides."
        )
    layers = nn.Sequential()
    for outputs, kernel, stride in model.convs:
        layers.append(nn.Conv2d(channels, outputs, kernel, stride))
        if model.norm == "batch":
            layers.append(nn.BatchNorm2d(outputs))
        layers.append(_ACTIVATIONS[model.activation]())
        channels = outputs
        height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
    return layers, height * width * channels


def _smallest_side(model: ModelSettings) -> int:
    side = 1
    for _, kernel, stride in reversed(model.convs):
        side = (side - 1) * stride + kernel
    return side


def _dense(features: int, sizes: Sequence[int], model: ModelSettings) -> tuple[nn.Sequential, int]:
    layers = nn.Sequential()
    for size in sizes:
        layers.append(nn.Linear(features, size))
        if model.norm != "none":
            layers.append(nn.LayerNorm(size) if model.norm == "layer" else nn.BatchNorm1d(size))
        layers.append(_ACTIVATIONS[model.activation]())
        features = size
    return layers, features


def _stream(
    features: int, sizes: Sequence[int], outputs: int, model: ModelSettings, bias: bool
) -> nn.Sequential:
    layers, features = _dense(features, sizes, model)
    last = nn.Linear(features, outputs, bias=bias)
    for parameter in last.parameters():
        parameter.detach().mul_(model.output_gain)
    layers.append(last)
    return layers

"""The part of a network that turns scaled observations into features [B, F]."""

import inspect
from collections.abc import Callable

import torch
from torch import nn
from torch.nn.utils.parametrizations import spectral_norm

from ddqn_cli import plugins
from ddqn_cli.agent.inputs import BITS
from ddqn_cli.agent.layers import FlattenPixels, MaxPoolTo, Residual
from ddqn_cli.config.settings import ModelSettings
from ddqn_cli.errors import UsageError
from ddqn_cli.types import TaskSpec

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


def activation(model: ModelSettings) -> nn.Module:
    """For use after a layer whose output nothing else reads, since it may overwrite that."""
    layer = ACTIVATIONS[model.activation]()
    if isinstance(layer, nn.ReLU | nn.LeakyReLU):
        layer.inplace = True
    return layer


def initialized(layer: nn.Conv2d | nn.Linear, model: ModelSettings) -> nn.Module:
    if model.initializer == "xavier":
        nn.init.xavier_uniform_(layer.weight)
    elif model.initializer == "fan_in":
        bound = (3**0.5 / layer.weight[0].numel()) ** 0.5
        nn.init.uniform_(layer.weight, -bound, bound)
    if model.initializer != "torch" and layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def make_torso(task: TaskSpec, model: ModelSettings) -> tuple[nn.Module, int]:
    """The layers, and the number of features that they give."""
    shape = task.input_shape
    if model.categories and len(shape) > 1:  # each plane comes with its bits
        shape = (shape[0] * (1 + BITS), *shape[1:])
    if model.path:
        return _users_own(shape, model.path, model)
    if len(shape) == 1:
        if model.convs:
            raise UsageError(
                f"model.convs needs pictures or grids, and this task gives {task.frame_shape[0]} "
                "numbers. Use model=mlp."
            )
        return nn.Identity(), shape[0]
    layers, (channels, height, width) = (_stages if model.residual_blocks else _plain)(shape, model)
    if model.pool_size:
        layers.append(MaxPoolTo(model.pool_size))
        height = width = model.pool_size
    return layers.append(FlattenPixels()), channels * height * width


def _plain(shape: tuple[int, ...], model: ModelSettings) -> tuple[nn.Sequential, tuple[int, ...]]:
    channels, height, width = shape
    if not model.padded and min(height, width) < (smallest := model.receptive_field):
        raise UsageError(
            f"A screen of {height}x{width} is too small for model.convs. Raise env.screen_size to "
            f"{smallest} or more, or use smaller kernels and strides. A grid is never resized: "
            "model=grid fits it."
        )
    layers = nn.Sequential()
    for outputs, kernel, stride in model.convs:
        if model.padded:  # as TensorFlow's SAME does, with an odd row or column at the end
            rows, columns = (max(kernel - (x % stride or stride), 0) for x in (height, width))
            left, top = columns // 2, rows // 2
            layers.append(nn.ZeroPad2d((left, columns - left, top, rows - top)))
            height, width = height + rows, width + columns
        layers.append(initialized(nn.Conv2d(channels, outputs, kernel, stride), model))
        if model.norm == "batch":
            layers.append(nn.BatchNorm2d(outputs))
        layers.append(activation(model))
        channels = outputs
        height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
    return layers, (channels, height, width)


def _stages(shape: tuple[int, ...], model: ModelSettings) -> tuple[nn.Sequential, tuple[int, ...]]:
    """IMPALA: each stage is a padded convolution, a max-pool with the stride, and blocks."""
    channels, height, width = shape
    layers = nn.Sequential()
    for outputs, kernel, stride in model.convs:
        layers.append(initialized(nn.Conv2d(channels, outputs, kernel, padding="same"), model))
        if model.norm == "batch":
            layers.append(nn.BatchNorm2d(outputs))
        layers.append(nn.MaxPool2d(3, stride, padding=1))
        layers.extend(_block(outputs, kernel, model) for _ in range(model.residual_blocks))
        channels, height, width = outputs, -(-height // stride), -(-width // stride)
    return layers.append(ACTIVATIONS[model.activation]()), (channels, height, width)


def _block(channels: int, kernel: int, model: ModelSettings) -> Residual:
    block = Residual()
    for _ in range(2):
        conv = initialized(nn.Conv2d(channels, channels, kernel, padding="same"), model)
        block.append(ACTIVATIONS[model.activation]())
        block.append(spectral_norm(conv) if model.spectral_norm else conv)
    return block


def _users_own(shape: tuple[int, ...], path: str, model: ModelSettings) -> tuple[nn.Module, int]:
    torso = plugins.make(path, "model", nn.Module, shape, **model.kwargs)
    if not inspect.signature(torso.state_dict).parameters:
        raise UsageError(
            f"model.path={path} must keep PyTorch's own state_dict. A network holds further state "
            "in buffers, or gives it through get_extra_state and set_extra_state."
        )
    with torch.no_grad():
        features = torso.eval()(torch.zeros(2, *shape))
    if not isinstance(features, torch.Tensor) or features.ndim != 2 or len(features) != 2:
        found = list(features.shape) if isinstance(features, torch.Tensor) else type(features)
        raise UsageError(
            f"model.path={path} must return features [batch, number], but for a batch of 2 it "
            f"returned {found}. End it with nn.Flatten()."
        )
    return torso, features.shape[1]

"""Which layers are plain functions of their input and weights, in training as in evaluation.

Only a network of such layers may run on two threads at once. A layer must be declared so: any
other may draw, keep state or heed its mode, as dropout and recurrence do.
"""

from typing import TypeVar

from torch import nn

_Layer = TypeVar("_Layer", bound=type[nn.Module])
_PURE: set[type[nn.Module]] = {nn.Sequential, nn.Identity, nn.Linear, nn.Conv2d, nn.LayerNorm}
_PURE |= {nn.MaxPool2d, nn.ZeroPad2d, nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Tanh}


def pure(kind: _Layer) -> _Layer:
    """Declares a class of layers, and not its subclasses."""
    _PURE.add(kind)
    return kind


def is_pure(layer: nn.Module) -> bool:
    hooks = layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks
    return type(layer) in _PURE and not hooks

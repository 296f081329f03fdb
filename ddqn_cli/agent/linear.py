"""A dense layer with the weights of PyTorch's and, up to rounding, its results.

PyTorch multiplies through MKL, which takes over twice as long as oneDNN on AMD's recent CPUs.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ddqn_cli.agent.purity import pure

_MANY_WEIGHTS = 2**19
_FEW_ROWS = 64  # for these, to cast the weights to bf16 takes longer than it saves
# It is the kernel of torch.compile's dense layers. Builds without oneDNN, or for ARM, go without.
_HAS_ONEDNN = torch.backends.cpu.get_cpu_capability().startswith("AVX") and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)


@pure
class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if not _suits_onednn(inputs, weight):
        return functional.linear(inputs, weight, bias)
    outputs = _Product.apply(inputs.float().contiguous(), weight)
    return outputs if bias is None else outputs.add_(bias)


def _suits_onednn(inputs: Tensor, weight: Tensor) -> bool:
    is_large = weight.numel() >= _MANY_WEIGHTS and inputs.ndim == 2
    if not (is_large and _HAS_ONEDNN and weight.is_cpu and weight.dtype == torch.float32):
        return False
    is_exported = torch.compiler.is_compiling() or torch._C._is_tracing()
    if is_exported or torch._C._are_functorch_transforms_active() or not len(inputs):
        return False
    return len(inputs) <= _FEW_ROWS or not torch.is_autocast_enabled("cpu")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(inputs, weight)
        # oneDNN rearranges its second argument, so that is the small one.
        return _times_transposed(weight, inputs).T.clone(memory_format=torch.contiguous_format)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        inputs, weight = context.saved_tensors
        if torch.is_grad_enabled():  # a user's loss may differentiate this in turn
            return gradient @ weight, gradient.T @ inputs
        return _times_transposed(gradient, weight.T), _times_transposed(gradient.T, inputs.T)


def _times_transposed(left: Tensor, right: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left.contiguous(), right, None, "none", [], "")

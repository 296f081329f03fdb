"""A faster dense layer, with the weights of PyTorch's and, up to rounding, its results."""

from typing import Any

import torch
from torch import Tensor, nn

_MANY_WEIGHTS = 2**19
# The op behind torch.compile's dense layers. Builds without oneDNN, or for ARM, go without.
_HAS_ONEDNN = torch.backends.cpu.get_cpu_capability().startswith("AVX") and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)


class Linear(nn.Linear):
    """A large one goes to oneDNN. PyTorch gives it to MKL, which is slow on a batch of few rows."""

    def forward(self, inputs: Tensor) -> Tensor:
        large = self.weight.numel() >= _MANY_WEIGHTS and inputs.ndim == 2
        rewritten = torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling()  # or exported
        if large and _HAS_ONEDNN and inputs.is_cpu and not rewritten:
            outputs = _Product.apply(inputs, self.weight)
            return outputs if self.bias is None else outputs.add_(self.bias)
        return super().forward(inputs)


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

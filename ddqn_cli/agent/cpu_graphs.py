"""What a CUDA graph does, for a CPU: a function's kernels are noted once, and then called in a row.

A small network spends most of its time in Python, in autograd's bookkeeping and in making views.
None of that runs again. The kernels are the same, so the results are too, bit for bit.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
_CONSTANTS = {aten.ones_like.default: 1, aten.new_zeros.default: 0}
_TENSOR = torch.TensorType.get()


def capture(function: Callable[[], None]) -> Callable[[], None]:
    """What calls the function's kernels again, each into the memory of its first result."""
    function()  # an optimiser makes its moments in its first step
    with _Recording() as recording:
        function()
    return recording.replay


class _Recording(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self._calls: list[Callable[[], object]] = []

    def __torch_dispatch__(self, kernel: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = kernel(*args, **kwargs or {})
        if torch.Tag.data_dependent_output in kernel.tags:
            raise RuntimeError(f"{kernel} reads a value back, so it cannot be recorded.")
        # Aliases keep the shapes of this moment, and carry no gradient.
        args, kwargs, outputs = pytree.tree_map_only(
            Tensor, Tensor.detach, (args, kwargs or {}, _listed(result))
        )
        if kernel._schema.is_mutable:
            if torch.Tag.inplace_view not in kernel.tags:
                self._calls.append(functools.partial(kernel._op, *args, **kwargs))
        elif _memory_of(outputs) - _memory_of(args):  # a view needs no work
            self._calls.append(_writing_to(outputs, kernel, args, kwargs))
        return result

    def replay(self) -> None:
        with torch.inference_mode():
            for call in self._calls:
                call()


def _listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) else [result]


def _memory_of(values: Any) -> set[int]:
    tensors = (x for x in pytree.tree_leaves(values) if isinstance(x, Tensor))
    return {tensor.untyped_storage().data_ptr() for tensor in tensors}


def _writing_to(outputs: list[Any], kernel: Any, args: Any, kwargs: Any) -> Callable[[], object]:
    """The kernel's `out=` form if it has one, and otherwise a call and a copy."""
    if kernel is aten._to_copy.default:
        return functools.partial(outputs[0].copy_, args[0])
    if kernel in _CONSTANTS:
        return functools.partial(outputs[0].fill_, _CONSTANTS[kernel])
    schema = kernel._schema
    inputs = [(x.name, x.type) for x in schema.arguments]
    if len(schema.returns) == len(outputs) and all(x is not None for x in outputs):
        for form in (getattr(kernel.overloadpacket, x) for x in kernel.overloadpacket.overloads()):
            outs = [x.name for x in form._schema.arguments if x.is_out and x.type == _TENSOR]
            others = [(x.name, x.type) for x in form._schema.arguments if not x.is_out]
            if others == inputs and len(outs) == len(outputs):
                named = kwargs | dict(zip(outs, outputs, strict=True))
                return functools.partial(form._op, *args, **named)

    def call_and_copy() -> None:
        for old, new in zip(outputs, _listed(kernel._op(*args, **kwargs)), strict=True):
            if old is not None:
                old.copy_(new)

    return call_and_copy

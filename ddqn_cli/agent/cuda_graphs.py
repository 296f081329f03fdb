"""CUDA graphs: a function's kernels are recorded once, and then launched in a single call."""

from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

_Result = TypeVar("_Result")
_WARMUP_CALLS = 3  # libraries choose their kernels and take their workspaces in the first calls


class Graphed(Generic[_Result]):
    """A function of tensors whose shapes never change, and which reads nothing back to the host.

    Arguments may come from main memory. Each call overwrites the last one's result. `buffers` are
    what the function changes, such as running statistics: the warm-up calls leave no mark on them.
    """

    def __init__(
        self, function: Callable[..., _Result], device: torch.device, buffers: Iterable[Tensor] = ()
    ) -> None:
        self._function, self._device, self._buffers = function, device, list(buffers)
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *arguments: Tensor) -> _Result:
        with torch.cuda.device(self._device):
            if self._graph is None:
                self._graph = self._record(arguments)
            for fixed, argument in zip(self._arguments, arguments, strict=True):
                # PyTorch reuses a pinned block only once its transfer is over.
                fixed.copy_(argument.pin_memory() if argument.is_cpu else argument, True)
            self._graph.replay()
        return self._result

    def _record(self, arguments: Sequence[Tensor]) -> torch.cuda.CUDAGraph:
        self._arguments = [argument.to(self._device, copy=True) for argument in arguments]
        before = [buffer.clone() for buffer in self._buffers]
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARMUP_CALLS):
                self._function(*self._arguments)
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph, stream=stream):
            self._result = self._function(*self._arguments)
        for buffer, value in zip(self._buffers, before, strict=True):
            buffer.copy_(value)
        return graph

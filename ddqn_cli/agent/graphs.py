"""Graphs: a function's kernels are recorded once, and then run without its Python code."""

import gc
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

from ddqn_cli.agent import cpu_graphs
from ddqn_cli.agent.noise import Kind, Noise

_Result = TypeVar("_Result")
_WARMUP_CALLS = 3  # libraries choose their kernels and take their workspaces in the first calls


class _FixedNoise(Noise):
    """Gives a function the same tensors in every call. `refill` draws into them beforehand."""

    def __init__(self, source: Noise) -> None:
        super().__init__(source.rng, source.device)
        self._tensors: list[tuple[Kind, Tensor]] = []
        self.given = 0  # in this call

    def draw(self, kind: Kind, shape: tuple[int, ...]) -> Tensor:
        if self.given == len(self._tensors):
            self._tensors.append((kind, torch.zeros(shape, device=self.device)))
        self.given += 1
        return self._tensors[self.given - 1][1]

    def refill(self) -> None:
        for kind, tensor in self._tensors:
            tensor.copy_(super().draw(kind, tuple(tensor.shape)))


class Graphed(Generic[_Result]):
    """`function(noise, *tensors)`, whose shapes never change, and which reads nothing back.

    Arguments may come from main memory. Each call overwrites the last one's result. `state` lists
    the tensors that the function changes. Recording leaves no mark on them, and those that it
    creates, such as an optimiser's moments, begin at 0.
    """

    def __init__(
        self,
        function: Callable[..., _Result],
        noise: Noise,
        state: Callable[[], list[Tensor]] = list,
    ) -> None:
        self._function, self._noise, self._state = function, _FixedNoise(noise), state
        self._recorded: list[Tensor] | None = None

    def __call__(self, *arguments: Tensor) -> _Result:
        if self._recorded is None:
            self._record(arguments)
        for fixed, argument in zip(self._arguments, arguments, strict=True):
            fixed.copy_(argument, non_blocking=True)
        self._noise.refill()
        self._replay()
        return self._result

    def check_state(self) -> None:
        """If one of the tensors has been replaced, all is recorded anew."""
        if self._recorded and [*map(id, self._recorded)] != [*map(id, self._state())]:
            self._recorded = None

    def __getstate__(self) -> dict[str, object]:
        """A copy records anew, since the recording works on the original's memory."""
        return {x: vars(self)[x] for x in ("_function", "_noise", "_state")} | {"_recorded": None}

    @torch.inference_mode(False)  # the caller's mode must not outlast this call
    def _record(self, arguments: Sequence[Tensor]) -> None:
        self._arguments = [argument.to(self._noise.device, copy=True) for argument in arguments]
        before = {tensor: tensor.detach().clone() for tensor in self._state()}
        self._replay = capture(self._call, self._noise.device)
        self._recorded = self._state()
        for tensor in self._recorded:
            tensor.detach().copy_(before.get(tensor, torch.zeros_like(tensor)))

    def _call(self) -> None:
        self._noise.given = 0
        self._result = self._function(self._noise, *self._arguments)


def capture(function: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """What launches the function's kernels again."""
    if device.type == "cpu":
        return cpu_graphs.capture(function)
    gc.collect()  # CUDA fails if an earlier run's graph is freed while this one is recorded
    with torch.cuda.device(device):
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARMUP_CALLS):
                function()
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph, stream=stream):
            function()
    return graph.replay

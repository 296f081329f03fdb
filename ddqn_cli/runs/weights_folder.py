"""A run's `weights/`. The run lists what it writes there, and replaces or deletes nothing else."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch

from ddqn_cli.errors import UsageError
from ddqn_cli.runs.archive import read_archive
from ddqn_cli.runs.weights import Weights, write_weights
from ddqn_cli.types import State

LIST_FILE = ".weights-written"  # a line for each write, with the file's name and checksum


class WeightsFolder:
    def __init__(self, run: Path, set_aside: Callable[[Path], None]) -> None:
        self._list, self._set_aside = run / LIST_FILE, set_aside

    def write(self, weights: Weights) -> None:
        path = weights.path
        if path.exists() and not self._is_own(path, or_equal_to=weights.network):
            self._set_aside(path)
        checksum = write_weights(weights)
        with self._list.open("a") as file:
            file.write(f"{path.name} {checksum}\n")

    def remove(self, path: Path) -> None:
        """Unless the file is not the run's own."""
        if self._is_own(path):
            path.unlink()

    def _is_own(self, path: Path, or_equal_to: State | None = None) -> bool:
        with suppress(UsageError):
            content, checksum = read_archive(path, "weights")
            listed = self._list.read_text(errors="replace") if self._list.exists() else ""
            if f"{path.name} {checksum}" in listed.splitlines():
                return True
            return or_equal_to is not None and _equal(content["network"], or_equal_to)
        return False


def _equal(saved: State, network: State) -> bool:
    tensors = {name: x.cpu() for name, x in network.items() if isinstance(x, torch.Tensor)}
    return all(name in saved and torch.equal(saved[name], x) for name, x in tensors.items())

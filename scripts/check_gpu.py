"""Checks each GPU fast path against the eager one on the Nature DQN work, and times it.

Further key=value arguments go to every run, such as recipe=quick or device=cuda:1.
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from benchmark_speed import STEADY, race
from benchmark_tools import CLASSIC, ddqn, in_new_process

from ddqn_cli import hardware
from ddqn_cli.runs.checkpoint import list_checkpoints
from ddqn_cli.types import Array

PATHS = {
    "eager": [],
    "replay on the GPU": ["buffer.store=device"],
    "CUDA graphs": ["cuda_graphs=true"],
    "both, with workers": ["buffer.store=device", "cuda_graphs=true", "env.workers=auto"],
}
# 50 updates, 5 target copies, and a checkpoint halfway.
SHORT = [*STEADY, "schedule.frames=4800", "schedule.target_every=160", "checkpoint.every=4400"]
TOLERANCE = 1e-5  # in any weight; a wrong gradient moves one by the learning rate in every update


def weights_after(run: Path, *command: str) -> Array:
    in_new_process(ddqn, *command, f"run.dir={run}")
    tensors = safetensors.numpy.load_file(run / "weights/latest.safetensors")
    return np.concatenate([tensors[name].ravel() for name in sorted(tensors)])


def agrees(work: Sequence[str], folder: Path) -> bool:
    eager, good = None, True
    for number, (name, keys) in enumerate(PATHS.items()):
        run = folder / str(number)
        weights = weights_after(run, "train", *SHORT, *work, "deterministic=true", *keys)
        halfway = list_checkpoints(run)[-1]
        exact = np.array_equal(
            weights, weights_after(folder / f"{number}r", "resume", str(halfway))
        )
        eager = weights if eager is None else eager
        gap = float(np.abs(weights - eager).max())
        print(f"{name:<22}differs from eager by {gap:.1e}; resumes {'' if exact else 'IN'}exactly")
        good = good and exact and gap <= TOLERANCE
    return good


def main() -> None:
    if {"-h", "--help"} & set(sys.argv):
        print(__doc__)
        return
    if not hardware.has_device("cuda"):
        raise SystemExit("PyTorch finds no CUDA GPU here.")
    work = [*CLASSIC, "env.num_envs=32", "device=cuda", *sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:
        good = agrees(work, Path(folder))
    race({name: [*work, *keys] for name, keys in PATHS.items()}, seconds=10, repeats=3)
    if not good:
        raise SystemExit("FAILED: do not use a path that differs from eager or resumes inexactly.")


if __name__ == "__main__":
    main()

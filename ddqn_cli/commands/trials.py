"""Short runs on Pong, with which `ddqn doctor` checks and times a machine."""

import io
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ddqn_cli.commands.resume import resume
from ddqn_cli.commands.train import train
from ddqn_cli.config.compose import composer
from ddqn_cli.runs.recovery import find_weights
from ddqn_cli.training.callbacks import Callback, RunContext

# Until the weights have been compared, play is random and batches are uniform. Every path then
# learns from the same transitions, and only its arithmetic differs.
_COMPARED_AT, _TIMED_FROM = 4, 12  # updates
_COMMON = ["env=pong", "buffer=uniform", "buffer.capacity=4000", "schedule.warmup=640"]
_COMMON += ["schedule.epsilon=[[1000,1],[1000,0.01]]", "eval.every=0"]
_TIMED = ["schedule.frames=5760", "checkpoint.every=0", "checkpoint.replay=false"]
_RESUMED = ["env.num_envs=2", "schedule.frames=1280", "checkpoint.every=960", "deterministic=true"]


class Trial(NamedTuple):
    frames_per_second: float
    first_steps: Tensor  # how the first few updates changed the weights
    weights: Tensor  # at the end

    def deviation_from(self, other: "Trial") -> float:
        """As a share of the change that the first updates made."""
        return ((self.first_steps - other.first_steps).norm() / other.first_steps.norm()).item()


class _Probe(Callback):
    early: Tensor | None = None
    trial: Trial

    def on_start(self, run: RunContext) -> None:
        self.first = _weights(run)
        self.marks: list[tuple[int, float]] = []

    def on_step(self, run: RunContext) -> None:
        if self.early is None and run.updates >= _COMPARED_AT:
            self.early = _weights(run)
        if run.updates >= _TIMED_FROM:
            self.marks.append((run.frames, time.perf_counter()))

    def on_end(self, run: RunContext) -> None:
        assert self.early is not None
        (begun, began), *_, (frames, now) = self.marks
        speed = (frames - begun) / (now - began)
        self.trial = Trial(speed, self.early - self.first, _weights(run))


def _weights(run: RunContext) -> Tensor:
    return torch.cat([weight.detach().cpu().flatten() for weight in run.network.parameters()])


def run_trial(keys: Sequence[str], folder: Path) -> Trial:
    _train([*_TIMED, *keys], folder, [probe := _Probe()])
    return probe.trial


def resumes_exactly(keys: Sequence[str], folder: Path) -> bool:
    _train([*_RESUMED, *keys], folder / "whole")
    with _silent():
        resume(folder / "whole/checkpoints/960", [f"run.dir={folder / 'resumed'}"])
    whole, resumed = (find_weights(folder / name).network for name in ("whole", "resumed"))
    return all(torch.equal(whole[name], resumed[name]) for name in whole)


def _train(keys: Sequence[str], folder: Path, callbacks: Sequence[Callback] = ()) -> None:
    with composer([*_COMMON, *keys, f"run.dir={folder}"]) as config:
        job = config.job()
    with _silent():
        train(job, callbacks)


@contextmanager
def _silent() -> Iterator[None]:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        yield

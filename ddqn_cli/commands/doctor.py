"""`ddqn doctor`: what this machine has, whether ddqn works on it, and what is fastest."""

import argparse
import io
import platform
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ddqn_cli import devices, hardware
from ddqn_cli.commands.resume import resume
from ddqn_cli.commands.train import train
from ddqn_cli.config.compose import composer
from ddqn_cli.config.units import counted, format_bytes
from ddqn_cli.errors import DdqnError, UsageError
from ddqn_cli.runs.recovery import find_weights
from ddqn_cli.training.callbacks import Callback, RunContext
from ddqn_cli.training.runtime import Runtime, describe, training_runtime

_PLAIN = "device=cpu precision=fp32 threads=1"
_DEFAULTS = ""
# Adam's first steps are all of one size, so rounding flips those of the smallest gradients.
_MOST_DEVIATION = 0.5
_WORTHWHILE = 1.1  # times the defaults' speed; less may be noise
# Until the weights have been compared, play is random and batches are uniform. Every path then
# learns from the same transitions, and only its arithmetic differs.
_COMPARED_AT, _TIMED_FROM = 4, 12  # updates
_COMMON = ["env=pong", "buffer=uniform", "buffer.capacity=4000", "schedule.warmup=640"]
_COMMON += ["schedule.epsilon=[[1000,1],[1000,0.01]]", "eval.every=0"]
_TIMED = ["schedule.frames=5760", "checkpoint.every=0", "checkpoint.replay=false"]
_RESUMED = ["env.num_envs=2", "schedule.frames=1280", "checkpoint.every=960", "deterministic=true"]


class Check(NamedTuple):
    keys: str
    against: str = _PLAIN
    is_exact: bool = False  # it must give the very same weights
    is_advice: bool = True  # its keys may be recommended


class Trial(NamedTuple):
    frames_per_second: float
    first_steps: Tensor  # how the first few updates changed the weights
    weights: Tensor  # at the end

    def deviation_from(self, other: "Trial") -> float:
        """As a share of the change that the first updates made."""
        return ((self.first_steps - other.first_steps).norm() / other.first_steps.norm()).item()


def doctor(flags: argparse.Namespace) -> None:
    if flags.words:
        raise UsageError("ddqn doctor takes no arguments.")
    with composer([]) as config:
        runtime = training_runtime(config.job().settings)
    for label, text in _machine(runtime):
        print(f"{label:<9} {text}")
    print("\nShort runs of the default recipe on Pong:", flush=True)
    with tempfile.TemporaryDirectory(prefix="ddqn-doctor-") as folder:
        speeds = _run_checks(list(_checks(runtime)), Path(folder))
        fastest = max(speeds, key=speeds.__getitem__, default=_DEFAULTS)
        if speeds.get(fastest, 0) < _WORTHWHILE * speeds.get(_DEFAULTS, 0):
            fastest = _DEFAULTS
        print()
        resumes = {
            keys: _check_resume(keys, Path(folder, f"resume-{number}"))
            for number, keys in enumerate(dict.fromkeys([_DEFAULTS, fastest]))
        }
    if fastest and resumes[fastest]:
        print(f"\nThe fastest settings here: {fastest}")
    elif _DEFAULTS in speeds:
        print("\nNo setting is clearly faster here than the defaults.")
    if not (_DEFAULTS in speeds and resumes[_DEFAULTS]):
        raise DdqnError("The defaults do not work here. Please put this output into a bug report.")
    print("The defaults work on this machine.")


def _machine(runtime: Runtime) -> Iterator[tuple[str, str]]:
    found, cores = describe(runtime), counted(hardware.usable_cores(), "core")
    yield "System", f"{platform.platform()}, Python {platform.python_version()}"
    yield "Packages", ", ".join(f"{name} {x}" for name, x in found["packages"].items())
    cpu = [found["hardware"]["cpu"], found["hardware"]["instructions"], cores]
    yield "CPU", ", ".join(cpu + ["bf16"] * hardware.has_bf16())
    yield "Memory", f"{format_bytes(hardware.free_memory())} free"
    if "gpu" in found["hardware"]:
        free = format_bytes(devices.gpu_memory_share(runtime.device))
        yield "GPU", f"{found['hardware']['gpu']}, CUDA {torch.version.cuda}, {free} free"
    elif devices.has_device("mps"):
        yield "GPU", "Apple's, which device=mps uses"
    else:
        yield "GPU", devices.idle_gpu_warning("auto", runtime.device) or "none"
    yield (
        "Defaults",
        f"device={runtime.device} precision={runtime.precision} threads={runtime.threads}",
    )


def _checks(runtime: Runtime) -> Iterator[Check]:
    """Each comes after the one that it is compared with."""
    cores, on_cpu = hardware.usable_cores(), runtime.device == "cpu"
    yield Check(_PLAIN)
    yield Check(_DEFAULTS, is_exact=on_cpu and runtime.precision == "fp32" and runtime.threads < 4)
    if on_cpu and runtime.precision == "bf16":
        yield Check("precision=fp32", is_exact=runtime.threads < 4)
    if on_cpu and cores > 1:
        yield Check("overlap=false")
        yield Check(f"env.workers=auto threads={min(runtime.threads, cores // 2)}")
    if devices.has_device("mps"):
        yield Check("device=mps")
    if not on_cpu:
        keys = ""
        for key in ("env.workers=auto", "buffer.store=device", "cuda_graphs=true"):
            yield Check(keys := f"{keys} {key}".strip(), against=_DEFAULTS)
        noisy = "agent.noisy=true agent.head=iqn optim=rmsprop optim.clip_norm=10"
        yield Check(noisy, against=noisy, is_advice=False)
        yield Check(f"{noisy} cuda_graphs=true", against=noisy, is_advice=False)


def _run_checks(checks: list[Check], folder: Path) -> dict[str, float]:
    """Returns the speeds of the settings that can be recommended."""
    trials: dict[str, Trial] = {}
    speeds, width = {}, max(len(check.keys) for check in checks)
    for number, check in enumerate(checks):
        print(f"  {check.keys or 'the defaults':<{width}}", end="  ", flush=True)
        try:
            trials[check.keys] = trial = run_trial(check.keys.split(), folder / str(number))
        except Exception as error:  # the other checks may still tell why
            print(f"FAILED: {error!r}")
            continue
        passed, verdict = _verdict(check, trial, trials.get(check.against))
        print(f"{trial.frames_per_second:7,.0f} frames/s  {verdict}")
        if passed and check.is_advice:
            speeds[check.keys] = trial.frames_per_second
    return speeds


def _verdict(check: Check, trial: Trial, reference: Trial | None) -> tuple[bool, str]:
    if reference is None:
        return False, "not checked, since its reference failed"
    if reference is trial:
        return True, "the reference"
    if torch.equal(trial.weights, reference.weights):
        return True, "identical"
    deviation = trial.deviation_from(reference)
    if deviation < _MOST_DEVIATION and not check.is_exact:
        return True, f"agrees, but for rounding ({deviation:.1%})"
    return False, f"WRONG: its first updates differ by {deviation:.1%}"


def _check_resume(keys: str, folder: Path) -> bool:
    print(f"A resume with {keys or 'the defaults'}", end=" ", flush=True)
    try:
        is_exact = resumes_exactly(keys.split(), folder)
    except Exception as error:
        print(f"FAILED: {error!r}")
        return False
    is_promised = "device=mps" not in keys
    print("is exact." if is_exact else "is NOT exact." if is_promised else "works.")
    return is_exact or not is_promised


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

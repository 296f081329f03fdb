"""What the `auto` settings choose on this machine, and setting the process up for that."""

import importlib.metadata
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from ddqn_cli.config.settings import Settings
from ddqn_cli.devices import failures_explained, wanted_device, why_unusable, without_nnpack
from ddqn_cli.errors import UsageError
from ddqn_cli.hardware import cpu_name, has_bf16, usable_cores
from ddqn_cli.spinning import placing_threads, spin_only_on_free_cores

_PACKAGES = ("ddqn", "torch", "numpy", "ale-py", "gymnasium")
_MOST_THREADS = 4  # a batch of 32 has little work for more
_ONE_THREAD_WIDTH = 128  # such dense layers are done before a second thread wakes
_KEPT_BYTES = 31 * 2**20
# Windows counts the wait for the lock in whole milliseconds, and with none it spins.
_SWITCH_SECONDS = 1e-3 if sys.platform == "win32" else 5e-5


class Runtime(NamedTuple):
    """The settings that may depend on the hardware, with `auto` resolved."""

    device: str
    precision: str
    threads: int
    workers: int = 0

    def threads_per_sum(self, overlap: bool) -> int:
        return self.threads // 2 if overlap else self.threads


def choose_runtime(device: str, threads: int | str) -> Runtime:
    """For playing, which is always in fp32 and in this process."""
    device = wanted_device(device)
    if why := why_unusable(device):
        raise UsageError(f"device={device}: {why}")
    count = min(usable_cores(), _MOST_THREADS) if threads == "auto" else int(threads)
    return Runtime(device, "fp32", count)


def training_runtime(settings: Settings, **chosen: Any) -> Runtime:
    """`chosen` stands in for settings that are `auto`, by the names of `Runtime`."""
    asked = asked_runtime(settings) | {"device": settings.asked_device} | chosen
    widest = max(*settings.model.hidden, settings.agent.batch_size, 0)
    if asked["threads"] == "auto" and settings.model.is_small and widest <= _ONE_THREAD_WIDTH:
        asked["threads"] = 1
    # Threads do not give way to workers: their number changes how sums round.
    device, _, threads, _ = choose_runtime(asked["device"], asked["threads"])
    if device == "cpu" and settings.buffer.store == "device":
        raise UsageError("buffer.store=device needs a GPU, and this run is on the CPU. Use auto.")
    if settings.cuda_graphs and not device.startswith("cuda"):
        raise UsageError(f"cuda_graphs=true needs a CUDA GPU, and this run is on {device}.")
    precision, workers = asked["precision"], asked["workers"]
    if precision == "auto":
        precision = "bf16" if device == "cpu" and has_bf16() and _suits_bf16(settings) else "fp32"
    runtime = Runtime(device, precision, threads)
    return runtime._replace(workers=min(worker_count(workers, runtime), settings.env.num_envs))


def worker_count(asked: int | str, runtime: Runtime) -> int:
    busy = runtime.threads if runtime.device == "cpu" else 1
    return max(0, usable_cores() - busy) if asked == "auto" else int(asked)


def asked_runtime(settings: Settings) -> dict[str, Any]:
    values = settings.device, settings.precision, settings.threads, settings.env.workers
    return dict(zip(Runtime._fields, values, strict=True))


def overlaps(settings: Settings, runtime: Runtime) -> bool:
    """Two threads can run one network at once only if a pass draws nothing and changes nothing."""
    agent, model = settings.agent, settings.model
    is_plain = not (
        agent.noisy or agent.head == "iqn" or model.norm == "batch" or model.spectral_norm
    )
    is_ours = not (settings.update_code or settings.explore.path)
    has_cores = runtime.device == "cpu" and runtime.threads > 1
    return settings.overlap and has_cores and is_plain and is_ours


def _suits_bf16(settings: Settings) -> bool:
    """Convolutions over screens and boards gain from it. A user's parts have no say, or a
    comparison with the same run without them would measure the precision too.
    """
    is_large = settings.env.view in ("screen", "planes") or settings.env.self_play
    return is_large and bool(settings.model.convs)


@contextmanager
def configured(runtime: Runtime, deterministic: bool, overlap: bool = False) -> Iterator[None]:
    """Set the libraries' process-wide switches for a run, and put them back after."""
    with failures_explained(), without_nnpack(), ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(runtime.threads_per_sum(overlap))
        if overlap:  # the emulator holds the interpreter's lock, which the other thread needs often
            undo.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(_SWITCH_SECONDS)
        undo.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(0)  # one small frame is resized before a thread pool wakes
        for kind in (np.float32, np.float64):
            np.finfo(kind)  # older NumPy measures it on first use, and warns if denormals flush
        # The optimiser's moments for dead units decay into denormals, which are slow. Threads
        # that PyTorch started earlier keep their own setting.
        undo.callback(torch.set_flush_denormal, False)
        torch.set_flush_denormal(True)
        spin_only_on_free_cores()
        if (runtime.device, runtime.precision) == ("cpu", "bf16"):
            undo.enter_context(placing_threads())
        # Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise each
        # update may hand its tensors back to the system, and fault their pages in again.
        torch.empty(_KEPT_BYTES, dtype=torch.uint8)
        undo.enter_context(cudnn_mode(runtime.device, deterministic))
        if deterministic and runtime.device.startswith("cuda"):
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            was = torch.are_deterministic_algorithms_enabled()
            undo.callback(torch.use_deterministic_algorithms, was)
            torch.use_deterministic_algorithms(True)
        yield


def cudnn_mode(device: str, exact: bool) -> AbstractContextManager[object]:
    """Unless `exact`, convolutions take the kernels that time best, and round as TF32 does."""
    if not device.startswith("cuda"):
        return nullcontext()
    flags = {"benchmark": not exact, "deterministic": exact, "allow_tf32": not exact}
    return torch.backends.cudnn.flags(enabled=True, **flags)


def describe(runtime: Runtime) -> dict[str, Any]:
    """All that exact repetition depends on, besides the settings."""
    hardware = {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": cpu_name(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
    }
    if runtime.device.startswith("cuda"):
        hardware["gpu"] = torch.cuda.get_device_name(runtime.device)
    packages = {name: importlib.metadata.version(name) for name in _PACKAGES}
    packages["opencv"] = cv2.__version__  # either of two packages may provide it
    return {"runtime": runtime._asdict(), "hardware": hardware, "packages": packages}

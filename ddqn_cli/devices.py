"""This machine's GPUs: whether PyTorch can use them, and what their failures mean."""

import functools
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

from ddqn_cli.errors import DdqnError
from ddqn_cli.hardware import free_memory

_OTHER_BUILD = (
    "Install a build of PyTorch for this GPU and its driver (https://pytorch.org/get-started), "
    "or use device=cpu."
)


def wanted_device(name: str) -> str:
    return name if name != "auto" else "cpu" if why_unusable("cuda") else "cuda"


@functools.cache
def why_unusable(name: str) -> str | None:
    """It runs one kernel, since a build of PyTorch may list a GPU that it has no code for."""
    if name == "cpu":
        return None
    if not has_device(name):
        if name.startswith("cuda") and not torch.cuda.is_available() and (card := nvidia_card()):
            cause = "was built without CUDA"
            if torch.version.cuda:
                cause = f"needs a driver for CUDA {torch.version.cuda}"
            return f"PyTorch {torch.__version__} {cause}, and cannot use {card}. {_OTHER_BUILD}"
        return f"PyTorch {torch.__version__} finds no such GPU here. {_OTHER_BUILD}"
    try:
        (torch.ones(1, device=name) + 1).item()
    except RuntimeError as error:
        remedy = (
            "Free some of its memory, or use device=cpu."
            if _is_out_of_memory(error)
            else _OTHER_BUILD
        )
        return f"PyTorch {torch.__version__} cannot run on the GPU: {_first_line(error)}. {remedy}"
    return None


def idle_gpu_warning(asked: str, chosen: str) -> str | None:
    """If `auto` has passed over a GPU that is there."""
    if asked == "auto" and chosen == "cpu" and (has_device("cuda") or nvidia_card()):
        return (why := why_unusable("cuda")) and f"This runs on the CPU. {why}"
    return None


@functools.cache
def nvidia_card() -> str | None:
    """The first card and its driver, by NVIDIA's own tool, unless the user has hidden all cards."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return None
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    with suppress(OSError, subprocess.SubprocessError, ValueError, IndexError):
        listed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=20)
        name, driver = listed.stdout.splitlines()[0].rsplit(", ", 1)
        return f"the {name} with driver {driver}"
    return None


@contextmanager
def without_nnpack() -> Iterator[None]:
    """PyTorch for a Mac gives NNPACK every batch of 16 or more, which is slower than no library."""
    with torch.backends.nnpack.flags(enabled=False):
        yield


@contextmanager
def failures_explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if explanation := explain_failure(error):
            raise DdqnError(explanation) from error
        raise


def explain_failure(error: BaseException) -> str | None:
    """None unless memory has run out, a GPU has failed, or a user's network cannot take bf16."""
    if isinstance(error, RuntimeError | TypeError) and "BFloat16" in str(error):
        return f"The update cannot run in bf16: {_first_line(error)}. Add precision=fp32."
    if not isinstance(error, RuntimeError | MemoryError):
        return None
    if _is_out_of_memory(error):
        return (
            f"Memory ran out: {_first_line(error)}. Free some, or lower agent.batch_size, "
            "buffer.capacity or the number of environments."
        )
    if str(error).startswith(("CUDA error", "cuDNN error")):
        return (
            f"The GPU failed: {_first_line(error)}. `ddqn doctor` checks it, and device=cpu does "
            "without it."
        )
    return None


def _is_out_of_memory(error: BaseException) -> bool:
    words = ("out of memory", "can't allocate memory", "_ALLOC_FAILED")
    return isinstance(error, MemoryError) or any(word in str(error) for word in words)


def _first_line(error: BaseException) -> str:
    return (str(error) or type(error).__name__).splitlines()[0].partition(". ")[0].rstrip(".")


def has_device(name: str) -> bool:
    kind, _, index = name.partition(":")
    if kind == "cuda":
        return torch.cuda.is_available() and int(index or 0) < torch.cuda.device_count()
    return kind == "cpu" or torch.backends.mps.is_available()


def visible_gpus() -> tuple[str, ...]:
    """Each GPU that this process may use, as CUDA_VISIBLE_DEVICES names it."""
    count, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return tuple(listed.split(",")[:count] if listed else map(str, range(count)))


def gpu_memory_share(device: str) -> int:
    """The bytes of a GPU that are free, and that no other job of the sweep will claim."""
    if not device.startswith("cuda"):
        return free_memory()  # Apple's GPUs use main memory
    free, total = torch.cuda.mem_get_info(device)
    free += torch.cuda.memory_reserved(device)  # this job's own
    return min(free, total // int(os.environ.get("DDQN_JOBS_ON_GPU", 1)))

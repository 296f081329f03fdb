"""What this machine has."""

import os
import platform
import re
from pathlib import Path

import psutil
import torch


def has_bf16() -> bool:
    """Whether the CPU multiplies it natively. Every one that has AMX does."""
    ask = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # it has no public name
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and ask()


def wanted_device(name: str) -> str:
    return name if name != "auto" else "cuda" if has_device("cuda") else "cpu"


def has_device(name: str) -> bool:
    kind, _, index = name.partition(":")
    if kind == "cuda":
        return torch.cuda.is_available() and int(index or 0) < torch.cuda.device_count()
    return kind == "cpu" or torch.backends.mps.is_available()


def usable_cores() -> int:
    """Physical cores, as far as this process may use them."""
    cores = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    quota = _container_limit("cpu.max")
    if len(quota) == 2:
        cores = min(cores, max(1, quota[0] // quota[1]))
    for variable in ("DDQN_CORES", "SLURM_CPUS_PER_TASK"):  # a job's share
        share = os.environ.get(variable, "")
        if share.isdecimal():
            cores = min(cores, max(1, int(share)))
    return cores


def visible_gpus() -> tuple[str, ...]:
    """Each GPU that this process may use, as CUDA_VISIBLE_DEVICES names it."""
    count, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return tuple(listed.split(",")[:count] if listed else map(str, range(count)))


def free_memory() -> int:
    return min([psutil.virtual_memory().available, *_container_limit("memory.max")])


def gpu_memory_share(device: str) -> int:
    """The bytes of a GPU that are free, and that no other job of the sweep will claim."""
    if not device.startswith("cuda"):
        return free_memory()  # Apple's GPUs use main memory
    free, total = torch.cuda.mem_get_info(device)
    free += torch.cuda.memory_reserved(device)  # this job's own
    return min(free, total // int(os.environ.get("DDQN_JOBS_ON_GPU", 1)))


def _container_limit(name: str) -> list[int]:
    """The numbers in a control group's limit. It reads "max" where there is none."""
    file = Path("/sys/fs/cgroup") / name
    words = file.read_text().split() if file.exists() else []
    return [int(word) for word in words if word.isdecimal()]


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return match[1] if match else platform.processor()

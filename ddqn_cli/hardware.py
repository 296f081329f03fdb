"""This machine's CPU and memory, as far as this process may use them."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil
import torch

CGROUPS, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def has_bf16() -> bool:
    """Whether the CPU multiplies it natively. Every one that has AMX does."""
    ask = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # it has no public name
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and ask()


def usable_cores() -> int:
    """Physical cores, as far as this process may use them."""
    cores = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    cores = min([cores, *_cpu_quotas()])
    for variable in ("DDQN_CORES", "SLURM_CPUS_PER_TASK"):  # a job's share
        share = os.environ.get(variable, "")
        if share.isdecimal():
            cores = min(cores, max(1, int(share)))
    return cores


def free_memory() -> int:
    memory = psutil.virtual_memory()
    if sys.platform == "darwin":  # it keeps little free, and compresses whatever is not wired
        return memory.total - memory.wired
    return min([memory.available, *_memory_left()])


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of all above it, in cgroups v1 and v2."""
    for line in _read(OWN_GROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            # A container may see only the upper end, or its own group at the root.
            yield from (CGROUPS / controllers / each for each in (own, *own.parents))


def _cpu_quotas() -> Iterator[int]:
    for group in _groups("cpu"):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match _numbers(*(group / name for name in names)):
            case [quota, period]:
                yield max(1, quota // period)


def _memory_left() -> Iterator[int]:
    """What processes hold counts as used. Cached files give way."""
    for group in _groups("memory"):
        held = re.search(r"^(?:anon|total_rss) (\d+)", _read(group / "memory.stat"), re.M)
        for limit in _numbers(group / "memory.max", group / "memory.limit_in_bytes"):
            yield max(0, limit - int(held[1] if held else 0))


def _numbers(*files: Path) -> list[int]:
    """Where there is no limit, a file reads "max" or -1."""
    return [int(word) for file in files for word in _read(file).split() if word.isdecimal()]


def _read(file: Path) -> str:
    with suppress(OSError):
        return file.read_text()
    return ""


def cpu_name() -> str:
    if sys.platform == "darwin":  # where Python calls every Apple chip "arm"
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()
    match = re.search(r"model name\s*: (.*)", _read(Path("/proc/cpuinfo")))
    return match[1] if match else platform.processor()

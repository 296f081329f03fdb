"""Which store a run's frames go to, and how much memory that takes."""

from typing import NamedTuple

from ddqn_cli.config import Settings
from ddqn_cli.hardware import gpu_memory_share, has_device
from ddqn_cli.records import Task
from ddqn_cli.replay.buffer import BYTES_BESIDE_FRAME, Layout
from ddqn_cli.replay.frames import CompressedFrames, DeviceFrames, FrameStore, PlainFrames
from ddqn_cli.units import format_bytes

_LARGE_FRAME = 64 * 64  # bytes
_ATARI_SHARE = 1 / 5  # of a frame's bytes, that compression leaves of most games at most
_BYTES_AROUND_PACKED = 60  # Python's object, the pointer to it, and the allocator's own
_GPU_SHARE = 0.75  # of a job's memory there; the rest is for the networks


class StorePlan(NamedTuple):
    kind: str
    memory: int  # bytes of main memory when the replay is full
    text: str


def plan_store(settings: Settings, task: Task, device: str) -> StorePlan:
    kind, capacity = settings.buffer.store, settings.buffer.capacity
    frames, beside, note = capacity * task.frame_bytes, capacity * BYTES_BESIDE_FRAME, ""
    if kind == "auto":
        large = task.dtype == "uint8" and task.frame_bytes >= _LARGE_FRAME
        kind = "compressed" if large and device == "cpu" else "plain"
    if kind == "device":
        # A sweep is planned on a login node, which has no GPU to ask.
        if not has_device(device) or frames <= _GPU_SHARE * gpu_memory_share(device):
            return StorePlan(kind, beside, f"{format_bytes(frames)} on the GPU")
        kind, note = "plain", ", which is too much for the GPU"
    if kind == "compressed":
        share = 1 if settings.env.id else _ATARI_SHARE  # another task's frames may be noise
        memory = int(frames * share) + beside + capacity * _BYTES_AROUND_PACKED
        return StorePlan(kind, memory, f"compressed, up to about {format_bytes(memory)} when full")
    memory = frames + beside
    return StorePlan(kind, memory, f"{format_bytes(memory)} of memory when full{note}")


def make_store(plan: StorePlan, layout: Layout, device: str) -> FrameStore:
    size = layout.slots, layout.task.frame_shape, layout.task.dtype
    if plan.kind == "device":
        return DeviceFrames(*size, device)
    return CompressedFrames(*size) if plan.kind == "compressed" else PlainFrames(*size)

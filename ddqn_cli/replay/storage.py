"""Which store a run's frames go to, and how much memory that takes."""

from typing import NamedTuple

from ddqn_cli.config.settings import Settings
from ddqn_cli.config.units import format_bytes, format_count
from ddqn_cli.devices import gpu_memory_share, has_device
from ddqn_cli.replay.buffer import BYTES_BESIDE_FRAME, Layout
from ddqn_cli.replay.frames import CompressedFrames, DeviceFrames, FrameStore, PlainFrames
from ddqn_cli.types import TaskSpec

_LARGE_FRAME = 64 * 64  # bytes
_ATARI_SHARE = 1 / 5  # of a frame's bytes, that compression leaves of most games at most
_BYTES_AROUND_PACKED = 60  # Python's object, the pointer to it, and the allocator's own
_GPU_SHARE = 0.75  # of a job's memory there; the rest is for the networks


class StorePlan(NamedTuple):
    kind: str
    slots: int  # that the run is expected to fill
    memory: int  # bytes of main memory by then
    text: str


def plan_store(settings: Settings, task: TaskSpec, device: str) -> StorePlan:
    kind, capacity = settings.buffer.store, settings.buffer.capacity
    slots = capacity
    if not (settings.init.replay or settings.data.is_given):
        steps = -(-settings.schedule.frames // settings.frames_per_step)
        slots = min(capacity, steps * settings.env.num_envs)
    frames, beside, note = slots * task.frame_bytes, capacity * BYTES_BESIDE_FRAME, ""
    when = "when full" if slots == capacity else f"for the budget's {format_count(slots)}"
    if kind == "device":
        # A sweep is planned on a login node, which has no GPU to ask.
        whole = capacity * task.frame_bytes
        if not has_device(device) or whole <= _GPU_SHARE * gpu_memory_share(device):
            return StorePlan(kind, capacity, beside, f"{format_bytes(whole)} on the GPU")
        kind, note = "auto", ", since the GPU has too little room"
    if kind == "auto":
        large = task.dtype == "uint8" and task.frame_bytes >= _LARGE_FRAME
        kind = "compressed" if large else "plain"
    if kind == "compressed":
        share = 1 if settings.env.id else _ATARI_SHARE  # another task's frames may be noise
        memory = int(frames * share) + beside + slots * _BYTES_AROUND_PACKED
        return StorePlan(
            kind, slots, memory, f"compressed, up to about {format_bytes(memory)} {when}{note}"
        )
    memory = frames + beside
    return StorePlan(kind, slots, memory, f"{format_bytes(memory)} of memory {when}{note}")


def make_store(plan: StorePlan, layout: Layout, device: str) -> FrameStore:
    size = layout.slots, layout.task.frame_shape, layout.task.dtype
    if plan.kind == "device":
        return DeviceFrames(*size, device)
    if plan.kind == "compressed":
        return CompressedFrames(*size)
    return PlainFrames(*size, expected=plan.slots)

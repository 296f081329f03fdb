"""Where the replay's frames are kept. Every store gives back exactly what it was given."""

from abc import ABC, abstractmethod

import numpy as np
import torch
import zstandard

from ddqn_cli.types import Array, stack_frames


class FrameStore(ABC):
    @abstractmethod
    def write(self, slots: Array, frames: Array) -> None: ...

    @abstractmethod
    def gather(self, slots: Array) -> Array:
        """The frames [..., frame] in `slots` [...], which must have been written."""

    def observations(self, slots: Array) -> Array | torch.Tensor:
        """Observations [B, frame, stack] from slots [stack, B]."""
        return stack_frames(self.gather(slots))


class PlainFrames(FrameStore):
    """In main memory. The system hands over pages only as they are first written.

    It may refuse to promise more than it has, so a run that is `expected` to fill only some slots
    begins with a little more than those.
    """

    def __init__(
        self, slots: int, shape: tuple[int, ...], dtype: str, expected: int | None = None
    ) -> None:
        self._slots = slots
        self._frames = np.zeros((min(slots, (expected or slots) * 5 // 4), *shape), dtype)

    def write(self, slots: Array, frames: Array) -> None:
        old = self._frames
        if len(old) < self._slots and (needed := slots.max(initial=0) + 1) > len(old):
            self._frames = np.zeros((min(self._slots, 2 * needed), *old.shape[1:]), old.dtype)
            self._frames[: len(old)] = old
        self._frames[slots] = frames

    def gather(self, slots: Array) -> Array:
        return self._frames.take(slots, axis=0)


class CompressedFrames(FrameStore):
    """Each frame alone, by Zstandard, with the first one written as its dictionary.

    Most of a screen is then a few references to the background, which are also quick to decode.
    """

    def __init__(self, slots: int, shape: tuple[int, ...], dtype: str) -> None:
        self._shape, self._dtype = shape, np.dtype(dtype)
        self._packed = np.empty(slots, object)  # unlike a list, the garbage collector skips it
        self._compressor: zstandard.ZstdCompressor | None = None

    def write(self, slots: Array, frames: Array) -> None:
        for slot, frame in zip(slots.tolist(), frames.astype(self._dtype, copy=False), strict=True):
            plain = frame.tobytes()
            if self._compressor is None:
                known = zstandard.ZstdCompressionDict(plain, zstandard.DICT_TYPE_RAWCONTENT)
                self._compressor = zstandard.ZstdCompressor(1, known)
                self._decompress = zstandard.ZstdDecompressor(known).decompress
            # The copy lets go of the compressor's worst-case allocation.
            self._packed[slot] = bytes(memoryview(self._compressor.compress(plain)))

    def gather(self, slots: Array) -> Array:
        distinct, places = np.unique(slots, return_inverse=True)  # a batch's stacks overlap
        plain = b"".join(map(self._decompress, self._packed[distinct]))
        frames = np.frombuffer(plain, self._dtype).reshape(-1, *self._shape)
        return frames.take(places.reshape(slots.shape), axis=0)


class DeviceFrames(FrameStore):
    """In a GPU's memory, so that a batch is put together where it is used."""

    def __init__(self, slots: int, shape: tuple[int, ...], dtype: str, device: str) -> None:
        self._frames = torch.empty((slots, *shape), dtype=getattr(torch, dtype), device=device)

    def write(self, slots: Array, frames: Array) -> None:
        self._frames[self._moved(slots)] = self._moved(frames).to(self._frames.dtype)

    def gather(self, slots: Array) -> Array:
        return self._frames[self._moved(slots)].cpu().numpy()

    def observations(self, slots: Array) -> torch.Tensor:
        return self._frames[self._moved(slots)].movedim(0, -1).contiguous()

    def _moved(self, array: Array) -> torch.Tensor:
        tensor = torch.tensor(array)
        pinned = tensor.pin_memory() if self._frames.is_cuda else tensor
        return pinned.to(self._frames.device, non_blocking=self._frames.is_cuda)

"""Showing play to a window and a video, with the agent's Q-values beside it if they are wanted."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ddqn_cli.envs.base import Camera, Watcher
from ddqn_cli.errors import UsageError, require_extra
from ddqn_cli.files import PARTIAL, SEAL, check_replaceable, write_output
from ddqn_cli.types import Action, Array


class _Format(NamedTuple):
    codec: str
    pixels: str
    options: dict[str, str]


_FORMATS = {
    "mp4": _Format("libx264", "yuv420p", {"crf": "18", "preset": "veryfast"}),
    "webm": _Format("libvpx", "yuv420p", {"crf": "8", "b": "2M", "cpu-used": "8"}),
    "gif": _Format("gif", "pal8", {}),
}
_COMMENT = f"Recorded by ddqn evaluate, {SEAL}"
_GIF_RATE = 20  # browsers slow down a GIF that is much faster. Of 60, it also keeps what flickers.
_PANEL_WIDTH, _MOST_BARS = 260, 18
_PLAIN, _CHOSEN, _TEXT = (70, 110, 170), (225, 140, 30), (235, 235, 235)


def check_video(path: Path) -> None:
    if path.suffix.lower()[1:] not in _FORMATS:
        raise UsageError(f"video={path}: the name must end in .mp4, .webm or .gif.")
    require_extra("video", "A video")
    check_replaceable(path, "video")


class Recorder:
    """Writes the frames that it sees until the episode ends. The file appears once it is whole."""

    def __init__(self, path: Path) -> None:
        self._path, self._partial = path, path.with_name(path.name + PARTIAL)
        self._kind = path.suffix.lower()[1:]
        self._file: Any = None
        self._seen, self._done = 0, False

    def on_frame(self, camera: Camera) -> None:
        stride = max(1, round(camera.rate / _GIF_RATE)) if self._kind == "gif" else 1
        self._seen += 1
        if self._done or (self._seen - 1) % stride:
            return
        picture = camera.picture()
        if self._file is None:
            self._open(picture, Fraction(camera.rate / stride).limit_denominator(100))
        picture = cv2.resize(picture, self._size, interpolation=cv2.INTER_NEAREST)
        self._file.mux(self._stream.encode(self._frame(picture)))

    def _open(self, picture: Array, rate: Fraction) -> None:
        import av

        self._path.parent.mkdir(parents=True, exist_ok=True)
        codec, pixels, options = _FORMATS[self._kind]
        # With the prefix, nothing in the name is read as a protocol.
        self._file = av.open(f"file:{self._partial}", "w", format=self._kind)
        self._file.metadata["comment"] = _COMMENT
        self._stream = self._file.add_stream(codec, rate=rate, options=options)
        height, width = (side + side % 2 for side in picture.shape[:2])
        self._size = (width, height)
        encoder = self._stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = width, height, pixels

    def _frame(self, picture: Array) -> Any:
        from av import VideoFrame
        from PIL import Image

        if self._kind != "gif":
            return VideoFrame.from_ndarray(picture, "rgb24")
        indexed = Image.fromarray(picture).quantize(method=Image.Quantize.MAXCOVERAGE)
        colors = np.array(indexed.getpalette(), np.uint8).reshape(-1, 3)
        palette = np.full((256, 4), 255, np.uint8)  # alpha, red, green, blue
        palette[: len(colors), 1:] = colors
        return VideoFrame.from_ndarray((np.array(indexed), palette), "pal8")  # type: ignore[arg-type]

    def on_episode_end(self) -> None:
        if not self._done:
            self._file.mux(self._stream.encode())
            self._file.close()
            self._done, data = True, self._partial.read_bytes()
            self._partial.unlink()
            write_output(self._path, "video", _with_comment(data) if self._kind == "gif" else data)

    def close(self) -> None:
        if self._file is not None and not self._done:
            self._file.close()
            self._partial.unlink(missing_ok=True)


class Show:
    """The camera of the `watchers` and the `recorder`. With `actions`, it adds their values."""

    def __init__(
        self, watchers: Sequence[Watcher], recorder: Recorder | None, actions: Sequence[str] | None
    ) -> None:
        self._watchers = [*watchers, recorder.on_frame] if recorder else watchers
        self._recorder, self._actions = recorder, actions
        self._values, self._action = np.zeros(len(actions or ())), [0]

    def on_choice(self, values: Array, action: Action) -> None:
        self._values, self._action = values, np.ravel(action).tolist()

    def on_frame(self, camera: Camera) -> None:
        self._camera, self.rate = camera, camera.rate
        for watcher in self._watchers:
            watcher(self)

    def picture(self) -> Array:
        picture = self._camera.picture()
        if not self._actions:
            return picture
        return np.hstack([picture, _bars(self._values, self._action, self._actions, len(picture))])

    def on_episode_end(self) -> None:
        if self._recorder:
            self._recorder.on_episode_end()


def _with_comment(gif: bytes) -> bytes:
    """FFmpeg writes none. It is an extension block, which goes before the file's last byte."""
    return gif[:-1] + b"!\xfe" + bytes([len(_COMMENT)]) + _COMMENT.encode() + b"\x00;"


def _bars(values: Array, chosen: Sequence[int], names: Sequence[str], height: int) -> Array:
    """A bar for each action, from the lowest value to the highest, with the one taken marked."""
    legal = np.isfinite(values)
    values = np.where(legal, values, values[legal].min())
    panel = np.full((height, _PANEL_WIDTH, 3), 24, np.uint8)
    shown = sorted({*np.argsort(-values)[: _MOST_BARS - 1].tolist(), *chosen[: _MOST_BARS // 2]})
    shown = list(range(len(names))) if len(names) <= _MOST_BARS else shown
    row = min(34, height // (len(shown) + 1))
    # Values that hardly differ must not look far apart.
    span = max(float(np.ptp(values)), 0.1 * float(np.abs(values).max()), 1e-6)

    def write(text: str, left: int, line: int) -> None:
        place = (left, line * row + row // 2 + 5)
        cv2.putText(panel, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.45, _TEXT, 1, cv2.LINE_AA)

    write("Q-values", 10, 0)
    for line, index in enumerate(shown, start=1):
        length = round(4 + (_PANEL_WIDTH - 84) * (1 - (values.max() - values[index]) / span))
        color = _CHOSEN if index in chosen else _PLAIN
        panel[line * row + 2 : (line + 1) * row - 2, 6 : 6 + length] = color
        write(names[index][:18], 10, line)
        write(f"{values[index]:.4g}" if legal[index] else "illegal", _PANEL_WIDTH - 68, line)
    return panel

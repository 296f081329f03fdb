"""`ddqn evaluate RUN weights=all`, and `follow=true`: the score of each checkpoint's weights."""

import hashlib
import math
import time
from collections.abc import Sequence
from pathlib import Path

from ddqn_cli.commands.playing import Match
from ddqn_cli.config import EvaluateSettings
from ddqn_cli.errors import DamagedFileError, UsageError
from ddqn_cli.overrides import name_for
from ddqn_cli.records import State, describe_scores
from ddqn_cli.runs.curves import check_vacant_curve, curve_path, read_curve, write_curve
from ddqn_cli.runs.directory import check_writable, is_live, is_run, read_record
from ddqn_cli.runs.recovery import locate
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.weights import Weights, numbered_weights, read_weights
from ddqn_cli.schema import flatten
from ddqn_cli.signals import StopRequest, stop_on_signals

_POLL_SECONDS = 0.5
_START_SECONDS = 60  # that a follower waits for a run which is launched beside it


def draw_curve(run: Path, asked: EvaluateSettings, terminal: Terminal) -> State:
    """Play the weights that have no point yet. Each meets the same games."""
    with stop_on_signals() as stop:
        if asked.follow:
            _await_start(run, stop, terminal)
        if locate(run)[1]:
            raise UsageError(f"{run} is a checkpoint. A curve needs the run's folder.")
        curve = _Curve(run, asked, terminal)
        while True:
            live = asked.follow and is_live(run)  # first, so that its last weights are not missed
            curve.catch_up(stop)
            if not live:
                break
            time.sleep(_POLL_SECONDS)
            stop.check()
    if not curve.content["points"]:
        raise UsageError(f"{run} has no weights to play. It saves them every checkpoint.every.")
    if (status := read_record(run).status) != "finished":
        terminal.say(f"The run has not finished ({status}). This command, typed again, goes on.")
    terminal.say(f"The curve is in {curve.path.with_suffix('.csv')}")
    return curve.content


def _await_start(run: Path, stop: StopRequest, terminal: Terminal) -> None:
    deadline = time.monotonic() + _START_SECONDS
    if not (is_run(run) or run.is_file()):
        terminal.say(f"Waiting up to {_START_SECONDS} seconds for a run to begin in {run}")
        while not is_run(run) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            stop.check()


class _Curve:
    def __init__(self, run: Path, asked: EvaluateSettings, terminal: Terminal) -> None:
        self._run, self._terminal, record = run, terminal, read_record(run)
        self._match = Match(Weights.of(run, {}, 0, record.settings, record.code), asked, terminal)
        self._seen: dict[Path, int] = {}  # when each file was written
        self.path = curve_path(run, _name(asked))
        check_writable(self.path.parent, "its permissions, or copy the run")
        check_vacant_curve(self.path)
        self.content: State = {
            "game": self._match.game,
            "run": record.id,
            "protocol": self._match.protocol,
            "code_changes": self._match.code_changes,
        }
        saved = read_curve(self.path) if self.path.exists() else {}
        same = all(saved.get(key) == self.content[key] for key in ("run", "code_changes"))
        self.content["points"] = saved["points"] if same else []
        terminal.say(f"Playing {self._match.game} with each weights file of {run}\n{self._match}")

    def catch_up(self, stop: StopRequest) -> None:
        files = dict(sorted(numbered_weights(self._run).items()))
        newest = max(files, default=math.inf)  # a resume may have gone back; deleted ones stay
        self._keep([point for point in self.content["points"] if point["frames"] <= newest])
        for frames, file in files.items():
            try:
                if self._seen.get(file) != (written := file.stat().st_mtime_ns):
                    self._seen[file] = written
                    self._add(frames, file, stop)
            except (DamagedFileError, FileNotFoundError) as error:  # a resume may be removing it
                self._terminal.warn(f"Skipped: {error}")

    def _add(self, frames: int, file: Path, stop: StopRequest) -> None:
        digest = hashlib.sha256(file.read_bytes()).hexdigest()[:16]
        points = {point["frames"]: point for point in self.content["points"]}
        if points.get(frames, {}).get("weights_hash") != digest:
            weights = read_weights(file)
            result = self._match.play(weights, stop)
            points[frames] = self._match.figures(weights, result) | {"weights_hash": digest}
            self._keep([points[key] for key in sorted(points)])
        self._terminal.say(f"{frames:>13,} frames: {describe_scores(points[frames])}")

    def _keep(self, points: Sequence[State]) -> None:
        if points != self.content["points"]:
            self.content["points"] = points
            write_curve(self.path, self.content)


def _name(asked: EvaluateSettings) -> str:
    """Curves of other games or rules stand side by side."""
    chosen = flatten(asked.model_dump(include={"episodes", "epsilon", "seed", "env"}))
    return name_for([f"{key}={x}" for key, x in chosen.items() if x is not None], list(chosen))

"""`ddqn evaluate`: whole episodes with saved weights."""

import hashlib
import json
import math
import time
from collections.abc import Sequence
from pathlib import Path

from ddqn_cli.commands.match_evaluator import evaluator_for
from ddqn_cli.config.fields import applied, flatten, parse
from ddqn_cli.config.options import EvaluateSettings
from ddqn_cli.config.overrides import name_for, read_overrides
from ddqn_cli.config.presets import values_of
from ddqn_cli.config.secrets import redacted
from ddqn_cli.envs.published import FULL_EPISODE
from ddqn_cli.envs.video import check_video
from ddqn_cli.envs.window import check_display
from ddqn_cli.errors import DamagedFileError, Stopped, UsageError
from ddqn_cli.files import SEAL, check_replaceable, check_writable, sealed, write_output
from ddqn_cli.runs.curves import check_own_table, curve_path, read_curve, write_curve
from ddqn_cli.runs.directory import is_live, is_run, read_record
from ddqn_cli.runs.paired import standing
from ddqn_cli.runs.recovery import find_weights, locate
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.weights import Weights, numbered_weights, read_own_weights, weights_path
from ddqn_cli.signals import StopRequest, stop_on_signals
from ddqn_cli.training.evaluation import describe_scores
from ddqn_cli.training.rating import rate
from ddqn_cli.types import State

_POLL_SECONDS = 0.5
_START_SECONDS = 60  # that a follower waits for a run which is launched beside it


def evaluate(path: Path, overrides: Sequence[str] = ()) -> State:
    """Play, report, and return what `output` would hold."""
    options, terminal = evaluate_settings(path, overrides), Terminal()
    try:
        report = (evaluate_checkpoints if options.draws_curve else _play_once)(
            path, options, terminal
        )
    except Stopped:
        terminal.info("Stopped before the episodes were over.")
        raise
    data = sealed(f"{json.dumps(report | {'checksum': SEAL}, indent=2)}\n".encode())
    if options.output:
        write_output(Path(options.output), "output", data)
        terminal.info(f"Wrote {options.output}")
    return json.loads(data)


def evaluate_settings(path: Path, overrides: Sequence[str]) -> EvaluateSettings:
    values = read_overrides(overrides)
    for key in ("render", "num_envs"):  # these have two names
        if f"env.{key}" in values:
            if key in values:
                raise UsageError(f"{key} and env.{key} are one setting. Leave one out.")
            values[key] = values.pop(f"env.{key}")
    if "weights" in values and path.is_file():
        raise UsageError(f"weights= chooses among a run's files, and {path} is one. Leave it out.")
    options = parse(EvaluateSettings, applied(values, values_of("evaluate")))
    if options.output:
        check_replaceable(Path(options.output), "output")
    if options.video:
        check_video(Path(options.video))
    if options.render:
        check_display("render")
    return options


def chosen_weights(path: Path, which: str) -> Weights:
    if which == "best" and not (is_run(path) and weights_path(path, "best").exists()):
        raise UsageError(f"weights=best needs a run that has had an evaluation. {path} is none.")
    return find_weights(weights_path(path, "best") if which == "best" else path)


def _play_once(path: Path, options: EvaluateSettings, terminal: Terminal) -> State:
    weights = chosen_weights(path, options.weights)
    evaluator = evaluator_for(weights, options, terminal)
    which = f"the run's {options.weights} weights, " if weights.path.parent.parent == path else ""
    terminal.info(
        f"Playing {evaluator.game} with {which}{weights.path}, after {weights.frames:,} frames."
    )
    terminal.info(str(evaluator))
    with stop_on_signals() as stop:
        result = evaluator.play(weights, stop)

    summary = evaluator.summary(weights, result)
    terminal.info(f"Scores: {' '.join(f'{score:.8g}' for score in result.scores)}")
    terminal.info(f"Result: {describe_scores(summary)}")
    value = f"Value: {result.value_estimate:.3g} estimated, {result.value_return:.3g} collected"
    cut_off = f" (of which truncation left {result.value_cut_off:.0%} to the estimate)"
    terminal.info(value + cut_off if result.value_cut_off >= 0.01 else value)
    if summary["human_normalized"] is not None:
        cap = evaluator.protocol["max_episode_frames"]
        unlike = f", but the human's episodes were not cut off at {cap:,} frames"
        if not 0 < cap < FULL_EPISODE:
            unlike = ", but a cap ended play, so that means little" if summary["capped"] else ""
        terminal.info(f"Human-normalised: {summary['human_normalized']:.1%}{unlike}")
    if options.baseline:
        terminal.info(standing(result.summary(weights.log_info)))
    if options.video:
        terminal.info(f"Wrote the first episode to {options.video}")
    if options.record:
        terminal.info(f"Wrote the episodes to {options.record}")
    context = {"code_changes": evaluator.code_changes, "protocol": redacted(evaluator.protocol)}
    return {"game": evaluator.game, "weights": str(weights.path), **summary, **context}


def evaluate_checkpoints(run: Path, options: EvaluateSettings, terminal: Terminal) -> State:
    """Play the weights that have no point yet. Each meets the same episodes."""
    with stop_on_signals() as stop:
        if options.follow:
            _await_start(run, stop, terminal)
        if locate(run)[1]:
            raise UsageError(f"{run} is a checkpoint. A curve needs the run's folder.")
        curve = _Curve(run, options, terminal)
        while True:
            live = options.follow and is_live(run)  # first, so that its last weights are not missed
            curve.catch_up(stop)
            if not live:
                break
            time.sleep(_POLL_SECONDS)
            stop.check()
    if not curve.content["points"]:
        raise UsageError(f"{run} has no weights to play. It saves them every checkpoint.every.")
    if (status := read_record(run).status) != "finished":
        terminal.info(f"The run has not finished ({status}). This command, typed again, goes on.")
    if (record := read_record(run)).settings.env.self_play and not options.env:
        rate(run, record, terminal, lambda: None)
    terminal.info(f"The curve is in {curve.table}")
    return curve.content


def _await_start(run: Path, stop: StopRequest, terminal: Terminal) -> None:
    deadline = time.monotonic() + _START_SECONDS
    if not (is_run(run) or run.is_file()):
        terminal.info(f"Waiting up to {_START_SECONDS} seconds for a run to begin in {run}")
        while not is_run(run) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            stop.check()


class _Curve:
    def __init__(self, run: Path, options: EvaluateSettings, terminal: Terminal) -> None:
        self._run, self._terminal, record = run, terminal, read_record(run)
        self._evaluator = evaluator_for(
            Weights.of(run, {}, 0, record.settings, record.code), options, terminal
        )
        self._settings = record.settings
        self._seen: dict[Path, int] = {}  # when each file was written
        self.path = curve_path(run, _name(options))
        self.table = self.path.with_suffix(".csv")
        check_writable(self.path.parent, "its permissions, or copy the run")
        self.content: State = {
            "game": self._evaluator.game,
            "run": record.id,
            "protocol": redacted(self._evaluator.protocol),
            "code_changes": self._evaluator.code_changes,
        }
        saved = read_curve(self.path) if self.path.exists() else {}
        check_own_table(self.path)
        same = all(saved.get(key) == self.content[key] for key in ("run", "code_changes"))
        self.content["points"] = saved["points"] if same else []
        terminal.info(
            f"Playing {self._evaluator.game} with each weights file of {run}\n{self._evaluator}"
        )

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
            weights = read_own_weights(file, self._settings)
            result = self._evaluator.play(weights, stop)
            points[frames] = self._evaluator.summary(weights, result) | {"weights_hash": digest}
            self._keep([points[key] for key in sorted(points)])
        self._terminal.info(f"{frames:>13,} frames: {describe_scores(points[frames])}")

    def _keep(self, points: Sequence[State]) -> None:
        if points != self.content["points"] or (points and not self.table.exists()):
            self.content["points"] = points
            write_curve(self.path, self.content)


def _name(options: EvaluateSettings) -> str:
    """Curves of other episodes or protocols stand side by side."""
    chosen = flatten(redacted(options.model_dump(include={"episodes", "epsilon", "seed", "env"})))
    chosen |= {"opponent": "+".join(options.opponent) or None, "opening": options.opening}
    return name_for([f"{key}={x}" for key, x in chosen.items() if x is not None], list(chosen))

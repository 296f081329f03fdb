"""`ddqn evaluate`: whole games with saved weights."""

import json
from collections.abc import Sequence
from pathlib import Path

import yaml

from ddqn_cli.commands.curve import draw_curve
from ddqn_cli.commands.playing import Match
from ddqn_cli.config import EvaluateSettings
from ddqn_cli.envs.window import check_display
from ddqn_cli.errors import Stopped, UsageError
from ddqn_cli.games import FULL_GAME
from ddqn_cli.overrides import read_overrides
from ddqn_cli.presets import shipped
from ddqn_cli.records import State
from ddqn_cli.reports.video import check_video
from ddqn_cli.runs.directory import check_output, is_run
from ddqn_cli.runs.files import write_atomically
from ddqn_cli.runs.recovery import find_weights
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.weights import weights_path
from ddqn_cli.schema import applied, parse
from ddqn_cli.signals import stop_on_signals


def evaluate(path: Path, overrides: Sequence[str] = ()) -> State:
    """Play, report, and return what `output` would hold."""
    asked, terminal = _settings(path, overrides), Terminal()
    try:
        report = (draw_curve if asked.draws_curve else _play_once)(path, asked, terminal)
    except Stopped:
        terminal.say("Stopped before the games were over.")
        raise
    if asked.output:
        (output := Path(asked.output)).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(output, f"{json.dumps(report, indent=2)}\n".encode())
        terminal.say(f"Wrote {output}")
    return report


def _settings(path: Path, overrides: Sequence[str]) -> EvaluateSettings:
    defaults = yaml.safe_load(shipped("evaluate.yaml").read_bytes())
    values = read_overrides(overrides)
    for key in ("render", "num_envs"):  # these have two names
        if f"env.{key}" in values:
            if key in values:
                raise UsageError(f"{key} and env.{key} are one setting. Leave one out.")
            values[key] = values.pop(f"env.{key}")
    if "weights" in values and path.is_file():
        raise UsageError(f"weights= chooses among a run's files, and {path} is one. Leave it out.")
    asked = parse(EvaluateSettings, applied(values, defaults))
    if asked.output:
        check_output(Path(asked.output), "output", b'\n  "code_changes": [')
    if asked.video:
        check_video(Path(asked.video))
    if asked.render:
        check_display("render")
    return asked


def _play_once(path: Path, asked: EvaluateSettings, terminal: Terminal) -> State:
    if asked.weights == "best" and not (is_run(path) and weights_path(path, "best").exists()):
        raise UsageError(f"weights=best needs a run that has had an evaluation. {path} is none.")
    weights = find_weights(weights_path(path, "best") if asked.weights == "best" else path)
    match = Match(weights, asked, terminal)
    which = f"the run's {asked.weights} weights, " if weights.path.parent.parent == path else ""
    terminal.say(
        f"Playing {match.game} with {which}{weights.path}, after {weights.frames:,} frames."
    )
    terminal.say(str(match))
    with stop_on_signals() as stop:
        result = match.play(weights, stop)

    figures = match.figures(weights, result)
    terminal.say(f"Scores: {' '.join(f'{score:.8g}' for score in result.scores)}\nResult: {result}")
    value = f"Value: {result.value_estimate:.3g} estimated, {result.value_return:.3g} collected"
    cut_off = f" (of which a cap left {result.value_cut_off:.0%} to the estimate)"
    terminal.say(value + cut_off * (result.value_cut_off >= 0.01))
    if figures["human_normalized"] is not None:
        cap = match.protocol["max_episode_frames"]
        unlike = f", but the human's games were not cut off at {cap:,} frames"
        share = f"{figures['human_normalized']:.1%}{unlike if 0 < cap < FULL_GAME else ''}"
        terminal.say(f"Human-normalised: {share}")
    if asked.video:
        terminal.say(f"Wrote the first game to {asked.video}")
    context = {"code_changes": match.code_changes, "protocol": match.protocol}
    return {"game": match.game, "weights": str(weights.path), **figures, **context}

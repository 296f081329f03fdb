"""`ddqn evaluate`: whole games with saved weights."""

import importlib.resources
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from ddqn_cli.build import Stream, generator, load_network, make_lanes
from ddqn_cli.commands.summary import protocol
from ddqn_cli.commands.vetting import vet_code
from ddqn_cli.compose import CONFIGS, applied, read_overrides
from ddqn_cli.config import EvaluateSettings, check_same_view
from ddqn_cli.errors import UsageError
from ddqn_cli.evaluation import play
from ddqn_cli.games import human_normalized
from ddqn_cli.hardware import choose_runtime, configured
from ddqn_cli.runs.directory import RECORD_FILE, check_writable
from ddqn_cli.runs.files import write_atomically
from ddqn_cli.runs.recovery import find_weights
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.schedules import interpolate
from ddqn_cli.schema import parse
from ddqn_cli.signals import stop_on_signals


def evaluate(path: Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Play, report, and return what `output` would hold."""
    defaults = yaml.safe_load((importlib.resources.files(CONFIGS) / "evaluate.yaml").read_bytes())
    asked = parse(EvaluateSettings, applied(read_overrides(overrides), defaults))
    weights = find_weights(path)
    env = weights.eval_env.changed(asked.env, "env")
    check_same_view(weights.env, env, "env")
    env = env.rewarded_like(weights.env)
    epsilon = weights.eval_epsilon if asked.epsilon is None else asked.epsilon
    output = _checked_output(Path(asked.output)) if asked.output else None
    runtime = choose_runtime(asked.device, "fp32", asked.threads)
    terminal = Terminal()
    changes = vet_code(weights, env, asked.trust, typed_task="id" in asked.env)
    for change in changes:
        terminal.warn(f"Since these weights were saved, {change}.")

    with configured(runtime), stop_on_signals() as stop:
        count = env.num_envs if "num_envs" in asked.env else asked.num_envs
        lanes = make_lanes(env, min(count, asked.episodes))
        network = load_network(weights, lanes[0].task, runtime.device)
        which = "the run's latest weights, " if weights.path.parent.parent == path else ""
        terminal.say(
            f"Playing {env.name} with {which}{weights.path}, after {weights.frames:,} frames.\n"
            f"Protocol: {protocol(env, lanes[0].task)}; epsilon {epsilon:g}, seed {asked.seed}."
        )
        with terminal.progress(asked.episodes, "games") as progress:

            def on_step(games: int) -> None:
                stop.check()
                progress.show(games)

            rng = generator(asked.seed, Stream.EVALUATE_COMMAND)
            gamma, games = interpolate(weights.agent.gamma, weights.frames), asked.episodes
            result = play(
                network, lanes, rng, epsilon=epsilon, gamma=gamma, episodes=games, on_step=on_step
            )

    normalized = human_normalized(env.game, result.mean)
    terminal.say(f"Scores: {' '.join(f'{score:g}' for score in result.scores)}\nResult: {result}")
    value = f"Value: {result.value_estimate:.3g} estimated, {result.value_return:.3g} collected"
    cut_off = f" (of which a cap left {result.value_cut_off:.0%} to the estimate)"
    terminal.say(value + cut_off * (result.value_cut_off >= 0.01))
    if normalized is not None:
        terminal.say(f"Human-normalised: {normalized:.1%}")
    report = {
        "game": env.name,
        "weights": str(weights.path),
        "frames": weights.frames,
        "scores": result.scores,
        "lengths": [game.length for game in result.games],
        **result.summary(),
        "human_normalized": normalized,
        "code_changes": changes,
        "protocol": env.model_dump(exclude={"workers"})
        | {"num_envs": len(lanes), "epsilon": epsilon, "seed": asked.seed},
    }
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(output, f"{json.dumps(report, indent=2)}\n".encode())
        terminal.say(f"Wrote {output}")
    return report


def _checked_output(output: Path) -> Path:
    if output.is_dir():
        raise UsageError(f"output={output} is a folder. Name a file, such as scores.json.")
    ours = output.suffix in (".safetensors", ".csv", ".yaml", ".log") or output.name == RECORD_FILE
    if output.exists() and (ours or not output.is_file()):
        raise UsageError(f"output={output} is not a file to overwrite. Name a new .json file.")
    check_writable(output.parent, "output")
    return output

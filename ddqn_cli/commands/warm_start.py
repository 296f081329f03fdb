"""`init.weights` and `init.replay`: a new run that begins with an old one's."""

from pathlib import Path

from ddqn_cli.build import check_fits
from ddqn_cli.config import Settings
from ddqn_cli.errors import UsageError
from ddqn_cli.replay.warm_start import pour
from ddqn_cli.runs.checkpoint import list_checkpoints, read_checkpoint
from ddqn_cli.runs.recovery import find_weights, locate
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.training import Parts

# What a stored frame, action or reward means depends on these.
_SHARED_BY_REPLAYS = (
    *("game", "screen_size", "frame_skip", "max_pool"),
    *("clip_rewards", "life_loss_terminal", "full_action_space"),
)


def warm_start(settings: Settings, parts: Parts, terminal: Terminal) -> None:
    if settings.init.weights:
        weights = find_weights(Path(settings.init.weights))
        check_fits(weights, parts.lanes.task, settings.model, settings.agent)
        for key in ("activation", "standardize_input"):  # these leave no mark on the shapes
            if (theirs := getattr(weights.model, key)) != getattr(settings.model, key):
                raise UsageError(f"{weights.path} was trained with model.{key}={theirs}. Set that.")
        parts.learner.online.load_state_dict(weights.network)
        parts.learner.target.load_state_dict(weights.network)
        terminal.say(f"Starting from {weights.path}, trained for {weights.frames:,} frames.")
    if settings.init.replay:
        _load_replay(Path(settings.init.replay), settings, parts)
        terminal.say(f"Starting with {len(parts.replay):,} transitions of {settings.init.replay}.")


def _load_replay(source: Path, settings: Settings, parts: Parts) -> None:
    run, named = locate(source)
    if not (paths := [named] if named else list_checkpoints(run)):
        raise UsageError(f"init.replay: {source} has no checkpoint yet, and so no replay.")
    checkpoint = read_checkpoint(paths[0])
    if not checkpoint.chunks:
        raise UsageError(f"init.replay: {paths[0]} holds no replay (see checkpoint.replay).")
    for key in _SHARED_BY_REPLAYS:
        if (theirs := getattr(checkpoint.settings.env, key)) != getattr(settings.env, key):
            raise UsageError(
                f"init.replay: {source} was played with env.{key}={theirs}. Use the same value."
            )
    saved = checkpoint.state["replay"]
    pour(checkpoint.blocks(by_lane=True), saved["written"], saved["oldest"], parts.replay)

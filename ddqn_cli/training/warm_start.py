"""`init.weights` and `init.replay`: a new run that begins with an old one's."""

import json
from collections.abc import Collection
from operator import attrgetter
from pathlib import Path

from ddqn_cli.agent.learner import Learner
from ddqn_cli.config.checks import parse_settings
from ddqn_cli.config.fields import Role, applied, keys_with
from ddqn_cli.config.settings import EnvSettings, Settings
from ddqn_cli.errors import UsageError
from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.replay.transfer import copy_into
from ddqn_cli.runs.checkpoint import list_checkpoints, read_checkpoint
from ddqn_cli.runs.recovery import find_weights, locate
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.weights import Weights
from ddqn_cli.training.dqn import Dqn
from ddqn_cli.training.from_log import head_start
from ddqn_cli.training.networks import check_fits

# What a release may change in the defaults, and saved weights or frames cannot follow.
_FORM = (
    "env.screen_size",
    "model.level_rows",
    "model.squash_input",
    "agent.histogram_limit",
    "model.categories",
    "model.gated",
    "env.most_combinations",
)
_FITTED_HEADS = {"histogram", "scaled"}


def in_saved_form(settings: Settings, given: Collection[str], run: Settings | None) -> Settings:
    """A warm start takes these keys from its source, or from the `run` that it has begun."""
    if not (settings.init.weights or settings.init.replay):
        return settings
    source = run or find_weights(Path(settings.init.weights or settings.init.replay or ""))
    keys = _FORM if settings.init.weights else _FORM[:1]
    form = {key: attrgetter(key)(source) for key in keys if key not in given}
    if (
        settings.init.weights
        and "agent.head" not in given
        and {source.agent.head, settings.agent.head} <= _FITTED_HEADS
    ):
        form["agent.head"] = source.agent.head
    if settings.init.weights and not settings.env.spaces:  # the task is then seen as that log was
        form["env.spaces"] = source.env.spaces
    if source.env.view != settings.env.view:
        return settings
    return parse_settings(applied(form, settings.as_written()))


def warm_start(settings: Settings, agent: Dqn, terminal: Terminal) -> None:
    if settings.init.weights:
        weights = load_weights(Path(settings.init.weights), settings, agent.engine.learner)
        terminal.info(f"Starting from {weights.path}, trained for {weights.frames:,} frames.")
    if settings.init.replay:
        source = Path(settings.init.replay)
        source_task = _load_replay(source, settings, agent.replay)
        terminal.info(
            f"Starting with {len(agent.replay):,} transitions of {source_task} from {source}."
        )
    if settings.data.is_given and not settings.data.only:
        head_start(settings, agent, terminal)


def load_weights(source: Path, settings: Settings, learner: Learner) -> Weights:
    weights = find_weights(source)
    if weights.env.view != settings.env.view:
        raise UsageError(
            f"{weights.path} was trained on {weights.env.name} (env.view={weights.env.view}), and "
            f"cannot see {settings.env.name} (env.view={settings.env.view}). Use other weights."
        )
    if weights.env.spaces != settings.env.spaces:
        raise UsageError(
            f"{weights.path} was not trained on this log's columns, words and actions, in this "
            "order. Use other weights, or name their task with env.id."
        )
    keys = keys_with(Role.IN_WEIGHTS, Settings) + learner.online.head.range_keys
    sized = ["env.screen_size"] if settings.env.view in ("screen", "planes") else []
    for key in (*keys, "env.scale_free", *sized):
        if (theirs := attrgetter(key)(weights)) != attrgetter(key)(settings):
            typed = json.dumps(theirs, separators=(",", ":")).strip('"')
            raise UsageError(f"{weights.path} was trained with {key}={typed}. Set that.")
    check_fits(weights, learner.online.task, settings.model, settings.agent)
    state = weights.network
    if settings.init.fresh_noise:
        state = state | learner.online.noise_sizes()
    learner.online.load_state_dict(state)
    learner.target.load_state_dict(state)
    return weights


def _load_replay(source: Path, settings: Settings, replay: ReplayBuffer) -> str:
    """Returns the name of the task that it was played on."""
    run, named = locate(source)
    if not (paths := [named] if named else list_checkpoints(run)):
        raise UsageError(f"init.replay: {source} has no checkpoint yet, and so no replay.")
    checkpoint = read_checkpoint(paths[0])
    if not checkpoint.chunks:
        raise UsageError(f"init.replay: {paths[0]} holds no replay (see checkpoint.replay).")
    for key in keys_with(Role.IN_REPLAY, EnvSettings):
        if (theirs := getattr(checkpoint.settings.env, key)) != getattr(settings.env, key):
            raise UsageError(
                f"init.replay: {source} was played with env.{key}={theirs}. Use the same value."
            )
    saved, source_task = checkpoint.state["replay"], checkpoint.settings.env.name
    if mismatch := replay.layout.task.mismatch(saved["task"]):
        raise UsageError(
            f"init.replay: {source} holds {source_task}, with {mismatch}. Atari games have the "
            "same actions only with env.full_action_space=true."
        )
    copy_into(checkpoint.blocks(by_lane=True), saved["written"], saved["oldest"], replay)
    return source_task

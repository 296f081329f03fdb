"""Plain values into the settings of a run, unless some of them do not go together.

Every length is resolved to frames, and those that were shares of the budget are remembered as such.
None of the code that a setting names is imported.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from ddqn_cli.config import units
from ddqn_cli.config.fields import Frames, flatten, is_argument, parse
from ddqn_cli.config.parts import SEAMS
from ddqn_cli.config.settings import DataSettings, EnvSettings, Settings, frame_skip_of
from ddqn_cli.errors import UsageError

_OTHER_LENGTH = {"eval.episodes": "eval.frames", "eval.frames": "eval.episodes"}
# A % in these is no share.
_TEXT_KEYS = re.compile(r"init\.|data\.|log\.info|env\.(id|rom|wrappers)|eval\.env\.")


class _Budget(BaseModel):
    frames: Frames


def parse_settings(raw: Mapping[str, Any], seen: dict[str, Any] | None = None) -> Settings:
    """Settings from plain values, as composed or as saved.

    A caller with many similar ones passes the same `seen`, so that equal sections are parsed once.
    """
    seen = {} if seen is None else seen
    frame_skip = frame_skip_of(raw.get("env"), "env")
    budget = parse(_Budget, raw.get("schedule"), "schedule", frame_skip=frame_skip).frames
    texts = {name: f"{name} {frame_skip} {budget} {value!r}" for name, value in raw.items()}
    known = {name: seen[text][0] for name, text in texts.items() if text in seen}
    settings = parse(Settings, {**raw, **known}, frame_skip=frame_skip, budget=budget)
    shares = settings.shares
    for name, text in texts.items():
        if text not in seen:
            seen[text] = getattr(settings, name), _shares_in({name: raw[name]})
        shares |= seen[text][1]
    checks = _conflicts, _agent_conflicts, _runtime_conflicts, _game_conflicts, _data_conflicts
    for check in checks:
        for problem in check(settings):
            raise UsageError(problem)
    return settings


def _shares_in(raw: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in flatten(raw).items()
        if "%" in str(value) and not (_TEXT_KEYS.match(key) or is_argument(key))
    }


def implied(given: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that go without saying, for those that were typed or written in a file."""
    more: dict[str, Any] = {}
    for key, other in _OTHER_LENGTH.items():  # an evaluation lasts for one or for the other
        if str(given.get(key, 0)) != "0":
            more[other] = 0
    if str(given.get("optim.lr")).startswith("["):  # a recipe's decay must not bend a given curve
        more["optim.lr_factor"] = 1
    if any(key.startswith("schedule.epsilon.") for key in given):  # or a recipe's curve would win
        more["schedule.epsilon.points"] = None
    if {given.get("data.teacher"), str(given.get("data.path"))} - {None, "None", "null"}:
        # Exploring at full strength would throw a head start away.
        more |= {"agent.curiosity": 0, "schedule.epsilon.start": 0.05}
        more["env.most_combinations"] = 4096
    if given.get("data.teacher") not in (None, "null"):  # with a file, it goes by the length
        more["agent.caution"] = 1
    if given.get("loss.path") not in (None, "null"):  # it is given Q-values, and makes the target
        more |= {"agent.head": "q", "agent.advantage_learning": 0}
    if any(given.get(key) not in (None, "null") for key in ("loss.path", "explore.path")):
        more["agent.curiosity"] = 0  # so that the user's own part is all that learns or explores
    if str(given.get("agent.munchausen")).lower() == "true":  # its bonus widens the gaps already
        more["agent.advantage_learning"] = 0
    if str(given.get("optim.name", "AdamW")).lower() != "adamw":  # there, decay is an L2 penalty
        more["optim.weight_decay"] = None
    return {key: value for key, value in more.items() if key not in given}


def check_updates(settings: Settings) -> None:
    """Refuse a new run whose budget ends before its first update, unless it asks for none."""
    schedule, count = settings.schedule, units.format_count
    played = -(-schedule.frames // settings.frames_per_step) * settings.frames_per_step
    if schedule.update_every and not settings.has_updated_by(played):
        first = (settings.learning_starts // schedule.update_every + 1) * schedule.update_every
        raise UsageError(
            f"schedule.frames={count(schedule.frames)} ends before the first update, at "
            f"{count(first)} frames, so no update would run. Raise it, or lower schedule.warmup "
            "or schedule.update_every."
        )


def _conflicts(settings: Settings) -> Iterator[str]:
    env, schedule, count = settings.env, settings.schedule, units.format_count
    if schedule.warmup > schedule.frames:
        yield (
            f"schedule.warmup={count(schedule.warmup)} exceeds "
            f"schedule.frames={count(schedule.frames)}, so no update would run. "
            "Lower the first or raise the second."
        )
    # Each lane holds a stack and a return, with room for a truncated episode's last frame.
    needed = env.num_envs * 2 * (env.frame_stack + settings.agent.horizon + 1)
    if settings.buffer.capacity < needed:
        yield (
            f"buffer.capacity={settings.buffer.capacity} is too small for env.num_envs="
            f"{env.num_envs} environments. Raise it to {needed} or more, or use fewer."
        )
    if settings.model.norm == "batch" and settings.agent.batch_size < 2:
        yield "model.norm=batch needs agent.batch_size=2 or more."
    if settings.eval.every.length and not (settings.eval.episodes or settings.eval.frames):
        yield "eval.episodes and eval.frames are both 0. Set one, or use eval.every=0."
    if schedule.stop_score is not None and not settings.eval.every.length:
        yield "schedule.stop_score is checked at evaluations, but eval.every=0. Set a period."
    if "num_envs" in settings.eval.env:
        yield "The number of evaluation environments is eval.num_envs, not eval.env.num_envs."
    if not any(rate for _, rate in settings.optim.lr):
        yield "optim.lr=0 learns nothing. To only play, set schedule.update_every=0."
    for key in (seam.section for seam in SEAMS if seam.key == "path"):
        if getattr(settings, key).kwargs and not getattr(settings, key).path:
            yield f"{key}.kwargs go to code of your own, but {key}.path names none."
    check_same_view(env, settings.eval_env, "eval.env")


def _runtime_conflicts(settings: Settings) -> Iterator[str]:
    if settings.env.workers and settings.env.render:
        yield "env.render=true shows an environment of this process. Add env.workers=0."
    if settings.env.single_instance and settings.env.num_envs > 1:
        yield (
            f"{settings.env.name} can be open only once (env.single_instance), so it cannot have "
            f"{settings.env.num_envs} environments. Use env.num_envs=1, or if it can, "
            "env.single_instance=false."
        )
    if "render" in settings.eval.env:
        yield "A run does not show its evaluations. Use `ddqn evaluate RUN render=true`."
    if "workers" in settings.eval.env:
        yield "Evaluations use as many workers as training does. Leave out eval.env.workers."
    if settings.cuda_graphs and settings.update_code:
        yield (
            f"cuda_graphs=true cannot record {' or '.join(settings.update_code.values())}, which "
            "may run code on the CPU in every update. Use cuda_graphs=false."
        )


def _agent_conflicts(settings: Settings) -> Iterator[str]:
    agent, model = settings.agent, settings.model
    if agent.munchausen and agent.double:
        yield (
            "A Munchausen target averages over the next actions, so there is no choice for "
            "the double target to make. Add agent.double=false."
        )
    if agent.munchausen and agent.advantage_learning:
        yield (
            "The Munchausen bonus is advantage learning already, and the two would add up. "
            "Add agent.advantage_learning=0."
        )
    if agent.head != "q" and agent.loss != "huber":
        yield (
            f"agent.head={agent.head} has a loss of its own. "
            "Add agent.head=q, or leave agent.loss as it is."
        )
    if agent.shared_bias and agent.head in ("histogram", "c51"):
        yield (
            f"A bias that all outputs share cancels in the softmax of agent.head={agent.head}. "
            "Add agent.head=q or agent.shared_bias=false."
        )
    if agent.v_min >= agent.v_max:
        yield f"agent.v_min={agent.v_min:g} must be below agent.v_max={agent.v_max:g}."
    changes_target = agent.munchausen or agent.advantage_learning
    if settings.loss.path and (agent.head != "q" or changes_target or agent.loss != "huber"):
        yield (
            "loss.path replaces the target and the loss, and is given Q-values. Use agent.head=q, "
            "agent.munchausen=false, agent.advantage_learning=0 and agent.loss=huber."
        )
    for key in ("transform", "aux") if agent.memory else ():
        if getattr(settings, key).path:
            yield (
                f"{key}.path is given single observations, and agent.memory=true learns from "
                "stretches of them. Leave one out."
            )
    if agent.memory and settings.init.replay:
        yield (
            "agent.memory=true needs the memory with which each step was played, and init.replay "
            "does not bring that. Leave one out."
        )
    if model.spectral_norm and not (model.residual_blocks and model.convs):
        yield (
            "model.spectral_norm acts on residual blocks, and this model has none. "
            "Use model=impala, or set model.residual_blocks."
        )


def _data_conflicts(settings: Settings) -> Iterator[str]:
    data, env = settings.data, settings.env
    if data.path and data.teacher:
        yield "data.path and data.teacher each give a log. Leave one out."
    if not data.is_given and data != DataSettings():
        yield "The keys under data describe a log. Name one with data.path or data.teacher."
    if data.is_given and not env.id:
        yield "A log is for a Gymnasium task, in env.id. Atari games have init.replay."
    if data.is_given and settings.init.replay:
        yield "A log and init.replay each fill the replay. Leave one out."
    if data.is_given and settings.agent.memory:
        yield "agent.memory=true needs each step's memory, which no log has. Try env.frame_stack."
    if data.only and any(weight for _, weight in settings.agent.curiosity):
        yield "agent.curiosity steers play, and data.only=true plays nothing. Leave it out."
    if settings.agent.caution and settings.agent.munchausen:
        yield "A Munchausen target also follows actions that a log lacks. Leave it out."
    if settings.agent.caution and settings.loss.path:
        yield "loss.path replaces the loss that agent.caution adds to. Add agent.caution=0."
    if data.only and settings.checkpoint.every.unit + settings.eval.every.unit != "frames" * 2:
        yield "data.only=true plays no episodes. Give eval.every and checkpoint.every in frames."


def _game_conflicts(settings: Settings) -> Iterator[str]:
    plan = settings.eval
    if not settings.env.self_play:
        if plan.opponent:
            yield f"eval.opponent is for two-player games, and {settings.env.name} is none."
    elif settings.data.is_given or plan.baseline:
        yield "A log and eval.baseline are for one player. In a game, a rule can be eval.opponent."
    elif settings.agent.memory:
        yield "In self-play one memory would hold what both players see. Use agent.memory=false."
    elif any(weight for _, weight in settings.agent.curiosity):
        yield "In self-play each player would spoil the other's curiosity. Use agent.curiosity=0."
    elif plan.every.length and not (plan.episodes and plan.opponent):
        yield "A game is evaluated by eval.episodes games against each eval.opponent. Set both."


def check_same_view(trained: EnvSettings, other: EnvSettings, where: str) -> None:
    """Refuse settings under which a network would get observations of another shape or scale."""
    keys = ["screen_size", "frame_stack", "scale_free", "self_play", "show_seat"]
    for key in keys if trained.id else ["view", *keys]:
        if getattr(trained, key) != getattr(other, key):
            raise UsageError(
                f"{where}.{key}={getattr(other, key)} does not fit a network made for "
                f"{key}={getattr(trained, key)}. Use the same value."
            )

"""What a run says as it begins and as it ends."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from ddqn_cli.config.fields import Period
from ddqn_cli.config.settings import EnvSettings, Settings
from ddqn_cli.config.units import counted, format_count, format_duration, format_score
from ddqn_cli.replay.storage import plan_store
from ddqn_cli.runs.baselines import describe_baselines
from ddqn_cli.runs.directory import RunRecord
from ddqn_cli.runs.paired import standing
from ddqn_cli.runs.terminal import Terminal, command, quote, resume_command, trust_for
from ddqn_cli.training import advice
from ddqn_cli.training.experiment import Experiment
from ddqn_cli.training.from_log import describe_log
from ddqn_cli.training.runtime import Runtime, overlaps
from ddqn_cli.training.schedules import epsilon_curve, lr_at
from ddqn_cli.training.state import TrainState
from ddqn_cli.training.stuck import STUCK_STEPS
from ddqn_cli.types import TaskSpec

_MOST_ACTIONS = 18  # that are named


def opening(run: Path, record: RunRecord, experiment: Experiment, terminal: Terminal) -> None:
    settings, layout = record.settings, experiment.agent.replay.layout
    env, schedule, task = settings.env, settings.schedule, layout.task
    weights = sum(weight.numel() for weight in experiment.agent.engine.online.parameters())
    rate, runtime = _rate(settings, experiment.state.frames), Runtime(**record.runtime)
    hold = settings.agent.random_hold
    held = f"; held for up to {hold} steps" if hold > 1 and not settings.explore.path else ""
    lines = {
        "Task": f"{env.name}, {counted(env.num_envs, 'environment')}, seed {settings.seed}",
        "Log": describe_log(experiment.log, settings) if experiment.log else "",
        "Actions": _actions(task, env),
        "Protocol": protocol(env, task),
        "Agent": _agent(settings, experiment.agent.engine.online.head.name),
        "Model": f"{weights:,} parameters; {settings.optim.name}, learning rate {rate}",
        "Own code": ", ".join(record.code),
        "Replay": f"{settings.buffer.path or settings.buffer.sampler}, "
        + f"{format_count(layout.capacity)} transitions, "
        + plan_store(settings, task, runtime.device).text,
        "Budget": _span(settings, schedule.frames, from_start=True),
        "Warm-up": _span(settings, settings.learning_starts, from_start=True),
        "Update": f"{schedule.updates} x batch {settings.agent.batch_size} "
        + _every(settings, Period(schedule.update_every, "frames")),
        "Target": _every(settings, Period(schedule.target_every, "frames")),
        "Epsilon": _epsilon(settings) + held,
        "Evaluation": _evaluation(settings),
        "Checkpoint": _every(settings, settings.checkpoint.every) + "; always at the end",
        "Trackers": ", ".join(settings.log.trackers),
        "Hardware": _hardware(settings, runtime),
        "Folder": quote(run),
    }
    if settings.data.only:  # nothing is played
        lines |= dict.fromkeys(["Warm-up", "Epsilon"], "")
    terminal.info("\n".join(f"{label:<11} {text}" for label, text in lines.items() if text))
    advice.on_settings(record, experiment, terminal)
    advice.on_hardware(settings, runtime, terminal)


def protocol(env: EnvSettings, task: TaskSpec) -> str:
    cap, seen = (
        format_count(env.max_episode_frames),
        " and ".join(map(_shape, task.parts or [task])),
    )
    rules = [
        f"skip {env.frame_skip}" + ("" if env.max_pool or env.id else " without max-pooling"),
        f"{counted(env.frame_stack, 'frame')} of {seen}",
    ]
    for key in ("mode", "difficulty", "rom"):
        if getattr(env, key) is not None:
            rules.append(f"{key} {getattr(env, key)}")
    if task.is_masked:
        rules.append("legal actions only")
    if env.self_play:
        rules.append("two players")
    if not env.id:
        rules.append(f"up to {env.noop_max} no-ops" if env.noop_max else "no no-ops")
    if env.sticky_prob or not env.id:
        rules.append(
            f"sticky actions {env.sticky_prob:g}" if env.sticky_prob else "no sticky actions"
        )
    rules.append(f"a cap of {cap} frames" if env.max_episode_frames else "no added cap")
    return ", ".join(rules)


def _shape(task: TaskSpec) -> str:
    shape = task.frame_shape
    return counted(shape[0], "number") if len(shape) == 1 else "x".join(map(str, shape))


def _agent(settings: Settings, head: str) -> str:
    agent, env = settings.agent, settings.env
    kind = [name.title() for name in ("noisy", "dueling", "munchausen") if getattr(agent, name)]
    if agent.double and not settings.loss.path:
        kind.append("Double")
    parts = [" ".join([*kind, head]), f"{_course(agent.n_step)}-step"]
    parts.append(f"discount {_course(agent.gamma)}")
    if agent.advantage_learning:
        parts.append(f"advantage learning {agent.advantage_learning:g}")
    if agent.memory:
        parts.append("memory")
    if any(weight for _, weight in agent.curiosity):
        parts.append(f"curiosity {_course(agent.curiosity)}")
    parts.append("clipped rewards" if env.clip_rewards else "raw rewards")
    if env.life_loss_terminal:
        parts.append("a lost life is terminal")
    return ", ".join(parts)


def _actions(task: TaskSpec, env: EnvSettings) -> str:
    names = task.actions
    text = f"{len(names)}: {' '.join(names[:_MOST_ACTIONS])}{' ...' * (len(names) > _MOST_ACTIONS)}"
    if task.choices:
        text = (
            f"{len(task.choices)} choices at once, with an output for each of {len(names)} options"
        )
    return text + f"; continuous, in {env.action_bins} bins each" * task.is_binned


def _hardware(settings: Settings, runtime: Runtime) -> str:
    parts = [runtime.device, runtime.precision, f"threads={runtime.threads}"]
    if overlaps(settings, runtime):
        parts.append("overlapped")
    if settings.env.workers:
        parts.append(counted(runtime.workers, "worker"))
    if settings.cuda_graphs:
        parts.append("CUDA graphs")
    return ", ".join(parts)


def _course(curve: Sequence[tuple[int, float]]) -> str:
    first, last = curve[0][1], curve[-1][1]
    return f"{first:g}" if len({value for _, value in curve}) == 1 else f"{first:g} to {last:g}"


def _rate(settings: Settings, start: int) -> str:
    """The learning rates from here to the budget's end, with their factor."""
    optim, end = settings.optim, settings.schedule.frames
    corners = sorted(at for at, _ in (*optim.lr, *optim.lr_factor) if start < at < end)
    rates = [f"{lr_at(optim, frames):.3g}" for frames in (start, *corners, end)]
    return " to ".join(rate for rate, _ in itertools.groupby(rates))


def _epsilon(settings: Settings) -> str:
    curve = epsilon_curve(settings.schedule)
    if " to " not in (course := _course(curve)):
        return course
    return f"{course} over {_span(settings, curve[-1][0] - curve[0][0])}"


def _evaluation(settings: Settings) -> str:
    plan = settings.eval
    if not plan.every.length:
        return "never"
    if settings.env.is_log:
        return f"{_every(settings, plan.every)}; estimated from the log"
    length = counted(plan.episodes, "episode") if plan.episodes else counted(plan.frames, "frame")
    differing = "".join(f", {key}={value}" for key, value in plan.env.items())
    if plan.opponent:
        length += f" against each of {', '.join(plan.opponent)}"
    if settings.agent.average_updates:
        differing += ", averaged weights"
    return f"{_every(settings, plan.every)}; {length}, epsilon {plan.epsilon:g}{differing}"


def _span(settings: Settings, frames: int, from_start: bool = False) -> str:
    schedule = settings.schedule
    learning = max(frames - settings.learning_starts, 0) if from_start else frames
    updates = learning / schedule.update_every * schedule.updates if schedule.update_every else 0
    steps = frames / settings.env.frame_skip
    return f"{counted(frames, 'frame')} ({counted(steps, 'step')}, {counted(updates, 'update')})"


def _every(settings: Settings, period: Period) -> str:
    if not period.length:
        return "never"
    if period.unit == "episodes":
        return f"every {counted(period.length, 'episode')}"
    return f"every {_span(settings, period.length)}"


def closing(record: RunRecord, state: TrainState, reason: str, terminal: Terminal) -> None:
    score = "No evaluation was asked for."
    if record.score is not None and record.settings.env.is_log:
        score = f"Estimated score: {format_score(record.score)}. No simulator has checked it."
    elif record.score is not None:
        episodes = counted(state.evaluation["episodes"], "episode")
        score = f"Score: {format_score(record.score)}, the mean of {episodes}."
    elif recent := state.recent_scores:
        episodes = counted(len(recent), "training episode")
        score = (
            f"Score: {format_score(sum(recent) / len(recent))}, the mean of the last {episodes}."
        )
    end = f"at {state.frames:,} frames, by {reason}, after {format_duration(state.seconds)}"
    if state.updates:
        terminal.info(f"Finished {end}. {score}")
    else:
        terminal.info(f"Ended {end}, before any update: this run learned nothing. {score}")
    if others := describe_baselines(record.baselines):
        terminal.info(f"For comparison: {others}.")
    if record.score is not None and (lead := standing(state.evaluation)):
        terminal.info(lead)
    if record.score is not None and (stuck := state.evaluation.get("stuck")):
        terminal.warn(
            f"Play is stuck in {stuck} of the last evaluation's episodes: for {STUCK_STEPS:,} "
            "steps it went round one loop and gained nothing. Each has the score of looping up to "
            "the cap. If a move can be useless, give an action mask."
        )
    if cut := _capped(record, state):
        terminal.warn(
            f"env.max_episode_frames cut short {cut}, whose scores are incomplete. "
            "If they would have ended by themselves, raise it."
        )


def _capped(record: RunRecord, state: TrainState) -> str:
    counts = []
    if state.capped_episodes:
        counts.append(f"{state.capped_episodes:,} of {counted(state.episodes, 'training episode')}")
    capped = state.evaluation.get("capped", 0) - state.evaluation.get("stuck", 0)
    if record.score is not None and capped:
        episodes = counted(state.evaluation["episodes"], "episode")
        counts.append(f"{capped:,} of the last evaluation's {episodes}")
    return " and ".join(counts)


def next_steps(run: Path, record: RunRecord, reason: str) -> str:
    doubled = format_count(2 * record.settings.schedule.frames).replace(",", "")
    longer = {
        "schedule.max_seconds": "schedule.max_seconds=0",
        "schedule.max_episodes": "schedule.max_episodes=0",
        "schedule.stop_score": "schedule.stop_score=null",
    }.get(reason, f"schedule.frames={doubled}")
    trust = trust_for(record.settings)
    use = ("export", run, "output=policy.onnx") if record.settings.env.is_log else ("evaluate", run)
    return "\n  ".join(
        [
            "Next:",
            *[command("play", run, *trust)] * record.settings.env.self_play,
            command(*use, *trust),
            resume_command(run, record.settings, longer),
            f"tensorboard --logdir {quote(run)}",
        ]
    )

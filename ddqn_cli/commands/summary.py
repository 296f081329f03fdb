"""What a run says as it begins and as it ends."""

from pathlib import Path

from ddqn_cli.config import EnvSettings, Period, Settings
from ddqn_cli.runs.directory import RunRecord
from ddqn_cli.runs.terminal import Terminal, command, quote
from ddqn_cli.training import Ledger, Parts
from ddqn_cli.units import counted, format_bytes, format_count, format_duration


def opening(run: Path, record: RunRecord, parts: Parts, terminal: Terminal) -> None:
    settings, layout = record.settings, parts.replay.layout
    env, agent, schedule = settings.env, settings.agent, settings.schedule
    weights = sum(weight.numel() for weight in parts.learner.online.parameters())
    kind = ("Dueling " if agent.dueling else "") + ("Double DQN" if agent.double else "DQN")
    epsilon, actions = schedule.epsilon, layout.task.actions
    learned = ["clipped rewards" if env.clip_rewards else "raw rewards"]
    learned += ["a lost life is terminal"] if env.life_loss_terminal else []
    differing = "".join(f", {key}={value}" for key, value in settings.eval.env.items())
    length = f"{format_count(settings.eval.frames)} frames"
    length = counted(settings.eval.episodes, "game") if settings.eval.episodes else length
    lines = {
        "Game": f"{env.game}, {env.num_envs} at a time, seed {settings.seed}",
        "Actions": f"{len(actions)}: {' '.join(actions)}",
        "Protocol": protocol(env),
        "Agent": f"{kind}, {agent.n_step}-step, discount {agent.gamma:g}, {', '.join(learned)}",
        "Model": f"{weights:,} parameters; {settings.optim.name}, rate {settings.optim.lr:g}",
        "Replay": f"{settings.buffer.sampler}, {format_count(layout.capacity)} transitions, "
        f"{format_bytes(layout.slots * layout.row_bytes)} of memory when full",
        "Budget": _span(settings, schedule.frames, from_start=True),
        "Warm-up": _span(settings, settings.learning_starts, from_start=True),
        "Update": f"{schedule.updates} x batch {agent.batch_size} "
        + _every(settings, Period(schedule.update_every, "frames")),
        "Target": _every(settings, Period(schedule.target_every, "frames")),
        "Epsilon": f"{epsilon.start:g} to {epsilon.end:g} over {_span(settings, epsilon.frames)}",
        "Evaluation": _every(settings, settings.eval.every)
        + f"; {length}, epsilon {settings.eval.epsilon:g}{differing}",
        "Checkpoint": _every(settings, settings.checkpoint.every) + "; always at the end",
        "Hardware": "{device}, {precision}, threads={threads}".format(**record.runtime),
        "Folder": quote(run),
    }
    if not settings.eval.every.length:
        lines["Evaluation"] = "never"
    terminal.say("\n".join(f"{label:<11} {text}" for label, text in lines.items()))

    if schedule.warmup + epsilon.frames > schedule.frames and epsilon.start != epsilon.end:
        terminal.warn(
            f"The budget ends before exploration does, at {schedule.warmup + epsilon.frames:,} "
            "frames. Raise schedule.frames, or lower schedule.epsilon.frames (10% is a tenth)."
        )
    if settings.init.weights and epsilon.start == 1 and not parts.ledger.frames:
        terminal.say(
            "Warm-up plays at random. With schedule.epsilon.start=0.05 it plays the loaded policy."
        )


def protocol(env: EnvSettings) -> str:
    cap = format_count(env.max_episode_frames)
    return ", ".join(
        [
            f"skip {env.frame_skip}" + ("" if env.max_pool else " without max-pooling"),
            f"{env.frame_stack} frames of {env.screen_size}x{env.screen_size}",
            f"up to {env.noop_max} no-ops" if env.noop_max else "no no-ops",
            f"sticky actions {env.sticky_prob:g}" if env.sticky_prob else "no sticky actions",
            f"a cap of {cap} frames" if env.max_episode_frames else "no cap",
        ]
    )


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
        return f"every {counted(period.length, 'game')}"
    return f"every {_span(settings, period.length)}"


def closing(run: Path, record: RunRecord, ledger: Ledger, reason: str, terminal: Terminal) -> None:
    score = "No evaluation was asked for."
    if record.score is not None:
        games = counted(ledger.evaluation["episodes"], "game")
        score = f"Score: {record.score:.1f}, the mean of {games}."
    elif recent := ledger.recent_scores:
        games = counted(len(recent), "training game")
        score = f"Score: {sum(recent) / len(recent):.1f}, the mean of the last {games}."
    terminal.say(
        f"Finished at {ledger.frames:,} frames, by {reason}, after "
        f"{format_duration(ledger.seconds)}. {score}\n{next_steps(run, record, reason)}"
    )


def next_steps(run: Path, record: RunRecord, reason: str) -> str:
    longer = {
        "schedule.frames": format_count(2 * record.settings.schedule.frames).replace(",", ""),
        "schedule.stop_score": "null",
    }.get(reason, "0")
    return "\n  ".join(
        [
            "Next:",
            command("evaluate", run),
            command("resume", run, f"{reason}={longer}"),
            f"tensorboard --logdir {quote(run)}",
        ]
    )

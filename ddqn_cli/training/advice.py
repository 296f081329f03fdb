"""Warnings about settings that work, but are unlikely to be what the user wants."""

from ddqn_cli.config.settings import Settings
from ddqn_cli.config.units import counted
from ddqn_cli.devices import idle_gpu_warning
from ddqn_cli.hardware import usable_cores
from ddqn_cli.runs.directory import RunRecord
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.training.experiment import Experiment
from ddqn_cli.training.runtime import Runtime, overlaps
from ddqn_cli.training.schedules import epsilon_at, epsilon_curve
from ddqn_cli.types import Episode

_DOMINATING, _WORTH_A_WORD = 1 / 3, 10  # a share of the time; seconds


def on_settings(record: RunRecord, experiment: Experiment, terminal: Terminal) -> None:
    settings, typed = record.settings, record.typed
    schedule, agent = settings.schedule, settings.agent
    curve = epsilon_curve(schedule)
    if curve[-1][0] > schedule.frames and epsilon_at(schedule, schedule.frames) != curve[-1][1]:
        terminal.warn(
            f"The budget ends before exploration does, at {curve[-1][0]:,} "
            "frames. Raise schedule.frames, or lower schedule.epsilon.frames (10% is a tenth)."
        )
    if not (agent.noisy or settings.explore.path or any(epsilon for _, epsilon in curve)):
        terminal.warn(
            "Nothing explores: epsilon is 0 and agent.noisy=false. For the usual schedule, add "
            "schedule.epsilon.start=1 schedule.epsilon.end=0.01."
        )
    decay = settings.optim.lr_factor
    is_chosen = "optim.lr_factor" in (*settings.shares, *typed)
    if len(decay) > 1 and decay[-1][0] < schedule.frames and not is_chosen:
        terminal.warn(
            f"optim.lr_factor is given in frames, and stays at {decay[-1][1]:g} from "
            f"{decay[-1][0]:,} on. A new run follows its budget with "
            f"'optim.lr_factor=[[0,{decay[0][1]:g}],[100%,{decay[-1][1]:g}]]'."
        )
    if left_out := experiment.source.task.left_out:
        terminal.warn(f"The agent does not see what is not numbers: {', '.join(left_out)}.")
    if settings.init.weights and curve[0][1] > 0.5 and not experiment.state.frames:
        terminal.info(
            "Warm-up plays mostly at random. "
            "With schedule.epsilon.start=0.05 it plays the loaded policy."
        )


def on_logged_info(settings: Settings, first: Episode, terminal: Terminal) -> None:
    if missing := [name for name in settings.log.info if name not in first.info]:
        terminal.warn(
            f"log.info names {', '.join(missing)}, but the numbers in the info of the first "
            f"episode's end were: {', '.join(first.info) or 'none'}. A resume can change log.info."
        )


def on_hardware(settings: Settings, runtime: Runtime, terminal: Terminal) -> None:
    if warning := idle_gpu_warning(settings.asked_device, runtime.device):
        terminal.warn(warning)
    cores, busy = usable_cores(), runtime.threads if runtime.device == "cpu" else 1
    if settings.env.workers and max(runtime.workers, 1) + busy > cores:
        remedy = _worker_keys(runtime) if cores > 1 else "env.workers=0"
        terminal.warn(
            f"threads={runtime.threads} leaves {max(cores - busy, 0)} of {counted(cores, 'core')} "
            f"for env.workers={settings.env.workers}. This should be faster: {remedy}"
        )


def suggest_workers(record: RunRecord, playing: float, seconds: float, terminal: Terminal) -> None:
    """If `playing`, the seconds spent stepping environments, was much of its `seconds`."""
    runtime, env = Runtime(**record.runtime), record.settings.env
    idle_cores = usable_cores() - (runtime.threads if overlaps(record.settings, runtime) else 1)
    possible = idle_cores > 0 and not env.workers and not env.render
    if possible and playing > max(_DOMINATING * seconds, _WORTH_A_WORD):
        terminal.info(
            f"Playing took {playing / seconds:.0%} of the time. To play on other cores while this "
            f"one learns, add: {_worker_keys(runtime)}"
        )


def _worker_keys(runtime: Runtime) -> str:
    threads = min(runtime.threads, usable_cores() // 2)
    return f"env.workers=auto threads={threads}" if runtime.device == "cpu" else "env.workers=auto"

"""A run's log: opening it, starting from it, and judging the policy by it."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.config.settings import Settings
from ddqn_cli.config.units import counted, format_score
from ddqn_cli.envs.instance import Instance
from ddqn_cli.errors import UsageError
from ddqn_cli.logs.estimates import Estimates, estimate
from ddqn_cli.logs.files import read_log
from ddqn_cli.logs.log import Log
from ddqn_cli.logs.tape import play_teacher
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.seeding import seeded_globals
from ddqn_cli.training.dqn import Dqn
from ddqn_cli.training.evaluation import Evaluator, Outcome
from ddqn_cli.training.schedules import scheduled_at

_SYNC_EVERY = 20  # updates of a head start


def open_log(settings: Settings, rng: np.random.Generator) -> Log:
    """`rng` is for a teacher's episodes."""
    data = settings.data
    if data.teacher:
        with seeded_globals(rng):
            steps = play_teacher(settings, rng)
    elif (steps := read_log(data)).checksum != data.checksum:
        raise UsageError(
            f"{', '.join(data.paths)} is not the log that this run began with. Name a copy of that "
            "with data.path=FILE, or train on this one in a new run.dir."
        )
    with closing(Instance(settings.env)) as task:
        spaces = task.env.observation_space, task.env.action_space
    return Log(steps, *spaces, settings.env, holds_out=data.only)


def describe_log(log: Log, settings: Settings) -> str:
    steps, origin = log.steps, settings.data.teacher or ", ".join(settings.data.paths)
    size = f"{counted(steps.lengths.sum(), 'step')} in {counted(len(steps.lengths), 'episode')}"
    held = f", of which {log.is_held_out.mean():.0%} is held out" if settings.data.only else ""
    inputs = f"; it shows {log}" if settings.data.path and str(log) else ""
    return f"{origin}: {size}{held}; mean score {format_score(steps.returns.mean())}{inputs}"


def head_start(settings: Settings, agent: Dqn, terminal: Terminal) -> None:
    """Learn from the log before the first step is played."""
    now, count = scheduled_at(settings, 0), settings.data.updates
    with terminal.progress(count, "updates on the log") as progress:
        for done in range(1, count + 1):
            lr = now.lr * min(1, 2 * (1 - (done - 1) / count))
            agent.update(now._replace(lr=lr, syncs_target=done % _SYNC_EVERY == 0))
            agent.settle()
            progress.show(done)


@dataclass(frozen=True)
class Judged:
    """The log's estimates, and if there is a simulator, what was `played` there."""

    estimates: Estimates
    episodes: int  # in the log
    played: Outcome | None

    @property
    def mean(self) -> float:
        return self.played.mean if self.played else self.estimates.estimate

    def summary(self, info: Sequence[str] = ()) -> dict[str, float]:
        own = {f"data.{name}": value for name, value in self.estimates._asdict().items()}
        if self.played:
            return self.played.summary(info) | own
        # `std` is that from which a report works out the estimate's standard error.
        std = (self.estimates.high - self.estimates.low) / 4 * max(self.episodes - 1, 1) ** 0.5
        return {"episodes": self.episodes, "mean": self.mean, "std": std} | own

    def __str__(self) -> str:
        x = self.estimates
        estimate, low, high, own = map(format_score, (x.estimate, x.low, x.high, x.log_score))
        return (
            f"{self.played or 'no simulator'}\n"
            f"  Estimated from the log: a score of {estimate} ({low} to {high}) in up to "
            f"{counted(x.horizon, 'step')}. The log's own episodes scored {own}.\n"
            f"  The policy does as the log did at {x.agreement:.0%} of the held-out steps, and "
            f"leaves what the log covers at {x.uncovered:.0%}."
        )


def judged(evaluator: Evaluator, log: Log, settings: Settings) -> Evaluator:
    def evaluate(network: QNetwork, frames: int, on_step: Callable[[int], None]) -> Outcome:
        played = None if settings.env.is_log else evaluator(network, frames, on_step)
        estimates = estimate(network, log, np.random.default_rng(settings.seed))
        return Judged(estimates, len(log.steps.lengths), played)

    return evaluate

"""A baseline, which is a rule or another run, on the very episodes that an agent has played."""

import functools
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.config.players import names_rule
from ddqn_cli.config.settings import EnvSettings, Settings
from ddqn_cli.envs.factory import task_spec
from ddqn_cli.errors import UsageError
from ddqn_cli.runs.paired import PREFIX, Lead, standing
from ddqn_cli.runs.recovery import DEMO, find_weights
from ddqn_cli.runs.weights import code_of
from ddqn_cli.seeding import RngStream, generator, seeded_globals
from ddqn_cli.training.build import open_lanes
from ddqn_cli.training.evaluation import Evaluation, Evaluator, Outcome, describe_scores, play
from ddqn_cli.training.networks import load_network
from ddqn_cli.training.rules import Rule, TaskLane, play_seeds
from ddqn_cli.types import Episode

OnStep = Callable[[int], None]  # is told how many episodes have ended
_LANES = 5


@dataclass(frozen=True)
class Compared(Evaluation):
    """An evaluation, with what the baseline made of each of its episodes."""

    theirs: Sequence[Episode]

    def summary(self, info: Sequence[str] = ()) -> dict[str, float]:
        other = Evaluation(self.theirs, 0, 0, 0, self.seeds)
        theirs = {k: x for k, x in other.summary(info).items() if k.startswith("info.")}
        figures = {"mean": other.mean} | Lead.between(self.scores, other.scores)._asdict() | theirs
        return super().summary(info) | {PREFIX + k: x for k, x in figures.items() if x is not None}

    def __str__(self) -> str:
        return f"{describe_scores(summary := self.summary())}\n{standing(summary)}"


class RuleBaseline:
    def __init__(self, path: str, key: str, env: EnvSettings) -> None:
        self.rule, self.env = Rule(path, key), env.model_copy(update={"spaces": None})
        rng = np.random.default_rng(0)
        with (
            seeded_globals(rng),
            closing(TaskLane(self.env)) as lane,
        ):  # so that a mistake shows now
            lane.start(0)
            self.rule(lane)

    def beside(self, ours: Evaluation, rng: np.random.Generator, on_step: OnStep) -> Compared:
        """`rng` is as the one that `ours` was played with began."""
        with seeded_globals(rng), closing(TaskLane(self.env)) as lane:
            return Compared(**vars(ours), theirs=play_seeds(self.rule, lane, ours.seeds, on_step))


class RunBaseline:
    """Its network may be code that is `known` already, or else needs `trust`."""

    def __init__(
        self, path: str, key: str, env: EnvSettings, trust: bool, known: Collection[str]
    ) -> None:
        if not (Path(path).exists() or path == DEMO):
            raise UsageError(
                f"{key}={path} does not exist. Give a run folder or a weights file, or a rule as "
                "module:function."
            )
        weights = find_weights(Path(path))
        own = weights.eval_env
        if own.is_log:
            own = own.model_copy(update={"id": env.id, "wrappers": env.wrappers})
        if _task_of(own) != _task_of(env):
            raise UsageError(
                f"{key}={path} has learned {_task_of(own)}, and the agent plays {_task_of(env)}. "
                "Their scores would not compare. Name a run on the same task."
            )
        if not trust and (asked := [x for x in code_of(weights.model) if x not in known]):
            raise UsageError(
                f"{key}={path} has a network that needs {asked[0]!a}. If you trust it, give it as "
                "baseline= to `ddqn evaluate`, with trust=true."
            )
        self.env = own.model_copy(update=env.posing | {"single_instance": env.single_instance})
        self.network = load_network(weights, task_spec(self.env), "cpu")
        self._epsilon = weights.eval_epsilon

    def beside(self, ours: Evaluation, rng: np.random.Generator, on_step: OnStep) -> Compared:
        count = len(ours.seeds)
        with seeded_globals(rng), open_lanes(self.env, min(count, _LANES)) as lanes:
            theirs = play(
                self.network,
                lanes,
                rng,
                epsilon=self._epsilon,
                gamma=1,
                episodes=count,
                on_step=on_step,
            )
        return Compared(**vars(ours), theirs=theirs.episodes)


def _task_of(env: EnvSettings) -> str:
    return " within ".join([env.name, *(wrapper.path for wrapper in env.wrappers)])


Baseline = RuleBaseline | RunBaseline


def open_baseline(
    name: str, key: str, env: EnvSettings, trust: bool = False, known: Collection[str] = ()
) -> Baseline:
    if env.is_log:
        raise UsageError(f"{key} is played in a simulator, and a log has none. Add env.id=ID.")
    if names_rule(name):
        return RuleBaseline(name, key, env)
    return RunBaseline(name, key, env, trust, known)


def baseline_of(settings: Settings) -> Baseline | None:
    """That of a run's evaluations. Opening it refuses one that cannot play."""
    if not (name := settings.eval.baseline):
        return None
    if not settings.eval.every.length:
        raise UsageError("eval.baseline is played at evaluations, but eval.every=0. Set a period.")
    return open_baseline(name, "eval.baseline", settings.eval_env, known=settings.imports)


def with_baseline(evaluator: Evaluator, settings: Settings) -> Evaluator:
    opened = functools.cache(lambda: baseline_of(settings))  # once there is room for its task

    def evaluate(network: QNetwork, frames: int, on_step: OnStep) -> Outcome:
        ours, baseline = evaluator(network, frames, on_step), opened()
        assert isinstance(ours, Evaluation)
        rng = generator(settings.seed, RngStream.PERIODIC_EVALUATION, frames)
        return baseline.beside(ours, rng, on_step) if baseline else ours

    return evaluate

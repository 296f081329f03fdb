"""The states that a policy is explained on, and where they come from."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from ddqn_cli.agent.policy import GreedyPolicy
from ddqn_cli.config.settings import EnvSettings, Settings
from ddqn_cli.envs.batch import masks_of, observe
from ddqn_cli.explain.names import Input, choices_in, inputs_of
from ddqn_cli.seeding import seeded_globals
from ddqn_cli.training.baseline import Baseline, RuleBaseline, RunBaseline
from ddqn_cli.training.from_log import open_log
from ddqn_cli.training.rules import Rule, TaskLane
from ddqn_cli.types import Array, TaskSpec

MOST_STATES, _MOST_PICTURES, _LONGEST_EPISODE, _BATCH = 10_000, 2000, 1000, 250


@dataclass(frozen=True)
class Visits:
    """N states, in the order in which they came."""

    source: str  # in words
    obs: Array  # [N, ..., stack] as the network takes them
    masks: Array | None
    inputs: list[Input]
    meaning: Callable[[Any], Any]  # the task's action for one of the network's
    theirs: Array | None  # [N, ...] what the baseline does in each
    other: str = "the baseline"  # whose actions those are

    def choices(self, actions: Array) -> dict[str, Array]:
        """The values [N] of each part of these actions, by its name."""
        kinds, kind_of = np.unique(actions, axis=0, return_inverse=True)
        rows = [choices_in(self.meaning(action)) for action in kinds.tolist()]
        names = (name for name in rows[0] if all(name in row for row in rows))
        return {name: np.array([row[name] for row in rows])[kind_of.ravel()] for name in names}

    def label(self, action: Array) -> str:
        return ", ".join(f"{k} = {x}" for k, x in choices_in(self.meaning(action.tolist())).items())


def actions_of(policy: GreedyPolicy, obs: Array, masks: Array | None) -> Array:
    batches = (slice(first, first + _BATCH) for first in range(0, len(obs), _BATCH))
    decisions = (policy.act(obs[x], None if masks is None else masks[x]) for x in batches)
    return np.concatenate([decision.actions for decision in decisions])


def differ(first: Array, second: Array) -> Array:
    """Whether each of two lists of actions [N, ...] differs from the other in any part."""
    return (first != second).reshape(len(first), -1).any(axis=1)


def _most_states(task: TaskSpec) -> int:
    return MOST_STATES if len(task.frame_shape) == 1 and not task.parts else _MOST_PICTURES


def logged(settings: Settings, rule: Rule | None, rng: np.random.Generator) -> Visits:
    """States from all over a run's log. Without a rule, the log's own actions are the other's."""
    log = open_log(settings, rng)
    rows = np.sort(rng.permutation(np.flatnonzero(log.steps.playable))[: _most_states(log.task)])
    with seeded_globals(rng), closing(TaskLane(settings.env)) as lane:
        answers = [rule.answer(lane, obs)[0] for obs in log.observations(rows)] if rule else []
    return Visits(
        source="the log",
        obs=log.stacks(rows),
        masks=None,
        inputs=inputs_of(lane.observation_space, settings.env, log.task),
        meaning=lane.actions.__getitem__,
        theirs=np.array(answers) if rule else log.action[rows],
        other="the baseline" if rule else "the log",
    )


def _sees_alike(baseline: RunBaseline, env: EnvSettings) -> bool:
    is_same = (baseline.env.rules, baseline.env.spaces) == (env.rules, env.spaces)
    return is_same and not baseline.network.memory


def played(
    policy: GreedyPolicy, env: EnvSettings, baseline: Baseline | None, rng: np.random.Generator
) -> Visits:
    """The states of the policy's own episodes. The baseline is asked, and does not act."""
    task, seen, masks, answers = policy.network.task, list[Array](), list[Any](), []
    count = _most_states(task)
    with seeded_globals(rng), closing(TaskLane(env)) as lane:
        while len(seen) < count:
            lane.start(int(rng.integers(2**63)))
            for _ in range(min(_LONGEST_EPISODE, count - len(seen))):
                seen.append(observe([lane]))
                masks.append(masks_of([lane]))
                if isinstance(baseline, RuleBaseline):
                    answers.append(baseline.rule.answer(lane, lane.observation)[0])
                if lane.step(policy.act(seen[-1], masks[-1]).actions.tolist()[0]).episode:
                    break
    obs, legal = np.concatenate(seen), np.concatenate(masks) if task.is_masked else None
    theirs = np.array(answers) if answers else None
    if isinstance(baseline, RunBaseline) and _sees_alike(baseline, env):
        theirs = actions_of(GreedyPolicy(baseline.network), obs, legal)
    return Visits(
        source="the policy's own greedy play",
        obs=obs,
        masks=legal,
        inputs=inputs_of(lane.observation_space, env, task),
        meaning=(lane.actions if env.id else task.actions).__getitem__,
        theirs=theirs,
    )

"""Play that is written down as it happens: a teacher's, or that of `ddqn evaluate record=`."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from ddqn_cli import plugins
from ddqn_cli.config.settings import EnvSettings, Settings
from ddqn_cli.envs.actions import Actions
from ddqn_cli.envs.base import TimeStep
from ddqn_cli.envs.batch import Lane
from ddqn_cli.envs.gym import GymEnv
from ddqn_cli.envs.logged import flat
from ddqn_cli.errors import UsageError
from ddqn_cli.logs.steps import Played, Steps, from_episodes, number_type
from ddqn_cli.types import Action

_Moment = tuple[Any, Any, TimeStep]  # an action, and the observation and the step that followed


class Tape:
    """The episodes of the Gymnasium lanes that it follows, in the order in which they began."""

    def __init__(self, lanes: Sequence[Lane]) -> None:
        self._episodes: list[list[_Moment]] = []
        for lane in lanes:
            lane.env = self._taped = _Taped(lane.env, self._episodes, lane.settings)

    def steps(self) -> Steps:
        task = self._taped.inner.env
        return from_episodes(task.observation_space, task.action_space, self._played())

    def _played(self) -> Iterator[Played]:
        for moments in self._episodes:
            actions, obs, results = zip(*moments, strict=True)
            if len(moments) > 1:
                rewards, ended = [x.reward for x in results[1:]], results[-1].terminated
                masks = [x.mask for x in results if x.mask is not None]
                yield Played(np.array(obs), actions[1:], rewards, ended, masks)


class _Taped:
    def __init__(self, inner: Any, episodes: list[list[_Moment]], env: EnvSettings) -> None:
        self.inner: GymEnv = inner
        actions = Actions.of(inner.env.action_space, env)
        self.task, self.watchers, self.snapshot = inner.task, inner.watchers, inner.snapshot
        self._episodes, self._actions = episodes, actions
        self._space = inner.env.observation_space
        self._type = number_type(self._space)

    def reset(self, seed: int, snapshot: bytes | None = None) -> TimeStep:
        self._moments: list[_Moment] = []
        self._episodes.append(self._moments)
        return self._noted(None, self.inner.reset(seed))

    def step(self, action: Action) -> TimeStep:
        return self._noted(self._actions[action], self.inner.step(action))

    def _noted(self, action: Any, result: TimeStep) -> TimeStep:
        if not result.terminated:  # a terminal observation may be anything
            self._obs = np.array(flat(self._space, self.inner.obs), self._type)
        self._moments.append((action, self._obs, result._replace(frame=self._obs, info=None)))
        return result

    def close(self) -> None:
        self.inner.close()


def play_teacher(settings: Settings, rng: np.random.Generator) -> Steps:
    """`data.episodes` of its play, or as many as fill half of the replay."""
    culprit = f"data.teacher={settings.data.teacher}"
    teacher = plugins.load(str(settings.data.teacher), "data.teacher")
    with closing(GymEnv(settings.env)) as task:
        lane, actions = Lane(task, settings.env), Actions.of(task.env.action_space, settings.env)
        tape, room = Tape([lane]), settings.buffer.capacity // 2
        for _ in range(settings.data.episodes):
            lane.start(int(rng.integers(2**63)))
            while room := room - 1:
                with plugins.blamed(culprit):
                    action = teacher(copy.deepcopy(task.obs))
                number, mask = actions.number_of(action), lane.position.mask
                if number is None or not (mask is None or mask[number].all()):
                    raise UsageError(f"{culprit} chose {action!r}, which is no legal action there.")
                if lane.step(number).episode:
                    break
            if not room:
                break
        return tape.steps()

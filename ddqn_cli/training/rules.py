"""Play without a network: by a rule of the user's own, or by any function of a lane."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformAction

from ddqn_cli import plugins
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.actions import Actions
from ddqn_cli.envs.batch import Lane
from ddqn_cli.envs.factory import make_env
from ddqn_cli.envs.gym import GymEnv
from ddqn_cli.envs.logged import AsLogged
from ddqn_cli.envs.spaces import Space
from ddqn_cli.errors import UsageError
from ddqn_cli.training.stuck import StuckWatch
from ddqn_cli.types import Action, Episode


class TaskLane(Lane):
    """A lane that also speaks the task's own terms. An Atari game's are those of `load_policy`."""

    def __init__(self, settings: EnvSettings) -> None:
        super().__init__(env := make_env(settings), settings)
        task, self._gym = self.task, env if isinstance(env, GymEnv) else None
        self.observation_space: Space = spaces.Box(0, 255, task.frame_shape, np.uint8)
        self.action_space: Space = spaces.Discrete(len(task.actions))
        if self._gym:
            self.observation_space = self._gym.env.observation_space
            self.action_space = self._gym.env.action_space
        self.actions = Actions.of(self.action_space, settings)
        # A run that learned from a log keeps the log's terms, and a rule has the simulator's.
        self._as_logged = (
            self._gym.env if self._gym and isinstance(self._gym.env, AsLogged) else None
        )
        if wrapper := self._as_logged:
            self._own_actions = Actions.of(wrapper.env.action_space, settings)
            own = (wrapper.own_action(self.actions[x]) for x in range(len(task.actions)))
            self._logged_numbers = [self._own_actions.number_of(action) for action in own]
        self._exact: dict[str, Any] = {}  # by the bin that stands for each
        if self._gym and self.actions.is_binned:
            self._gym.env = TransformAction(
                self._gym.env, lambda x: self._exact.get(str(x), x), None
            )

    def number_of(self, action: Any) -> Action | None:
        if not self._as_logged:
            return self.actions.number_of(action)
        own = self._own_actions.number_of(action)
        return self._logged_numbers.index(own) if own in self._logged_numbers else None

    def unbin(self, number: Action, action: Any) -> None:
        """From now on the task gets this continuous action in place of its bin, `number`."""
        if self.actions.is_binned:
            self._exact[str(self.actions[number])] = action

    @property
    def observation(self) -> Any:
        """A copy, since a task may reuse its arrays and a rule may change them."""
        if self._as_logged:
            return copy.deepcopy(self._as_logged.own_obs)
        return copy.deepcopy(self._gym.obs) if self._gym else np.array(self.frames)


class Rule:
    """The function at `path`, from a task's observation to its action. `key` named it."""

    def __init__(self, path: str, key: str) -> None:
        self._function, self._culprit = plugins.load(path, key), f"{key}={path}"

    def __call__(self, lane: TaskLane) -> Action:
        """For play, in which a rule is not held to the agent's bins."""
        number, action = self.answer(lane, lane.observation)
        lane.unbin(number, action)
        return number

    def answer(self, lane: TaskLane, obs: Any) -> tuple[Action, Any]:
        """The number of the rule's action, or of its nearest bin, and that action itself."""
        with plugins.blamed(self._culprit):
            action = self._function(obs)
            number = lane.number_of(action)
        if number is None:
            raise UsageError(
                f"{self._culprit} gave {action!r}, which is not in {lane.action_space}. A rule is "
                "a function that takes one observation, and returns what the task's step takes."
            )
        return number, action


def play_seeds(
    choose: Callable[[TaskLane], Action],
    lane: TaskLane,
    seeds: Sequence[int],
    on_step: Callable[[int], None],
) -> list[Episode]:
    """An episode for each seed. As in `play`, episode k follows k resets of a new lane."""
    episodes: list[Episode] = []
    stuck = StuckWatch(lambda: on_step(len(episodes)))
    for seed in seeds:
        lane.start(seed)
        step = None
        while not (step and step.episode):
            on_step(len(episodes))
            step = lane.step(action := choose(lane))
            if loop := stuck.loop_after(lane, action, step):
                step = stuck.last_step(lane, loop)
        episodes.append(step.episode)
    return episodes

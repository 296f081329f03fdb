"""Where experience comes from. It is a simulator that is played, or a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Protocol

import numpy as np

from ddqn_cli.config.settings import Settings
from ddqn_cli.envs.batch import EnvBatch
from ddqn_cli.logs.log import Log
from ddqn_cli.types import Array, Episode, Final, State, TaskSpec, Transitions, all_legal

Act = Callable[[Array, Array | None], Array]  # the actions for observations and their mask
Finals = dict[int, Final]  # by lane


class Source(Protocol):
    task: TaskSpec
    frames_per_step: int
    seconds: float  # that this process has waited for it
    droppable: Callable[[], AbstractContextManager[None]]  # around a wait that a stop may cut off

    def start(self, act: Act) -> None:
        """Begin a step of every lane. The agent learns meanwhile."""

    def finish(self) -> tuple[Transitions | None, list[Episode]]:
        """That step, and the episodes that it ended. If this fails, the step can be taken again."""

    def restart(self) -> Finals:
        """Begin new episodes, and return where the old ones stood."""

    def paused(self, on_restart: Callable[[], None]) -> AbstractContextManager[None]:
        """Within, another instance of the task can be open."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> bool:
        """Returns whether every episode is where it was; if not, the caller should `restart`."""


class Play:
    """`beside(work)` begins to choose the actions, and returns what waits for them."""

    def __init__(
        self,
        envs: EnvBatch,
        settings: Settings,
        beside: Callable[[Callable[[], Array]], Callable[[], Array]],
    ) -> None:
        self._envs, self._beside, self._is_single = envs, beside, settings.env.single_instance
        self.task, self.frames_per_step, self.seconds = envs.task, settings.frames_per_step, 0.0
        self.droppable: Callable[[], AbstractContextManager[None]] = nullcontext
        self._pending: Array | None = None  # the actions of a step that the task failed to take

    def start(self, act: Act) -> None:
        def choose_and_send() -> Array:
            actions = act(self._envs.observations(), self._envs.masks())
            self._envs.step_async(actions)
            return actions

        if self._pending is None:
            self._chosen = self._beside(choose_and_send)

    def finish(self) -> tuple[Transitions, list[Episode]]:
        if self._pending is None:
            self._pending = self._chosen()
        began = time.perf_counter()
        with self._envs.undone_on_failure(), self.droppable():
            result = self._envs.step_wait(self._pending)
        self._pending = None
        self.seconds += time.perf_counter() - began
        return result

    def restart(self) -> Finals:
        finals = self._envs.restart()
        if self._pending is not None and (masks := self._envs.masks()) is not None:
            is_legal = all_legal(masks, self._pending)  # in the episodes that begin
            self._pending = np.where(is_legal, self._pending.T, self.task.best(masks).T).T
        return finals

    @contextmanager
    def paused(self, on_restart: Callable[[], None]) -> Iterator[None]:
        """If the task can be open only once, close it. Its episode is played again afterwards."""
        if not self._is_single:
            yield
            return
        saved = self._envs.state_dict()
        self._envs.close()
        yield
        if not self._envs.load_state_dict(saved):
            on_restart()

    def state_dict(self) -> State:
        pending = None if self._pending is None else self._pending.tolist()
        return self._envs.state_dict() | {"pending": pending}

    def load_state_dict(self, state: State) -> bool:
        self._pending = None if state["pending"] is None else np.array(state["pending"])
        return self._envs.load_state_dict(state)


class Logged:
    """The replay holds the whole log from the start, so a step brings nothing but its updates."""

    seconds = 0.0

    def __init__(self, log: Log, settings: Settings) -> None:
        self.task, self.frames_per_step = log.task, settings.frames_per_step
        self.droppable: Callable[[], AbstractContextManager[None]] = nullcontext

    def start(self, act: Act) -> None:
        pass

    def finish(self) -> tuple[None, list[Episode]]:
        return None, []

    def restart(self) -> Finals:
        return {}

    def paused(self, on_restart: Callable[[], None]) -> AbstractContextManager[None]:
        return nullcontext()

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state: State) -> bool:
        return True

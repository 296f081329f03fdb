"""How training chooses its actions: epsilon-greedy, or by a rule of the user's own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ddqn_cli import plugins
from ddqn_cli.agent.policy import Decision
from ddqn_cli.errors import UsageError
from ddqn_cli.guarded import Guarded
from ddqn_cli.seeding import seeded_globals
from ddqn_cli.types import Array, State, TaskSpec, all_legal

_SOME = 0.3  # of several choices, that a random action changes


@dataclass
class Choice:
    """What a rule chooses by, for L lanes and A actions. A user's rule is given this too."""

    obs: Array  # [L, ..., stack], not yet scaled
    mask: Array | None  # [L, A] the legal actions, if the task says which
    epsilon: float  # as the schedule has it
    frames: int
    rng: np.random.Generator
    _decide: Callable[[], Decision]

    @cached_property
    def greedy(self) -> Decision:
        """The network runs only if this is read."""
        return self._decide()

    @property
    def q(self) -> Array:
        """[L, A], with -inf for an illegal action."""
        return self.greedy.q


class Rule(Protocol):
    def __call__(self, choice: Choice) -> tuple[Array, Array]:
        """The actions [L], and which of them explore."""

    def end_episodes(self, ended: Array | bool) -> None: ...

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...


class EpsilonGreedy:
    """Each lane explores by its own draws.

    A random action may be held for up to `hold` steps (Dabney et al. 2021), and so gets somewhere
    that single random steps, which cancel, would not.
    """

    def __init__(self, task: TaskSpec, hold: int = 1, hold_exponent: float = 2) -> None:
        self._task = task
        odds = np.arange(1.0, hold + 1) ** -hold_exponent
        chances = (odds / odds.sum()).cumsum()
        self._chances = chances / chances[-1]  # of holding for up to 0, 1, ... further steps
        self._held = self._steps_left = np.zeros(0, np.int64)

    def __call__(self, choice: Choice) -> tuple[Array, Array]:
        rng, mask, lanes = choice.rng, choice.mask, len(choice.obs)
        explores = rng.random(lanes) < choice.epsilon
        random = self._task.random_actions(rng, lanes, mask)
        if len(self._chances) > 1:
            explores, random = self._keep_holding(explores, random, choice)
        if explores.all() and (random.ndim == 1 or choice.epsilon == 1):
            return random, explores
        is_random = explores
        if random.ndim > 1:  # most choices stay greedy, or the others' worth would drown in noise
            is_random = explores[:, None] & (rng.random(random.shape) < max(choice.epsilon, _SOME))
        return np.where(is_random, random, choice.greedy.actions), explores

    def _keep_holding(self, explores: Array, random: Array, choice: Choice) -> tuple[Array, Array]:
        if len(self._held) != len(random):
            self._held, self._steps_left = random, np.zeros(len(random), np.int64)
        holds = self._steps_left > 0
        if choice.mask is not None:
            holds &= all_legal(choice.mask, self._held)
        further = self._chances.searchsorted(choice.rng.random(len(random)), side="right")
        self._held = np.where(holds, self._held.T, random.T).T
        self._steps_left = np.where(holds, self._steps_left - 1, further * explores)
        return holds | explores, self._held

    def end_episodes(self, ended: Array | bool) -> None:
        """A random action is not held into the next episode."""
        if np.shape(ended) in ((), self._steps_left.shape):
            self._steps_left = np.where(ended, 0, self._steps_left)

    def state_dict(self) -> State:
        return {"holds": (self._held, self._steps_left)}

    def load_state_dict(self, state: State) -> None:
        self._held, self._steps_left = state["holds"]


class OwnRule:
    """`rule(choice)` returns the actions. Those that are not greedy count as exploring."""

    def __init__(
        self, path: str, kwargs: dict[str, Any], actions: int, rng: np.random.Generator
    ) -> None:
        with seeded_globals(rng):
            rule = plugins.make_callable(path, "explore", [actions], ["choice"], kwargs)
        self._rule = Guarded(f"explore.path={path}", rule, rng)
        self._lanes = 0

    def __call__(self, choice: Choice) -> tuple[Array, Array]:
        legal, greedy = np.isfinite(choice.q), choice.greedy.actions
        self._lanes = len(greedy)
        actions = np.array(self._rule(choice))
        is_number = actions.shape == greedy.shape and actions.dtype.kind in "iu"
        if not (is_number and (legal & (actions[:, None] == range(legal.shape[1]))).any(1).all()):
            raise UsageError(
                f"{self._rule.culprit} must return a legal action's number for each of the "
                f"{len(greedy)} rows of choice.q. It returned {actions}."
            )
        return actions.astype(np.int64), actions != greedy

    def end_episodes(self, ended: Array | bool) -> None:
        if self._lanes:
            self._rule.call("end_episodes", np.broadcast_to(ended, self._lanes))

    def figures(self) -> dict[str, float]:
        return self._rule.figures()

    def state_dict(self) -> State:
        return {"lanes": self._lanes, "own": self._rule.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self._lanes = state["lanes"]
        self._rule.load_state_dict(state["own"])

"""Hurrying through an evaluation's episodes that only repeat themselves."""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from ddqn_cli.envs.batch import Lane, Step
from ddqn_cli.types import Action, Episode

STUCK_STEPS, _LONGEST_LOOP, _CHECKED_EVERY = 1000, 250, 100


class _Move(NamedTuple):
    action: Action
    reward: float
    frame: int  # a hash of the one that followed

    @classmethod
    def made(cls, lane: Lane, action: Action, step: Step) -> "_Move":
        return cls(action, step.reward, hash(lane.frames[-1].tobytes()))


class StuckWatch:
    """For one evaluation of a greedy policy, which keeps to a loop for as long as the task does.

    A task may count time without showing it. So a loop that gains nothing is played on, without
    the network. Only when one has lasted up to the cap are the others taken to do the same.
    """

    def __init__(self, on_step: Callable[[], None]) -> None:
        self._on_step, self._has_reached_cap = on_step, False
        self._moves = defaultdict[Lane, deque[_Move]](lambda: deque(maxlen=STUCK_STEPS))
        self._totals = defaultdict[Lane, deque[tuple[float, float]]](
            lambda: deque(maxlen=STUCK_STEPS)  # the score and the clipped return after each move
        )

    def loop_after(self, lane: Lane, action: Action, step: Step) -> list[_Move]:
        """Note a step. Returns one round of the loop in which the lane is stuck, if it is."""
        env, now = lane.settings, lane.position
        if step.episode or not (env.id and env.max_episode_frames):
            return []
        self._moves[lane].append(_Move.made(lane, action, step))
        self._totals[lane].append((now.score, now.clipped_return))
        if min(now.steps, len(self._moves[lane])) < STUCK_STEPS or now.steps % _CHECKED_EVERY:
            return []
        moves = list(self._moves[lane])
        for period in range(1, _LONGEST_LOOP + 1):
            if moves[-1] == moves[-1 - period] and moves[period:] == moves[:-period]:
                return moves[-period:] if sum(x.reward for x in moves[-period:]) <= 0 else []
        return []

    def last_step(self, lane: Lane, loop: list[_Move]) -> Step:
        """That which ends the episode, or the first that leaves the loop."""
        if self._has_reached_cap:
            return Step(loop[0].reward, False, True, self._at_cap(lane, len(loop)))
        for move in itertools.cycle(loop):
            self._on_step()
            step = lane.step(move.action)
            if step.episode or _Move.made(lane, move.action, step) != move:
                break
        self._moves[lane].clear()
        if step.episode and step.episode.capped:
            self._has_reached_cap = True
            return step._replace(episode=step.episode._replace(stuck=True))
        return step

    def _at_cap(self, lane: Lane, period: int) -> Episode:
        env, totals = lane.settings, list(self._totals[lane])[-period - 1 :]
        steps = -(-env.max_episode_frames // env.frame_skip)
        rounds, rest = divmod(steps - lane.position.steps, period)
        score, clipped = (
            x[-1] + rounds * (x[-1] - x[0]) + (x[rest] - x[0]) for x in zip(*totals, strict=True)
        )
        return Episode(score, clipped, steps * env.frame_skip, capped=True, stuck=True)

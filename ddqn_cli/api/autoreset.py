"""Noticing an environment that spends a step on each reset, as Gymnasium's vector ones do."""

import numpy as np

from ddqn_cli.errors import UsageError
from ddqn_cli.types import Array, Transitions

_PROOF = 8  # episodes in a row; chance may make one begin where the last ended


class AutoresetWatch:
    """Such a step begins in an episode's last state, pays nothing and ends nothing."""

    def __init__(self) -> None:
        self._first: Array | None = None  # frames in which episodes truly begin
        self._last: dict[int, Array] = {}  # by lane, if the step before ended an episode
        self._count, self._is_disproved = 0, False

    def check(self, step: Transitions, following: Array) -> None:
        if self._first is None:
            self._first = step.frame
        if self._is_disproved or len(step.frame) != len(self._first):
            return
        for lane, last in self._last.items():
            if step.reward[lane] or step.last[lane] or not np.array_equal(last, step.frame[lane]):
                self._is_disproved = True
            elif not any(np.array_equal(last, first) for first in self._first):
                self._count += 1
        if self._count >= _PROOF and not self._is_disproved:
            raise UsageError(
                "After each episode's end, act is given its last observation again, so the agent "
                "would learn steps from one episode into the next. Make the environments with "
                'vector_kwargs={"autoreset_mode": "Disabled"}, and reset those that ended with '
                'reset(options={"reset_mask": ended}).'
            )
        # A lone task that never ends may well be truncated now and then, without a reset.
        ended = step.last if len(step.last) > 1 else step.terminated
        self._last = {lane: following[lane] for lane in np.flatnonzero(ended).tolist()}

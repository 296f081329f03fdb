"""A task of your own with pixel observations: move a paddle under a falling ball.

ddqn train env.id=catch:Catch-v0 env.kwargs.width=8 schedule.frames=20k
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

ROWS, CELL = 8, 8  # a cell is this many pixels on a side


class Catch(gymnasium.Env[np.ndarray, int]):
    def __init__(self, width: int = 8) -> None:
        self.width = width
        self.observation_space = spaces.Box(0, 255, (ROWS * CELL, width * CELL, 3), np.uint8)
        self.action_space = spaces.Discrete(3, start=-1)  # left, stay, right

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        # All randomness comes from `self.np_random`, so a run on this task resumes exactly.
        self.row, self.column = 0, int(self.np_random.integers(self.width))
        self.paddle = self.width // 2
        return self.picture(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.paddle = min(max(self.paddle + action, 0), self.width - 1)
        self.row += 1
        landed = self.row == ROWS - 1
        reward = (1.0 if self.paddle == self.column else -1.0) if landed else 0.0
        return self.picture(), reward, landed, False, {}

    def picture(self) -> np.ndarray:
        cells = np.zeros((ROWS, self.width, 3), np.uint8)
        cells[-1, self.paddle] = (80, 160, 255)
        cells[self.row, self.column] = (255, 220, 0)
        return cells.repeat(CELL, axis=0).repeat(CELL, axis=1)


gymnasium.register("Catch-v0", Catch)

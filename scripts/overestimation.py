"""Why Double DQN: estimated against collected value, on a task where a maximum finds only luck.

scripts/overestimation [FIGURE.png]    trains 10 seeds of each target, and draws them
"""

import argparse
import contextlib
import csv
import io
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from matplotlib.figure import Figure

import ddqn_cli
from ddqn_cli.hardware import usable_cores
from ddqn_cli.types import Array

SETTINGS = [
    "env=gym",
    "env.id=overestimation:Casino",
    "threads=1",
    "device=cpu",
    "buffer=uniform",
    "agent.dueling=false",
    "agent.n_step=1",
    "agent.gamma=0.95",
    "model.hidden=[64]",
    "schedule.frames=40k",
    "schedule.epsilon.end=1",
    "optim.lr_factor=1",
    "optim.lr=3e-3",
    "eval.every=5%",
    "eval.episodes=20",
    "eval.num_envs=20",
    "checkpoint.every=0",
]
TARGETS = {"DQN": "agent.double=false", "Double DQN": "agent.double=true"}


class Casino(gymnasium.Env[Array, Any]):
    """Each of 50 bets pays +1 or -1 on a fair coin, and what is seen is noise. All values are 0."""

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float32)
        self.action_space = spaces.Discrete(50)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        return self.np_random.standard_normal(4, np.float32), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        coin, closing = self.np_random.random(2).tolist()
        obs = self.np_random.standard_normal(4, np.float32)
        return obs, 1.0 if coin < 0.5 else -1.0, closing < 0.02, False, {}


def evaluations(overrides: list[str]) -> list[list[float]]:
    """Frames, estimated value and collected return, for each evaluation of one run."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        run = ddqn_cli.train([*SETTINGS, *overrides, f"run.dir={folder}"]).folder
        rows = list(csv.DictReader((run / "evaluations.csv").read_text().splitlines()))
    return [[float(r[name]) for r in rows] for name in ("frames", "value_estimate", "value_return")]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("figure", nargs="?", default="outputs/overestimation.png")
    parser.add_argument("--seeds", type=int, default=10)
    flags = parser.parse_args()

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    axes = figure.subplots()
    with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("spawn")) as pool:
        for name, target in TARGETS.items():
            jobs = [[target, f"seed={seed}"] for seed in range(flags.seeds)]
            frames, estimates, returns = np.array(list(pool.map(evaluations, jobs))).swapaxes(0, 1)
            (line,) = axes.plot(frames[0], estimates.mean(0), label=f"{name}: estimated")
            color = line.get_color()
            axes.fill_between(frames[0], estimates.min(0), estimates.max(0), color=color, alpha=0.2)
            axes.plot(frames[0], returns.mean(0), "--", color=color, label=f"{name}: collected")
            later = slice(len(frames[0]) // 2, None)
            excess = (estimates - returns)[:, later].mean(1)
            print(
                f"{name}: the estimate exceeds the return by {excess.mean():.2f} in the second "
                f"half of training (seeds from {excess.min():.2f} to {excess.max():.2f})"
            )
    axes.set(xlabel="frames", ylabel=f"value, mean of {flags.seeds} seeds")
    figure.legend(frameon=False, loc="outside right upper")
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(flags.figure, dpi=110)


if __name__ == "__main__":
    main()

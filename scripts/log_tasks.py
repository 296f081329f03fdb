"""Small tasks with a rule each, and logs of four kinds. It needs only Gymnasium and NumPy."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

Policy = Callable[[Any], int]


def balance(obs: Any) -> int:
    return int(obs @ [0.1, 0.3, 3.0, 1.0] > 0)


def swing(obs: Any) -> int:
    return 2 if obs[5] > obs[4] else 0


def land(obs: Any) -> int:
    x, y, across, up, angle, spin, *legs = obs
    turn = 0.5 * (np.clip(0.5 * x + across, -0.4, 0.4) - angle) - spin
    lift = 0.5 * (0.55 * abs(x) - y - up)
    if any(legs):
        turn, lift = 0, -0.5 * up
    if lift > max(abs(turn), 0.05):
        return 2
    return 0 if abs(turn) < 0.05 else 1 if turn > 0 else 3


RULES: dict[str, Policy] = {"CartPole-v1": balance, "Acrobot-v1": swing, "LunarLander-v3": land}
# The steps, and the chances of a random action that the episodes take in turn.
KINDS = {
    "narrow": (10_000, [0.0]),
    "random": (10_000, [1.0]),
    "mixed": (10_000, [0.1, 0.5, 0.9]),
    "short": (1000, [0.2]),
}


def write_log(file: Path, task: str, kind: str, seed: int) -> None:
    """Whole episodes, until they have the kind's steps."""
    env, rng, (left, chances) = gymnasium.make(task), np.random.default_rng(seed), KINDS[kind]
    env.action_space.seed(seed)
    inputs = [f"observation[{index}]" for index in range(len(env.reset()[0]))]
    with file.open("w", newline="") as stream:
        table, episode = csv.writer(stream), 0
        table.writerow(["episode", *inputs, "action", "reward", "terminated", "truncated"])
        while left > 0:
            (obs, _), ends = env.reset(seed=int(rng.integers(2**31))), [False]
            while not any(ends):
                is_random = rng.random() < chances[episode % len(chances)]
                action = env.action_space.sample() if is_random else RULES[task](obs)
                after, reward, *ends, _ = env.step(action)
                table.writerow([episode, *obs, action, reward, *map(int, ends)])
                obs, left = after, left - 1
            episode += 1


def play(task: str, act: Callable[[Any], Any], episodes: int = 20) -> list[list[float]]:
    """The rewards of the same episodes for any policy, which is given batches."""
    envs = [gymnasium.make(task) for _ in range(episodes)]
    playing = {index: env.reset(seed=index)[0] for index, env in enumerate(envs)}
    rewards: list[list[float]] = [[] for _ in envs]
    while playing:
        for index, action in zip([*playing], act(np.array([*playing.values()])), strict=True):
            playing[index], reward, *ends, _ = envs[index].step(int(action))
            rewards[index].append(float(reward))
            if any(ends):
                del playing[index]
    return rewards

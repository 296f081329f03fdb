"""Whether a little random play shows a task that needs no long horizon."""

from contextlib import suppress

import numpy as np

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.actions import Actions
from ddqn_cli.envs.gym import as_reward, offered_mask
from ddqn_cli.envs.instance import Instance
from ddqn_cli.types import TaskSpec

_EPISODES, _LONGEST, _ENOUGH_TO_TELL = 3, 300, 20  # the last two in steps
_JACKPOT = 20  # times the usual reward


def paid_steps(task: Instance, settings: EnvSettings, mask_key: str | None) -> int:
    """The length of every episode, if that is fixed and nearly every step's reward varies; else 0.

    A fault of the task is left for the run to meet, which can save itself and explain.
    """
    lengths = set()
    with suppress(Exception):
        for seed in range(_EPISODES):
            rewards = _random_rewards(task, settings, mask_key, seed)
            lengths.add(len(rewards))
            has_jackpot = np.abs(rewards).max() > _JACKPOT * np.median(np.abs(rewards))
            if len(lengths) > 1 or len(rewards) > _LONGEST or has_jackpot or not _vary(rewards):
                return 0
        return lengths.pop()
    return 0


def _random_rewards(
    task: Instance, settings: EnvSettings, mask_key: str | None, seed: int
) -> list[float]:
    """Those of one episode, for as long as it could be of that kind."""
    actions, rng = Actions.of(task.env.action_space, settings), np.random.default_rng(seed)
    spec = TaskSpec((), 1, actions.names, choices=actions.choices)
    rewards, (obs, info) = list[float](), task.reset(seed)
    while len(rewards) < _ENOUGH_TO_TELL or (len(rewards) <= _LONGEST and _vary(rewards)):
        legal = actions.legal(offered_mask(task.env, obs, info, mask_key) if mask_key else None)
        obs, reward, *ends, info = task.env.step(actions[spec.random_action(rng, legal)])
        rewards.append(as_reward(reward, settings.name))
        if any(ends):
            break
    return rewards


def _vary(rewards: list[float]) -> bool:
    paid = [reward for reward in rewards if reward]
    return len(paid) > 0.7 * len(rewards) and len(set(paid)) > 1

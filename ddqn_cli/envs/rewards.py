"""What a little random play shows of a task's rewards."""

import copy
import functools
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.actions import Actions
from ddqn_cli.envs.gym import as_reward, offered_mask
from ddqn_cli.envs.instance import Instance
from ddqn_cli.types import TaskSpec

_EPISODES, _LONGEST, _ENOUGH_TO_TELL = 3, 300, 20  # the last two in steps
_JACKPOT = 20  # times the usual reward
_SHARE, _SHORTEST = 0.4, 10  # of an episode; steps


class Rewards(NamedTuple):
    are_rare: bool = False  # many steps have none
    are_shaped: bool = False  # nearly every step has one of its own
    # The steps worth looking ahead, if episodes have a fixed length and pay evenly all along.
    horizon: float | None = None
    have_lasting_causes: bool = True  # an action may change what later steps show or pay


class _Play(NamedTuple):
    observations: list[Any]
    rewards: list[float]


def rewards_of(task: Instance, settings: EnvSettings, mask_key: str | None) -> Rewards:
    """A fault of the task is left for the run to meet, which can save itself and explain."""
    played = functools.partial(_played, task, settings, mask_key)
    with suppress(Exception):
        plays = [played(0)]
        if not _are_paid(plays[0].rewards):
            return Rewards(are_rare=True)
        plays += [played(seed) for seed in range(1, _EPISODES)]
        rewards = [reward for play in plays for reward in play.rewards]
        length, sizes = len(plays[0].rewards), np.abs(rewards)
        found = Rewards(are_shaped=len(set(rewards)) > max(_ENOUGH_TO_TELL, len(rewards) / 3))
        is_fixed = 1 < length <= _LONGEST and all(len(play.rewards) == length for play in plays)
        is_even = _are_paid(rewards) and sizes.max() <= _JACKPOT * np.median(sizes)
        if not (is_fixed and is_even and len(set(rewards)) > 1):
            return found
        if length >= _ENOUGH_TO_TELL and _is_forgiving(played, plays):
            return found._replace(horizon=2, have_lasting_causes=False)
        return found._replace(horizon=max(_SHARE * length, _SHORTEST))
    return Rewards()


def _is_forgiving(played: Callable[[int, int], _Play], plays: list[_Play]) -> bool:
    """Whether other actions, up to any of three points, change nothing but their own rewards."""
    length = len(plays[0].rewards)
    for (seed, play), until in product(
        enumerate(plays), (length // 3, 2 * length // 3, length - 1)
    ):
        other = played(seed, until)
        is_same = data_equivalence(play.observations, other.observations, exact=True)
        if not is_same or play.rewards[until:] != other.rewards[until:]:
            return False
    return True


def _played(
    task: Instance, settings: EnvSettings, mask_key: str | None, seed: int, other_until: int = 0
) -> _Play:
    """One episode, for as long as most steps are paid. Its first actions may be others."""
    actions = Actions.of(task.env.action_space, settings)
    spec = TaskSpec((), 1, actions.names, choices=actions.choices)
    play, (obs, info) = _Play([], []), task.reset(seed)
    for step in range(_LONGEST + 1):
        legal = actions.legal(offered_mask(task.env, obs, info, mask_key) if mask_key else None)
        draws = np.random.default_rng([seed, step]).random(len(legal))
        draws = 1 - draws if step < other_until else draws  # the least liked in the best's place
        (action,) = spec.best(np.where(legal, draws, -1)[None]).tolist()
        obs, reward, *ends, info = task.env.step(actions[action])
        play.observations.append(copy.deepcopy(obs))
        play.rewards.append(as_reward(reward, settings.name))
        if any(ends) or (step >= _ENOUGH_TO_TELL and not _are_paid(play.rewards)):
            break
    return play


def _are_paid(rewards: list[float]) -> bool:
    return sum(reward != 0 for reward in rewards) > 0.7 * len(rewards)

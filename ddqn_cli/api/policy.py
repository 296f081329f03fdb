"""Saved weights that act in a caller's own loop."""

from pathlib import Path
from typing import Any

import numpy as np

from ddqn_cli.agent.actor import q_values
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.api.functions import PathLike
from ddqn_cli.envs.adapter import Senses
from ddqn_cli.envs.gym import GymGame
from ddqn_cli.runs.recovery import find_weights
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.training.build import load_network, make_lanes
from ddqn_cli.training.code_hashes import vet_code
from ddqn_cli.training.runtime import choose_runtime
from ddqn_cli.types import Array


class Policy:
    """Greedy play on one observation or a batch. `load_policy` makes one."""

    def __init__(self, network: QNetwork, senses: Senses) -> None:
        self._network, self._senses = network, senses

    def act(self, obs: Any) -> Any:
        """The best action, as the task takes it; for a batch, an array of them."""
        frames, single = self._senses.frames(obs)
        values = q_values(self._network, self._senses.see(frames))
        return self._senses.actions(values.argmax(axis=1), single)

    def q_values(self, obs: Any) -> Array:
        """The values that `act(obs)` would choose by: [actions], or [batch, actions]."""
        frames, single = self._senses.frames(obs)
        values = q_values(self._network, self._senses.see(frames, remember=False))
        return np.array(values[0] if single else values)

    def reset(self, ended: Any = True) -> None:
        """Forget earlier pictures as a game begins; in a batch, where `ended` is true."""
        self._senses.forget(ended)


def load_policy(run_or_weights: PathLike, *, device: str = "cpu", trust: bool = False) -> Policy:
    """The policy in a weights file, or a run's latest.

    It takes a Gymnasium task's own observations. For an Atari game it takes what Gymnasium's
    `AtariPreprocessing` and `FrameStackObservation` give: [stack, height, width].
    """
    weights = find_weights(Path(run_or_weights).expanduser())
    env = weights.env
    vet_code(weights, env, trust, Terminal())
    if env.id:
        task = GymGame(env).env
        senses = Senses.of(task.observation_space, task.action_space, env)
    else:
        senses = Senses.of_stacks(make_lanes(env, 1)[0].task)
    device = choose_runtime(device, 1).device
    return Policy(load_network(weights, senses.task, device), senses)

"""Saved weights that act in a caller's own loop."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.agent.policy import Decision, GreedyPolicy
from ddqn_cli.api.functions import PathLike
from ddqn_cli.devices import without_nnpack
from ddqn_cli.envs.adapter import SpaceAdapter
from ddqn_cli.envs.factory import task_spec
from ddqn_cli.envs.instance import Instance
from ddqn_cli.errors import UsageError
from ddqn_cli.runs.recovery import find_weights
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.training.build import load_network
from ddqn_cli.training.own_code import check_code
from ddqn_cli.training.runtime import choose_runtime
from ddqn_cli.types import Array


class Policy:
    """Greedy play on one observation or a batch. `load_policy` makes one."""

    def __init__(self, network: QNetwork, adapter: SpaceAdapter, needs_mask: bool = False) -> None:
        self._policy, self._adapter, self._needs_mask = GreedyPolicy(network), adapter, needs_mask

    def act(self, obs: Any, mask: Any = None) -> Any:
        """The best legal action, as the task takes it; for a batch, an array of them."""
        (actions, _), single = self._decide(obs, mask, remember=True)
        return self._adapter.actions(actions, single)

    def q_values(self, obs: Any, mask: Any = None) -> Array:
        """The values that `act` would choose by, with -inf where illegal: [actions], or a batch."""
        (_, values), single = self._decide(obs, mask, remember=False)
        return np.array(values[0] if single else values)

    @without_nnpack()
    def _decide(self, obs: Any, mask: Any, remember: bool) -> tuple[Decision, bool]:
        frames, single = self._adapter.frames(obs)
        masks = self._adapter.masks(obs, mask, len(frames), single)
        if masks is None and self._needs_mask and remember:
            raise UsageError(
                "This policy was trained on legal actions only, and knows nothing of the others. "
                'Pass the task\'s mask, as in act(obs, mask=info["action_mask"]).'
            )
        return self._policy.act(self._adapter.stack(frames, remember), masks), single

    def reset(self, ended: Any = True) -> None:
        """Forget earlier pictures as an episode begins; in a batch, where `ended` is true."""
        self._adapter.reset(ended)
        self._policy.reset(ended)


def load_policy(run_or_weights: PathLike, *, device: str = "cpu", trust: bool = False) -> Policy:
    """The policy in a weights file, or a run's latest.

    It takes a Gymnasium task's own observations. For an Atari game it takes what Gymnasium's
    `AtariPreprocessing` and `FrameStackObservation` give: [stack, height, width].
    """
    weights = find_weights(Path(run_or_weights).expanduser())
    env = weights.env
    check_code(weights, env, trust, Terminal())
    if env.id:
        with closing(Instance(env)) as task:
            adapter = SpaceAdapter.of(task.env.observation_space, task.env.action_space, env)
    else:
        adapter = SpaceAdapter.of_stacks(task_spec(env))
    device = choose_runtime(device, 1).device
    return Policy(load_network(weights, adapter.task, device), adapter, env.action_mask)

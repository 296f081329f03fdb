"""Saved weights that act in a caller's own loop."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from ddqn_cli.agent.memory import Past, with_reward
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.agent.policy import Decision, GreedyPolicy
from ddqn_cli.api.functions import PathLike
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.devices import without_nnpack
from ddqn_cli.envs.adapter import SpaceAdapter
from ddqn_cli.envs.factory import task_spec
from ddqn_cli.envs.instance import Instance
from ddqn_cli.errors import UsageError
from ddqn_cli.runs.recovery import find_weights
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.training.networks import load_network
from ddqn_cli.training.own_code import check_code
from ddqn_cli.training.runtime import choose_runtime
from ddqn_cli.types import Array


class Policy:
    """Greedy play on one observation or a batch. `load_policy` makes one."""

    def __init__(
        self,
        network: QNetwork,
        adapter: SpaceAdapter,
        env: EnvSettings | None = None,
        past: Past | None = None,
    ) -> None:
        """It asks for masks, and clips rewards, as the `env` of its training did."""
        self._policy, self._adapter = GreedyPolicy(network), adapter
        self._needs_mask, self._clips = (
            (env.action_mask, env.clip_rewards) if env else (False, False)
        )
        self._past = past or Past(network.memory)

    def act(self, obs: Any, mask: Any = None, *, reward: Any = None) -> Any:
        """The best legal action, as the task takes it; for a batch, an array of them.

        A policy with memory can use the `reward` that its last action earned.
        """
        decision, single = self._decide(obs, mask, reward, remember=True)
        self._past.of(len(decision.q))
        self._past.played(decision.memory, decision.actions)
        return self._adapter.actions(decision.actions, single)

    def q_values(self, obs: Any, mask: Any = None, *, reward: Any = None) -> Array:
        """The values that `act` would choose by, with -inf where illegal: [actions], or a batch."""
        decision, single = self._decide(obs, mask, reward, remember=False)
        return decision.q[0] if single else decision.q

    @without_nnpack()
    def _decide(self, obs: Any, mask: Any, reward: Any, remember: bool) -> tuple[Decision, bool]:
        frames, single = self._adapter.frames(obs)
        masks = self._adapter.masks(obs, mask, len(frames), single)
        if masks is None and self._needs_mask and remember:
            raise UsageError(
                "This policy was trained on legal actions only, and knows nothing of the others. "
                'Pass the task\'s mask, as in act(obs, mask=info["action_mask"]).'
            )
        memory = self._past.states if len(frames) == len(self._past.states) else None
        if memory is not None and reward is not None:
            rewards = np.ravel(reward).astype(np.float32)
            if len(rewards) not in (1, len(frames)) or np.isinf(rewards).any():
                raise UsageError(f"reward={reward} must be a finite number for each observation.")
            memory = with_reward(memory, rewards.clip(-1, 1) if self._clips else rewards)
        return self._policy.act(self._adapter.stack(frames, remember), masks, memory), single

    def reset(self, ended: Any = True) -> None:
        """Forget the episode so far, as another begins; in a batch, where `ended` is true."""
        self._adapter.reset(ended)
        self._past.forget(ended)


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
    return Policy(load_network(weights, adapter.task, device), adapter, env)

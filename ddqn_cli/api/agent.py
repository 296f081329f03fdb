"""An agent for callers who own the loop."""

from pathlib import Path
from typing import Any, Self

import numpy as np

from ddqn_cli.agent.actor import q_values
from ddqn_cli.agent.heads import beyond_atoms
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.api.autoreset import AutoresetWatch
from ddqn_cli.api.functions import Overrides, PathLike, as_typed
from ddqn_cli.api.policy import Policy
from ddqn_cli.config.checks import parse_settings
from ddqn_cli.config.compose import composer
from ddqn_cli.config.fields import Role, applied, keys_with
from ddqn_cli.config.overrides import split
from ddqn_cli.config.secrets import needs_trust
from ddqn_cli.config.settings import Settings
from ddqn_cli.envs.adapter import SpaceAdapter
from ddqn_cli.envs.saved_spaces import pack_space, unpack_space
from ddqn_cli.envs.spaces import Space
from ddqn_cli.errors import UsageError
from ddqn_cli.files import check_writable
from ddqn_cli.plugins import check_trusted
from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.runs import chunks
from ddqn_cli.runs.archive import read_archive, write_archive
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.training import build
from ddqn_cli.training.runtime import training_runtime
from ddqn_cli.training.schedules import epsilon_at
from ddqn_cli.training.state import Counters
from ddqn_cli.training.updates import updating
from ddqn_cli.training.warm_start import load_weights
from ddqn_cli.types import Array, State, Transitions

_FOR_RUNS = tuple(f"{key}." for key in ("run", *keys_with(Role.RUN_ONLY, Settings)))


class Agent:
    """Call `act`, play the action, and tell `observe` what came of it.

    `overrides` are the settings of `ddqn train env=gym`. With `learning = False` the agent plays
    greedily and learns nothing, until you set it again.
    """

    def __init__(
        self, observation_space: Space, action_space: Space, overrides: Overrides = ()
    ) -> None:
        typed = as_typed(overrides)
        for key, _ in map(split, typed):
            if key == "env" or f"{key}.".startswith(_FOR_RUNS):
                raise UsageError(
                    f"{key} has no effect on an Agent, whose loop is yours. Leave it out."
                )
        with composer(["env=gym", "env.id=Agent", *typed]) as config:
            settings = config.job(observation_space).settings
        self._build(observation_space, action_space, settings)
        if settings.init.weights:
            load_weights(Path(settings.init.weights), settings, self._adapter.task, self._learner)

    def _build(self, observation_space: Space, action_space: Space, settings: Settings) -> None:
        self.learning, self._warned_of_atoms = True, False
        self._spaces, self._settings = (observation_space, action_space), settings
        self._adapter = SpaceAdapter.of(observation_space, action_space, settings.env)
        task = self._adapter.task
        self._runtime = training_runtime(settings)
        build.check_memory(settings, task, self._runtime.device)
        self._learner = build.make_learner(settings, task, self._runtime)
        self._actor = build.make_actor(settings, task, self._learner)
        self._counters = Counters(settings.learning_starts)
        self._replay: ReplayBuffer | None = None  # until the first step shows how many lanes
        self._acted: tuple[Array, Array] | None = None  # frames, and the actions taken there
        self._acted_masks: Array | None = None
        self._expected: dict[int, Array] = {}  # by lane: where a stored episode stands
        self._expected_masks: Array | None = None
        self._greedy: QNetwork | None = None  # until it learns again
        self._autoresets = AutoresetWatch()

    @property
    def frames(self) -> int:
        """The steps that it has learned from. Its schedules follow this count."""
        return self._counters.frames

    def act(self, obs: Any, mask: Any = None) -> Any:
        """An action for one observation, or an array for a batch. `mask` flags the legal ones."""
        frames, single = self._adapter.frames(obs)
        masks = self._adapter.masks(obs, mask, len(frames), single)
        if self.learning and (left := self._left(frames)):
            self.reset(np.isin(np.arange(len(frames)), list(left)))
        stacks = self._adapter.stack(frames)
        if self.learning:
            epsilon = epsilon_at(self._settings.schedule, self.frames)
            actions = self._actor.act(stacks, epsilon, masks, self.frames)
        else:
            actions = q_values(self._greedy_network(), stacks, masks).argmax(axis=1)
        self._acted, self._acted_masks = (frames, actions), masks
        return self._adapter.actions(actions, single)

    def q_values(self, obs: Any, mask: Any = None) -> Array:
        """The value of each action, or -inf if it is illegal: [actions], or [batch, actions]."""
        network = self._learner.online if self.learning else self._greedy_network()
        return Policy(network, self._adapter).q_values(obs, mask)

    def _greedy_network(self) -> QNetwork:
        if self._greedy is None:
            self._greedy = self._learner.policy_network()
        return self._greedy

    def observe(
        self,
        next_obs: Any,
        reward: Any,
        terminated: Any,
        truncated: Any = False,
        *,
        mask: Any = None,
        action: Any = None,
    ) -> None:
        """What followed the last `act`, in the order in which `env.step` returns it.

        `mask` flags the legal actions in `next_obs`. It counts where an episode is cut or left.
        `action` is the one that was played, if the caller chose another than `act` did.
        """
        if self._acted is None:
            raise UsageError("observe tells what followed an action. Call act before each.")
        frames, actions = self._acted
        try:
            rewards = np.broadcast_to(np.asarray(reward, np.float32), actions.shape)
            over, cut = (np.full(actions.shape, x, bool) for x in (terminated, truncated))
            following, single = self._adapter.frames_after(next_obs, frames, over)
            following = np.broadcast_to(following, frames.shape)
        except ValueError:
            raise UsageError(f"observe needs {len(actions)} of each, as act was given.") from None
        masks = self._adapter.masks(next_obs, mask, len(following), single)
        explored = self._actor.explored
        if action is not None:
            played = self._adapter.numbers(action, len(actions), self._acted_masks)
            if self.learning and explored is not None:
                explored = explored | (played != actions)
            actions = played
        if not np.isfinite(rewards).all():
            raise UsageError(f"The reward {reward} is not finite.")
        if self.learning:
            rewards = rewards.clip(-1, 1) if self._settings.env.clip_rewards else rewards
            finals = {lane: following[lane] for lane in np.flatnonzero(cut & ~over).tolist()}
            if masks is None and finals and self._acted_masks is not None:
                raise UsageError(
                    "A truncated episode's last state is valued by its legal actions. Pass them, "
                    'as in observe(..., mask=info["action_mask"]).'
                )
            step = Transitions(
                frame=frames,
                action=actions,
                reward=rewards,
                terminated=over,
                last=over | cut,
                final_frames=finals,
                mask=self._acted_masks,
                final_masks=None if masks is None else {lane: masks[lane] for lane in finals},
                explored=explored,
            )
            self._autoresets.check(step, following)
            self._learn(step, following)
            self._expected_masks = masks
        self.reset(over | cut)
        self._acted = None

    def _learn(self, step: Transitions, following: Array) -> None:
        replay, counters = self._replay_for(len(step.action)), self._counters
        if left := self._left(step.frame):
            known = self._expected_masks
            if known is None and step.mask is not None:  # its last state cannot be valued
                replay.truncate_before_last(list(left))
            else:
                replay.truncate(left, None if known is None else dict(enumerate(known)))
        self._greedy = None
        until = counters.frames + self._settings.frames_per_step
        if not counters.updates and self._settings.has_updated_by(until) and replay.is_unplayable:
            raise UsageError(
                "Every episode so far was left after one step, with no word of its end. Tell "
                "observe whether it terminated, or give it the mask of next_obs."
            )
        with updating(self._settings, self._learner, replay, counters, until):
            counters.frames = until
        if (target := self._learner.target_beyond_atoms) and not self._warned_of_atoms:
            self._warned_of_atoms = True
            Terminal().warn(beyond_atoms(self._settings.agent, target))
        replay.add(step)
        self._expected = {lane: following[lane] for lane in np.flatnonzero(~step.last).tolist()}

    def _left(self, frames: Array) -> dict[int, Array]:
        """By lane, where an episode stood that was left without a word, or without learning."""
        expected = self._expected if len(frames) == self._settings.env.num_envs else {}
        return {lane: x for lane, x in expected.items() if not np.array_equal(x, frames[lane])}

    def _replay_for(self, lanes: int) -> ReplayBuffer:
        if self._replay is None:
            self._settings = _with(self._settings.as_written(), "env.num_envs", lanes)
            self._counters.learning_starts = self._settings.learning_starts
            self._replay = build.make_replay(self._settings, self._adapter.task, self._runtime)
        if lanes != (before := self._replay.layout.lanes):
            raise UsageError(
                f"This agent learns from {before} environments at a time, not {lanes}. Keep the "
                "size of the batch, or set learning = False first."
            )
        return self._replay

    def reset(self, ended: Any = True) -> None:
        """Forget earlier frames as an episode begins. `observe` does this where it ends one."""
        self._adapter.reset(ended)
        self._actor.end_episodes(ended)

    def save(self, path: PathLike) -> None:
        """Write all that it takes to go on exactly, the replay included, to one file."""
        path, replay = Path(path).expanduser(), self._replay
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name a file, such as agent.safetensors.")
        check_writable(path.parent, "the path")
        self._learner.check_finite()
        content: State = {
            "settings": self._settings.as_written(),
            "spaces": [pack_space(space) for space in self._spaces],
            "learning": self.learning,
            "counters": self._counters.state_dict(),
            "acted": self._acted,
            "acted_masks": self._acted_masks,
            "expected": self._expected,
            "expected_masks": self._expected_masks,
            **{name: part.state_dict() for name, part in self._parts().items()},
        }
        if replay is not None:
            content["blocks"] = [chunks.compress(block) for block in replay.blocks(replay.oldest)]
        path.parent.mkdir(parents=True, exist_ok=True)
        write_archive(path, "agent", content)

    @classmethod
    def load(cls, path: PathLike, *, device: str = "auto", trust: bool = False) -> Self:
        """The agent that `save` wrote. `trust` lets it import a network or loss that it names."""
        path = Path(path).expanduser()
        if path.is_dir():
            raise UsageError(
                f"{path} is a folder, and Agent.load opens the file that Agent.save wrote. "
                "For a run, use load_policy or resume."
            )
        content = read_archive(path, "agent").content
        settings = _with(content["settings"], "device", device)
        check_trusted(needs_trust(settings), path, trust)
        agent = cls.__new__(cls)
        observation_space, action_space = map(unpack_space, content["spaces"])
        agent._build(observation_space, action_space, settings)
        replay = agent._replay_for(settings.env.num_envs) if "blocks" in content else None
        for name, part in agent._parts().items():
            part.load_state_dict(content[name])
        if replay is not None:
            for block in content["blocks"]:
                replay.load_block(chunks.decompress(block))
        agent.learning = content["learning"]
        agent._counters.load_state_dict(content["counters"])
        agent._acted, agent._expected = content["acted"], content["expected"]
        agent._acted_masks = content["acted_masks"]
        agent._expected_masks = content["expected_masks"]
        return agent

    def _parts(self) -> dict[str, Any]:
        parts = {"senses": self._adapter, "actor": self._actor, "learner": self._learner}
        return parts if self._replay is None else parts | {"replay": self._replay}


def _with(settings: State, key: str, value: Any) -> Settings:
    return parse_settings(applied({key: value}, settings))

"""An agent for callers who own the loop."""

from pathlib import Path
from typing import Any, Self

import numpy as np

from ddqn_cli.agent.actor import Actor
from ddqn_cli.agent.engines import Engine
from ddqn_cli.agent.policy import GreedyPolicy
from ddqn_cli.api.autoreset import AutoresetWatch
from ddqn_cli.api.functions import Overrides, PathLike, as_typed
from ddqn_cli.api.policy import Policy
from ddqn_cli.columns import EXPLORED
from ddqn_cli.config.checks import parse_settings
from ddqn_cli.config.compose import composer
from ddqn_cli.config.fields import Role, applied, keys_with
from ddqn_cli.config.overrides import split
from ddqn_cli.config.secrets import needs_trust
from ddqn_cli.config.settings import Settings
from ddqn_cli.devices import without_nnpack
from ddqn_cli.envs.adapter import SpaceAdapter
from ddqn_cli.envs.saved_spaces import pack_space, unpack_space
from ddqn_cli.envs.spaces import Space
from ddqn_cli.errors import UsageError
from ddqn_cli.files import check_writable
from ddqn_cli.plugins import check_trusted
from ddqn_cli.runs import chunks
from ddqn_cli.runs.archive import read_archive, write_archive
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.spinning import spin_only_on_free_cores
from ddqn_cli.training import build
from ddqn_cli.training.dqn import Dqn
from ddqn_cli.training.runtime import training_runtime
from ddqn_cli.training.state import Counters
from ddqn_cli.training.warm_start import in_saved_form, load_weights
from ddqn_cli.types import Array, Final, State, Transitions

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
        with composer(["env=gym", "env.id=Agent", "env.num_envs=1", *typed]) as config:
            job = config.job((observation_space, action_space))
        settings = in_saved_form(job.settings, job.given, None)
        self._build(observation_space, action_space, settings)
        if settings.init.weights:
            load_weights(Path(settings.init.weights), settings, self._dqn.engine.learner)

    def _build(self, observation_space: Space, action_space: Space, settings: Settings) -> None:
        self.learning, self._spaces = True, (observation_space, action_space)
        self._adapter = SpaceAdapter.of(observation_space, action_space, settings.env)
        self._runtime = training_runtime(settings)
        spin_only_on_free_cores()
        build.check_task(settings, self._adapter.task, self._runtime.device)
        engine = build.make_engine(settings, self._adapter.task, self._runtime)
        self._dqn = self._new_dqn(settings, build.make_actor(settings, engine), engine)
        self._acted: tuple[Array, Array] | None = None  # frames, and the actions taken there
        self._acted_masks: Array | None = None
        self._expected: dict[int, Array] = {}  # by lane: where a stored episode stands
        self._expected_masks: Array | None = None
        self._greedy: GreedyPolicy | None = None  # until it learns again
        self._autoresets = AutoresetWatch()

    def _new_dqn(self, settings: Settings, actor: Actor, engine: Engine) -> Dqn:
        replay = build.make_replay(settings, engine, self._runtime)
        counters = Counters(settings.learning_starts)
        return Dqn(settings, counters, actor, engine, replay, Terminal().warn)

    @property
    def frames(self) -> int:
        """The steps that it has learned from. Its schedules follow this count."""
        return self._dqn.frames

    @without_nnpack()
    def act(self, obs: Any, mask: Any = None) -> Any:
        """An action for one observation, or an array for a batch. `mask` flags the legal ones."""
        frames, single = self._adapter.frames(obs)
        masks = self._adapter.masks(obs, mask, len(frames), single)
        if self.learning and (left := self._left(frames)):
            self.reset(np.isin(np.arange(len(frames)), left))
        stacks = self._adapter.stack(frames)
        if self.learning:
            actions = self._dqn.act(stacks, masks)
        else:
            past = self._dqn.actor.past
            actions, _, memory, _ = self._greedy_policy().act(stacks, masks, past.of(len(frames)))
            past.played(memory, actions)
        self._acted, self._acted_masks = (frames, actions), masks
        return self._adapter.actions(actions, single)

    def q_values(self, obs: Any, mask: Any = None) -> Array:
        """The value of each action, or -inf if it is illegal: [actions], or [batch, actions]."""
        network = self._dqn.engine.online if self.learning else self._greedy_policy().network
        return Policy(network, self._adapter, past=self._dqn.actor.past).q_values(obs, mask)

    def _greedy_policy(self) -> GreedyPolicy:
        self._greedy = self._greedy or GreedyPolicy(self._dqn.engine.policy_network())
        return self._greedy

    @without_nnpack()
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
            rewards = np.broadcast_to(np.asarray(reward, np.float32), len(actions))
            over, cut = (np.full(len(actions), x, bool) for x in (terminated, truncated))
            following, single = self._adapter.frames_after(next_obs, frames, over)
            following = np.broadcast_to(following, frames.shape)
        except ValueError:
            raise UsageError(f"observe needs {len(actions)} of each, as act was given.") from None
        if not np.isfinite(rewards).all():
            raise UsageError(f"The reward {reward} is not finite.")
        rewards = rewards.clip(-1, 1) if self._dqn.settings.env.clip_rewards else rewards
        masks = None
        if not over.all():  # a terminal observation may lack its mask too
            masks = self._adapter.masks(next_obs, mask, len(following), single)
        columns = {} if self._acted_masks is None else {"mask": self._acted_masks}
        if action is not None:
            played = self._adapter.numbers(action, len(actions), self._acted_masks)
            if self.learning and (explored := self._dqn.actor.explored) is not None:
                columns[EXPLORED.name] = explored | (played != actions).reshape(
                    len(played), -1
                ).any(1)
            actions = played
        if self.learning:
            finals = _finals(following, masks, np.flatnonzero(cut & ~over).tolist())
            if finals and masks is None and self._acted_masks is not None:
                raise UsageError(
                    "A truncated episode's last state is valued by its legal actions. Pass them, "
                    'as in observe(..., mask=info["action_mask"]).'
                )
            step = Transitions(frames, actions, rewards, over, over | cut, columns, finals)
            self._autoresets.check(step, following)
            self._learn(step)
            self._expected = {lane: following[lane] for lane in np.flatnonzero(~step.last).tolist()}
            self._expected_masks = masks
            self._adapter.reset(step.last)
        else:
            self._dqn.actor.past.corrected(actions)
            self._dqn.actor.past.paid(rewards)
            self.reset(over | cut)
        self._acted = None

    def _learn(self, step: Transitions) -> None:
        dqn, self._greedy = self._dqn_for(len(step.action)), None
        if left := self._left(step.frame):
            lacks_mask = self._expected_masks is None and "mask" in step.columns
            if lacks_mask or dqn.actor.past.is_kept:
                dqn.replay.truncate_before_last(left)  # the last state cannot be valued
            else:
                dqn.replay.truncate(_finals(self._expected, self._expected_masks, left))
        until = dqn.frames + dqn.settings.frames_per_step
        is_first = not dqn.counters.updates and dqn.settings.has_updated_by(until)
        if is_first and dqn.replay.is_unplayable:
            raise UsageError(
                "Every episode so far was left after one step, with no word of its end. Tell "
                "observe whether it terminated, or give it the mask of next_obs."
            )
        dqn.learn(until)
        dqn.store(step)

    def _left(self, frames: Array) -> list[int]:
        """The lanes whose episodes were left without a word, or while learning was off."""
        expected = self._expected if len(frames) == self._dqn.settings.env.num_envs else {}
        return [lane for lane, x in expected.items() if not np.array_equal(x, frames[lane])]

    def _dqn_for(self, lanes: int) -> Dqn:
        """The first step shows how many lanes there are."""
        dqn = self._dqn
        if lanes != (before := dqn.settings.env.num_envs):
            if dqn.frames:
                raise UsageError(
                    f"This agent learns from {before} environments at a time, not {lanes}. Keep "
                    "the size of the batch, or set learning = False first."
                )
            settings = _with(dqn.settings.as_written(), "env.num_envs", lanes)
            self._dqn = self._new_dqn(settings, dqn.actor, dqn.engine)
        return self._dqn

    def reset(self, ended: Any = True) -> None:
        """Forget the episode so far, as another begins. `observe` does so at an end."""
        self._adapter.reset(ended)
        self._dqn.actor.end_episodes(ended)

    def save(self, path: PathLike) -> None:
        """Write all that it takes to go on exactly, the replay included, to one file."""
        path, dqn = Path(path).expanduser(), self._dqn
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name a file, such as agent.safetensors.")
        check_writable(path.parent, "the path")
        dqn.engine.check_finite()
        content: State = {
            "settings": dqn.settings.as_written(),
            "spaces": [pack_space(space) for space in self._spaces],
            "learning": self.learning,
            "counters": dqn.counters.state_dict(),
            "acted": self._acted,
            "acted_masks": self._acted_masks,
            "expected": self._expected,
            "expected_masks": self._expected_masks,
            "senses": self._adapter.state_dict(),
            **dqn.state_dict(),
            "blocks": [chunks.compress(block) for block in dqn.replay.blocks(dqn.replay.oldest)],
        }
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
        agent._adapter.load_state_dict(content["senses"])
        agent._dqn.load_state_dict(content, with_replay="replay" in content)
        for block in content.get("blocks", ()):
            agent._dqn.replay.load_block(chunks.decompress(block))
        agent.learning = content["learning"]
        agent._dqn.counters.load_state_dict(content["counters"])
        agent._acted, agent._expected = content["acted"], content["expected"]
        agent._acted_masks = content["acted_masks"]
        agent._expected_masks = content["expected_masks"]
        return agent


def _finals(frames: Any, masks: Array | None, lanes: list[int]) -> dict[int, Final]:
    return {x: Final(frames[x], {} if masks is None else {"mask": masks[x]}) for x in lanes}


def _with(settings: State, key: str, value: Any) -> Settings:
    return parse_settings(applied({key: value}, settings))

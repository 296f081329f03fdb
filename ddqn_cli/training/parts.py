"""The parts of a run, which a checkpoint saves and loads together."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ddqn_cli.agent.actor import Actor
from ddqn_cli.agent.learner import Learner
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.batch import EnvBatch
from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.training.callbacks import Callbacks
from ddqn_cli.training.state import TrainState
from ddqn_cli.types import State


@dataclass
class Parts:
    """All that changes as a run goes on."""

    state: TrainState
    envs: EnvBatch
    actor: Actor
    learner: Learner
    replay: ReplayBuffer
    callbacks: Callbacks

    def state_dict(self) -> State:
        return {
            "ledger": self.state.state_dict(),
            "lanes": self.envs.state_dict(),
            "actor": self.actor.state_dict(),
            "learner": self.learner.state_dict(),
            "replay": self.replay.state_dict(),
            "callbacks": self.callbacks.state_dict(),
        }

    def load_state_dict(self, saved: State, with_replay: bool) -> bool:
        """Returns whether every episode could be played up to where it was."""
        self.state.load_state_dict(saved["ledger"])
        self.actor.load_state_dict(saved["actor"])
        self.learner.load_state_dict(saved["learner"])
        self.callbacks.load_state_dict(saved["callbacks"])
        if with_replay:
            self.replay.load_state_dict(saved["replay"])
        return self.envs.load_state_dict(saved["lanes"])

    def restart_episodes(self) -> None:
        """End the episodes in progress where they stand, as if they were truncated."""
        masks = self.envs.masks()
        frames = dict(enumerate(self.envs.newest_frames()))
        self.replay.truncate(frames, None if masks is None else dict(enumerate(masks)))
        self.envs.restart()
        self.actor.end_episodes(True)
        if (pending := self.state.pending_actions) and (masks := self.envs.masks()) is not None:
            # They were chosen for the episodes that have just ended.
            self.state.pending_actions = [
                action if mask[action] else int(mask.argmax())
                for action, mask in zip(pending, masks, strict=True)
            ]

    @contextmanager
    def room_for_a_task(self, env: EnvSettings) -> Iterator[None]:
        """If it can be open only once, close it. Its episode is played again afterwards."""
        if not env.single_instance:
            yield
            return
        saved = self.envs.state_dict()
        self.envs.close()
        yield
        if not self.envs.load_state_dict(saved):
            self.restart_episodes()

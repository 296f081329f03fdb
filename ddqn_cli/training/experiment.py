"""All that changes as a run goes on, which a checkpoint saves and loads together."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

from ddqn_cli.logs.log import Log
from ddqn_cli.training.callbacks import Callbacks
from ddqn_cli.training.dqn import Dqn
from ddqn_cli.training.source import Source
from ddqn_cli.training.state import TrainState
from ddqn_cli.types import State


@dataclass
class Experiment:
    state: TrainState
    source: Source
    agent: Dqn
    callbacks: Callbacks
    log: Log | None = None

    def state_dict(self) -> State:
        return {
            "ledger": self.state.state_dict(),
            "source": self.source.state_dict(),
            **self.agent.state_dict(),
            "callbacks": self.callbacks.state_dict(),
        }

    def load_state_dict(self, saved: State, with_replay: bool) -> bool:
        """Returns whether every episode could be played up to where it was."""
        self.state.load_state_dict(saved["ledger"])
        self.agent.load_state_dict(saved, with_replay)
        self.callbacks.load_state_dict(saved["callbacks"])
        return self.source.load_state_dict(saved["source"])

    def restart_episodes(self) -> None:
        """End the episodes in progress where they stand, as if they were truncated."""
        self.agent.replay.truncate(self.agent.actor.remembered(self.source.restart()))
        self.agent.actor.end_episodes(True)

    def room_for_a_task(self) -> AbstractContextManager[None]:
        return self.source.paused(self.restart_episodes)

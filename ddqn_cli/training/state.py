"""Where a run stands, and whether that is its end."""

from dataclasses import dataclass, field

from ddqn_cli.config.settings import Settings
from ddqn_cli.types import State

# The field of `TrainState` behind each of a checkpoint's keys, which must never change.
_SAVED = {
    "episodes": "episodes",
    "capped_episodes": "capped_episodes",
    "seconds": "seconds",
    "recent_scores": "recent_scores",
    "logged_frames": "logged_frames",
    "logged_seconds": "logged_seconds",
    "evaluation": "evaluation",
    "pending_actions": "pending_actions",
    "owes_evaluation": "evaluation_due",
    "owes_checkpoint": "checkpoint_due",
    "budget_given_up": "finish_requested_at",
}


@dataclass
class Counters:
    learning_starts: int
    frames: int = 0
    updates: int = 0

    def state_dict(self) -> State:
        return {
            "learning_starts": self.learning_starts,
            "frames": self.frames,
            "updates": self.updates,
        }

    def load_state_dict(self, saved: State) -> None:
        self.learning_starts = saved["learning_starts"]
        self.frames, self.updates = saved["frames"], saved["updates"]


@dataclass
class TrainState(Counters):
    """Where the run stands, and what is still due at this frame count."""

    episodes: int = 0
    capped_episodes: int = 0
    seconds: float = 0.0
    recent_scores: list[float] = field(default_factory=list)
    logged_frames: int = 0
    logged_seconds: float = 0.0
    evaluation: dict[str, float] = field(default_factory=dict)  # the newest row
    # Of a step whose updates are done, and which the task then failed to take.
    pending_actions: list[int] | None = None
    evaluation_due: bool = False
    checkpoint_due: bool = False
    finish_requested_at: int | None = None  # the budget under which a callback asked to finish

    def state_dict(self) -> State:
        return super().state_dict() | {key: getattr(self, name) for key, name in _SAVED.items()}

    def load_state_dict(self, saved: State) -> None:
        super().load_state_dict(saved)
        for key, name in _SAVED.items():
            setattr(self, name, saved[key])

    @property
    def current_score(self) -> float | None:
        """The mean of the evaluation at this very frame count, if there was one."""
        return self.evaluation["mean"] if self.evaluation.get("frames") == self.frames else None


def stop_reason(settings: Settings, state: TrainState) -> str | None:
    """The key whose limit has been reached, if there is one."""
    schedule = settings.schedule
    if state.frames >= schedule.frames:
        return "schedule.frames"
    if 0 < schedule.max_seconds <= state.seconds:
        return "schedule.max_seconds"
    if 0 < schedule.max_episodes <= state.episodes:
        return "schedule.max_episodes"
    score, wanted = state.current_score, schedule.stop_score
    if score is not None and wanted is not None and score >= wanted:
        return "schedule.stop_score"
    if state.finish_requested_at == schedule.frames:
        return "callback"
    return None

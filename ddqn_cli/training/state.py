"""Where a run stands, and whether that is its end."""

from dataclasses import dataclass, field

from ddqn_cli.config.settings import Settings
from ddqn_cli.types import State


@dataclass
class Counters:
    """The names of the fields, here and below, are part of the file format."""

    learning_starts: int
    frames: int = 0
    updates: int = 0
    learned_until: int = 0  # ahead of `frames` if a step failed after its updates

    def state_dict(self) -> State:
        return dict(vars(self))

    def load_state_dict(self, saved: State) -> None:
        vars(self).update({name: saved[name] for name in vars(self)})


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
    evaluation_due: bool = False
    checkpoint_due: bool = False
    finish_requested_at: int | None = None  # the budget under which a callback asked to finish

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

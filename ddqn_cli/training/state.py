"""Where a run stands, and whether that is its end."""

from dataclasses import dataclass, field

from ddqn_cli.config.settings import Settings


@dataclass
class Counters:
    learning_starts: int
    frames: int = 0
    updates: int = 0


@dataclass
class Ledger(Counters):
    """Where the run stands, and what it still owes at this frame count."""

    episodes: int = 0
    capped_episodes: int = 0
    seconds: float = 0.0
    recent_scores: list[float] = field(default_factory=list)
    logged_frames: int = 0
    logged_seconds: float = 0.0
    evaluation: dict[str, float] = field(default_factory=dict)  # the newest row
    # Of a step whose updates are done, and which the task then failed to take.
    pending_actions: list[int] | None = None
    owes_evaluation: bool = False
    owes_checkpoint: bool = False
    budget_given_up: int | None = None  # the budget under which a callback asked to finish

    @property
    def current_score(self) -> float | None:
        """The mean of the evaluation at this very frame count, if there was one."""
        return self.evaluation["mean"] if self.evaluation.get("frames") == self.frames else None


def reason_to_finish(settings: Settings, ledger: Ledger) -> str | None:
    """The key whose limit has been reached, if there is one."""
    schedule = settings.schedule
    if ledger.frames >= schedule.frames:
        return "schedule.frames"
    if 0 < schedule.max_seconds <= ledger.seconds:
        return "schedule.max_seconds"
    if 0 < schedule.max_episodes <= ledger.episodes:
        return "schedule.max_episodes"
    score, wanted = ledger.current_score, schedule.stop_score
    if score is not None and wanted is not None and score >= wanted:
        return "schedule.stop_score"
    if ledger.budget_given_up == schedule.frames:
        return "callback"
    return None

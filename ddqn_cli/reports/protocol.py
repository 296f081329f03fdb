"""The conditions that must be the same for two scores to compare."""

from ddqn_cli.config.secrets import redacted
from ddqn_cli.config.settings import EnvSettings, Settings
from ddqn_cli.envs.published import FULL_EPISODE
from ddqn_cli.runs.directory import RunRecord

# What decides how hard a game is, and the values under which the papers' scores were taken.
NO_OP = {
    "frame_skip": 4,
    "sticky_prob": 0,
    "noop_max": 30,
    "full_action_space": False,
    "max_episode_frames": FULL_EPISODE,
    "kwargs": {},
    "options": {},
    "wrappers": (),
    "mode": None,
    "difficulty": None,
    "rom": None,
}
DOPAMINE = NO_OP | {"sticky_prob": 0.25, "noop_max": 0}


def conditions(settings: Settings, scored_in: EnvSettings) -> dict[str, object]:
    rules = redacted(scored_in.model_dump(mode="json", include=set(NO_OP)))
    plan = {
        f"eval.{key}": getattr(settings.eval, key) for key in ("epsilon", "opponent", "opening")
    }
    return {f"env.{key}": rules[key] for key in NO_OP} | plan


def was_stretched(record: RunRecord, budget: int) -> bool:
    """Whether a run with this budget in the end has learned by the schedules of a shorter one."""
    follows_budget = any(
        key.startswith(("schedule.", "optim.", "agent.", "buffer."))
        for key in record.settings.shares
    )
    extended = any("schedule.frames" in each["changes"] for each in record.resumes)
    return follows_budget and (extended or budget != record.settings.schedule.frames)

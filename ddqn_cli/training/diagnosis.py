"""Whether a finished run has learned, and if not, the likeliest cause."""

from ddqn_cli.config.units import counted, format_score
from ddqn_cli.runs.baselines import is_no_better_than_random, mean_and_error, standard_error
from ddqn_cli.runs.directory import RunRecord
from ddqn_cli.training.parts import Parts

_FEW_UPDATES = 2000
_OVERESTIMATED = 3  # times the size of the return that was collected


def diagnosis(record: RunRecord, parts: Parts, best_score: float | None) -> str | None:
    """A warning, if the run ended no better than random play."""
    state, baselines = parts.state, record.baselines
    if record.score is not None:
        mean = record.score
        error = standard_error(state.evaluation["std"], state.evaluation["episodes"])
    elif state.recent_scores:
        mean, error = mean_and_error(state.recent_scores)
    else:
        return None
    if not (state.updates and is_no_better_than_random(baselines, mean, error)):
        return None
    return (
        f"This is not clearly better than random play. {_cause(record, parts, best_score, error)}"
    )


def _cause(record: RunRecord, parts: Parts, best_score: float | None, error: float) -> str:
    state, baselines = parts.state, record.baselines
    if state.updates < _FEW_UPDATES:
        return f"There was time for only {counted(state.updates, 'update')}: raise schedule.frames."
    if state.recent_scores and not is_no_better_than_random(
        baselines, *mean_and_error(state.recent_scores)
    ):
        return (
            "Training episodes, which explore, did better, so the greedy policy may get stuck in a "
            "loop. Try eval.epsilon=0.05, or more eval.episodes."
        )
    if best_score is not None and not is_no_better_than_random(baselines, best_score, 2 * error):
        return (
            f"It scored {format_score(best_score)} earlier, and weights=best still does. "
            "Try a lower optim.lr."
        )
    if len({*state.recent_scores, baselines["random"]}) == 1:
        return (
            "All episodes score the same, so exploration has found nothing to learn from. "
            "Raise schedule.epsilon.frames and schedule.frames, or reward progress."
        )
    if left_out := parts.envs.task.left_out:
        return (
            f"The agent does not see {', '.join(left_out)}. If the reward depends on that, turn "
            "it into numbers with a wrapper in env.wrappers."
        )
    estimate, collected = (state.evaluation.get(x, 0) for x in ("value_estimate", "value_return"))
    unit = parts.learner.reward_unit or 1
    if estimate - collected > _OVERESTIMATED * max(abs(collected), unit):
        return (
            f"It expects a return of {format_score(estimate)} and collects "
            f"{format_score(collected)}. Try a lower optim.lr, or a lower agent.gamma."
        )
    return (
        "The observations may not show what the reward depends on (env.frame_stack adds a "
        "memory of earlier ones), or the task needs a larger schedule.frames."
    )

"""Whether a finished run has learned, and if not, what its own figures say of the cause."""

import math

from ddqn_cli.config.units import counted, format_score
from ddqn_cli.runs.baselines import is_no_better_than_random, mean_and_error, standard_error
from ddqn_cli.runs.directory import RunRecord
from ddqn_cli.training.experiment import Experiment
from ddqn_cli.training.hidden_state import what_history_predicts

_FEW_UPDATES = 2000
_MOSTLY_COLLECTED = 0.1  # the share of a return that may be only estimated


def diagnosis(record: RunRecord, experiment: Experiment, best_score: float | None) -> str | None:
    """A warning, if the run ended no better than random play, or is short of memory."""
    state, baselines = experiment.state, record.baselines
    if record.score is not None:
        mean = record.score
        error = standard_error(state.evaluation["std"], state.evaluation["episodes"])
    elif state.recent_scores:
        mean, error = mean_and_error(state.recent_scores)
    else:
        return None
    is_solved = mean >= baselines.get("threshold", math.inf)
    if not state.updates or is_solved or state.evaluation.get("success_rate") == 1:
        hint = None
    else:
        hint = _memory_hint(record, experiment)
    if not (state.updates and is_no_better_than_random(baselines, mean, error)):
        return hint
    cause = hint or _cause(record, experiment, best_score, error)
    return f"This is not clearly better than random play. {cause}"


def _memory_hint(record: RunRecord, experiment: Experiment) -> str | None:
    if record.settings.agent.memory or not (what := what_history_predicts(experiment.agent.replay)):
        return None
    remedy = "env.frame_stack=4" if record.settings.data.is_given else "agent.memory=true"
    return (
        f"In the replay, an episode's history predicts its {what} much better than the newest "
        f"observation does. To let the agent see it, train with {remedy}."
    )


def _cause(
    record: RunRecord, experiment: Experiment, best_score: float | None, error: float
) -> str:
    """A remedy is named only where the run has evidence for its cause."""
    state, baselines = experiment.state, record.baselines
    if state.evaluation.get("stuck"):
        return "The greedy policy gets stuck in a loop."
    if state.recent_scores:
        training, training_error = mean_and_error(state.recent_scores)
        if not is_no_better_than_random(baselines, training, training_error):
            return (
                f"Training episodes, which explore, did better: {format_score(training)}. To see "
                "whether the policy needs random moves, evaluate it with epsilon=0.05."
            )
    if best_score is not None and not is_no_better_than_random(baselines, best_score, 2 * error):
        return f"It scored {format_score(best_score)} earlier, and weights=best has those weights."
    if state.recent_scores and len({*state.recent_scores, baselines["random"]}) == 1:
        return (
            "All episodes score the same, so exploration has found nothing to learn from. "
            "Raise schedule.epsilon.frames, or reward progress."
        )
    if left_out := experiment.source.task.left_out:
        return (
            f"The agent does not see {', '.join(left_out)}. If the reward depends on that, turn "
            "it into numbers with a wrapper in env.wrappers."
        )
    seen = f"It made {counted(state.updates, 'update')}"
    if state.updates < _FEW_UPDATES:
        seen += ", which is few for most tasks"
    if record.score is not None and state.evaluation["value_cut_off"] < _MOSTLY_COLLECTED:
        estimate, collected = (state.evaluation[x] for x in ("value_estimate", "value_return"))
        seen += (
            f". It expects a return of {format_score(estimate)} and collects "
            f"{format_score(collected)}"
        )
    if best_score is not None and record.score is not None and best_score > record.score:
        seen += (
            f". Its best evaluation, which weights=best keeps, scored {format_score(best_score)}"
        )
    return f"{seen}. Nothing in the run points to one cause."

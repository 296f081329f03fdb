"""The final score that has been published for a recipe's agent."""

from typing import NamedTuple

from ddqn_cli.envs.published import DOPAMINE_RECIPES, PAPER_FRAMES, dopamine_curve, published_scores
from ddqn_cli.reports.study import published_label

_TUNED = "double_dqn", "tuned Double DQN (van Hasselt et al. 2016)"
_PAPERS = {
    "dqn": ("dqn", "DQN (Mnih et al. 2015)"),
    "double_dqn": _TUNED,
    "double_dqn_tuned": _TUNED,
}


class FinalScore(NamedTuple):
    agent: str
    score: float
    frames: float


def final_score(recipe: str | None, game: str) -> FinalScore | None:
    """The paper's own where that is shipped, and otherwise that of Dopamine's agent of its name."""
    if recipe in _PAPERS and (scores := published_scores(game)):
        column, agent = _PAPERS[recipe]
        return FinalScore(agent, scores[column], PAPER_FRAMES)
    if curve := dopamine_curve(agent := DOPAMINE_RECIPES.get(str(recipe), str(recipe)), game):
        return FinalScore(published_label(agent), curve[1][-1], curve[0][-1])
    return None

"""A callback of your own.

ddqn train env=cartpole callback.path=callback:Patience callback.kwargs.evaluations=2
"""

from collections.abc import Mapping
from typing import Any

from ddqn_cli import Callback


class Patience(Callback):
    """Finishes the run when several evaluations in a row have not beaten the best score."""

    def __init__(self, evaluations: int = 3) -> None:
        self.evaluations = evaluations
        self.best: float | None = None
        self.waited = 0

    def on_evaluation(self, run: Any, row: Mapping[str, float]) -> None:
        self.waited += 1
        if self.best is None or row["mean"] > self.best:
            self.best, self.waited = row["mean"], 0
        if self.waited >= self.evaluations:
            run.finish()

    def figures(self) -> dict[str, float]:
        return {"waited": self.waited}

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "waited": self.waited}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best, self.waited = state["best"], state["waited"]

"""The metrics of updates, on their way to a row of `metrics.csv`."""

from torch import Tensor

from ddqn_cli.types import State


class Means:
    """Metrics by name. They are summed on the device, and read only when it is time to log."""

    def __init__(self) -> None:
        self._totals: dict[str, Tensor] = {}
        self.counts: dict[str, int] = {}

    def add(self, metrics: dict[str, Tensor]) -> None:
        for name, value in metrics.items():
            self._totals[name] = value + self._totals.get(name, 0)
            self.counts[name] = self.counts.get(name, 0) + 1

    def pop(self) -> dict[str, float]:
        means = {name: total.item() / self.counts[name] for name, total in self._totals.items()}
        self._totals, self.counts = {}, {}
        return means

    def state_dict(self) -> State:
        return {"totals": self._totals, "counts": self.counts}

    def load_state_dict(self, state: State) -> None:
        self._totals, self.counts = dict(state["totals"]), dict(state["counts"])

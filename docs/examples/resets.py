"""A callback that resets a part of the network now and then (Nikishin et al. 2022).

ddqn train env=cartpole callback.path=resets:Resets callback.kwargs.updates=4000
"""

from typing import Any

from ddqn_cli import Callback


class Resets(Callback):
    """After every so many updates, the dense layers begin anew, and so do their moments."""

    def __init__(self, updates: int = 4000) -> None:
        self.updates, self.done = updates, 0

    def on_step(self, run: Any) -> None:
        if run.updates // self.updates > self.done:
            self.done = run.updates // self.updates
            fresh = run.new_network().dense.state_dict()
            run.network.dense.load_state_dict(fresh)
            run.target_network.dense.load_state_dict(fresh)
            for weight in run.network.dense.parameters():
                run.optimizer.state.pop(weight, None)

    def state_dict(self) -> dict[str, Any]:
        return {"done": self.done}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.done = state["done"]

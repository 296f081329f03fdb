"""An exploration rule of your own.

ddqn train env=cartpole explore.path=boltzmann:choose explore.kwargs.temperature=0.1
"""

from typing import Any


def choose(choice: Any, temperature: float = 0.1) -> Any:
    """Draw each action from the softmax of the Q-values, by adding Gumbel noise to them."""
    return (choice.q / temperature + choice.rng.gumbel(size=choice.q.shape)).argmax(axis=1)

"""How the recipe `classic` differs by the kind of task, wherever the user has not chosen."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ddqn_cli.envs.probe import Traits

# Every step's reward already points the way. Curiosity and held actions would only lead away.
_SHAPED = {
    "agent.curiosity": 0,
    "agent.random_hold": 1,
    "agent.advantage_learning": 0.6,
    "buffer.sampler": "uniform",
}
# Nothing lies ahead, so there is nowhere to go. What is left to try is each action, often.
_ONE_STEP = _SHAPED | {"schedule.epsilon.end": 0.15, "agent.n_step": 1}
# Each option's small share of the return must be told from the others', by many small changes.
_MANY_CHOICES = {
    "agent.random_hold": 1,
    "agent.advantage_learning": 0,
    "schedule.epsilon.end": 0.2,
    "optim.lr": 5e-4,
}
# Paths through a grid world are short. With a long discount a wasted step costs less than the
# network's error, so the greedy policy walks in circles.
_GRID_WORLD = {"agent.gamma": 0.97}
_CONTROL = {"schedule.frames": "600k", "buffer.capacity": "400k", "model.hidden": [256, 256]}


def classic_for(traits: "Traits", is_factored: bool) -> dict[str, Any]:
    kinds: list[tuple[object, Mapping[str, object]]] = [
        (traits.rewards.are_shaped, _SHAPED),
        (not traits.rewards.have_lasting_causes, _ONE_STEP),
        (traits.rewards.are_rare and traits.has_categories, _GRID_WORLD),
        (is_factored, _MANY_CHOICES),
        (is_factored and traits.is_binned, _CONTROL),
        (is_factored and traits.is_binned and not traits.rewards.horizon, {"agent.gamma": 0.99}),
    ]
    return {key: value for applies, keys in kinds if applies for key, value in keys.items()}

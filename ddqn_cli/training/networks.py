"""Making a network from a seed, or from saved weights."""

import torch

from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.config.games import GYM
from ddqn_cli.config.settings import AgentSettings, ModelSettings
from ddqn_cli.errors import UsageError
from ddqn_cli.runs.weights import Weights
from ddqn_cli.seeding import RngStream, generator, seeded_globals
from ddqn_cli.types import TaskSpec


def make_network(
    task: TaskSpec, model: ModelSettings, agent: AgentSettings, seed: int, device: str
) -> QNetwork:
    """It is drawn on the CPU, so that a seed starts from the same weights on every device."""
    with seeded_globals(generator(seed, RngStream.NETWORK)):
        network = QNetwork(task, model, agent)
    if not model.path and device != "mps":
        network.torso.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network.to(device).eval()


def load_network(weights: Weights, task: TaskSpec, device: str) -> QNetwork:
    check_fits(weights, task, weights.model, weights.agent)
    network = make_network(task, weights.model, weights.agent, 0, device)
    network.load_state_dict(weights.network)
    return network


def check_fits(
    weights: Weights, task: TaskSpec, model: ModelSettings, agent: AgentSettings
) -> None:
    """Refuse weights that have another shape than this network, which takes no memory to tell."""
    wanted, found = (
        {name: x.shape for name, x in state.items() if isinstance(x, torch.Tensor)}
        for state in (meta_network(task, model, agent).state_dict(), weights.network)
    )
    for name in wanted | found:
        if wanted.get(name) != found.get(name):
            there, here = (list(x[name]) if name in x else "absent" for x in (found, wanted))
            atari = " Atari games share their actions if all have env.full_action_space=true."
            raise UsageError(
                f"{weights.path} does not fit this network: {name} is {there} there and {here} "
                f"here. The model, the head's size, the observations and the number of actions "
                f"({len(task.actions)}) must be those it was trained with, on {weights.env.name}."
                + (atari if weights.env.game != GYM else "")
            )


def meta_network(task: TaskSpec, model: ModelSettings, agent: AgentSettings) -> QNetwork:
    if model.path:  # a user's code may need real values
        return make_network(task, model, agent, 0, "cpu")
    with torch.device("meta"):
        return QNetwork(task, model, agent)

"""A part of the learner: a capability that is one module, and one row of `config.parts.SEAMS`."""

import pkgutil
from abc import ABC, abstractmethod

from torch import Tensor, nn

from ddqn_cli.agent.exploration import Choice
from ddqn_cli.agent.networks import Prediction, QNetwork
from ddqn_cli.agent.targets import Sample
from ddqn_cli.columns import Column
from ddqn_cli.config.parts import SEAMS
from ddqn_cli.config.settings import Settings
from ddqn_cli.types import Array, Columns, State, Transitions


class Part(ABC):
    """Override what you need. Its state is saved, and its metrics logged, under its section."""

    columns: tuple[Column, ...] = ()  # that it adds to the replay
    looks_one_step_on = False  # a batch then has following_NAME beside each next_NAME
    is_pure = False  # its share of an update is a plain function of tensors, which a graph can hold

    def __init__(self, settings: Settings, online: QNetwork, target: QNetwork) -> None:
        self.online, self.target = online, target

    @classmethod
    @abstractmethod
    def is_wanted(cls, settings: Settings) -> bool: ...

    def steer(self, choice: Choice) -> Choice:
        """What the exploration rule chooses by."""
        return choice

    def end_episodes(self, ended: Array | bool) -> None:
        return None

    def on_store(self, transitions: Transitions) -> Columns:
        """The values of its columns for a step that is about to be stored."""
        return {}

    def on_sample(self, columns: Columns) -> Columns:
        """Further columns for a batch that has just been drawn, and is still in main memory."""
        return {}

    def transform(self, batch: Sample) -> Sample:
        return batch

    def loss(self, batch: Sample, prediction: Prediction | None) -> Tensor | None:
        """One number, which is added to the loss."""
        return None

    def weights(self) -> list[nn.Parameter]:
        """Those that the optimiser trains. More may appear in an update."""
        return []

    def lacks_layers_of(self, state: State) -> bool:
        """Whether it must see a batch before it can load that state."""
        return False

    def figures(self) -> dict[str, float]:
        return {}

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state: State) -> None:
        return None


def make_parts(settings: Settings, online: QNetwork, target: QNetwork) -> dict[str, Part]:
    """By section, those that the settings ask for."""
    kinds = {x.section: pkgutil.resolve_name(x.learner_part) for x in SEAMS if x.learner_part}
    wanted = {name: kind for name, kind in kinds.items() if kind.is_wanted(settings)}
    return {name: kind(settings, online, target) for name, kind in wanted.items()}

"""The user's own parts of an update: a transform of the batch, a loss, and an auxiliary loss."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from torch import Tensor, nn

from ddqn_cli import plugins
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.agent.targets import Sample
from ddqn_cli.config.settings import Settings
from ddqn_cli.errors import UsageError
from ddqn_cli.types import State

NAMES = ("loss", "transform", "aux")
_is_lazy = nn.parameter.is_lazy


class OwnParts:
    """Each may have metrics and state, and if it is a module, weights that are trained."""

    def __init__(self, settings: Settings, network: QNetwork) -> None:
        self._settings = settings
        self.by_name: dict[str, Callable[..., Any]] = {}
        sizes = network.dense.shared_size, len(network.task.actions)
        for name, given, called_with in (
            ("loss", (), ("batch", "online", "target")),
            ("transform", (), ("batch",)),
            ("aux", sizes, ("batch", "features", "online", "target")),
        ):
            if (section := getattr(settings, name)).path:
                part = plugins.make_callable(section.path, name, given, called_with, section.kwargs)
                self.by_name[name] = (
                    part.to(network.device) if isinstance(part, nn.Module) else part
                )

    def transformed(self, batch: Sample) -> Sample:
        if "transform" not in self.by_name:
            return batch
        culprit = f"transform.path={self._settings.transform.path}"
        shapes = _shapes(batch)
        with plugins.blamed(culprit):
            result = self.by_name["transform"](batch)
        if not isinstance(result, Sample) or _shapes(result) != shapes:
            found = _shapes(result) if isinstance(result, Sample) else type(result).__name__
            raise UsageError(
                f"{culprit} must return a batch, as dataclasses.replace(batch, obs=...) does, "
                f"with the shapes that it was given: {shapes}. It returned {found}."
            )
        return result

    def aux_loss(
        self, batch: Sample, features: Tensor, online: QNetwork, target: QNetwork
    ) -> Tensor:
        """Losses for each transition are weighted and averaged, as the recipe's own are."""
        culprit = f"aux.path={self._settings.aux.path}"
        with plugins.blamed(culprit):
            loss = self.by_name["aux"](batch, features, online, target)
        if not isinstance(loss, Tensor) or loss.shape not in ((), batch.weight.shape):
            found = list(loss.shape) if isinstance(loss, Tensor) else type(loss).__name__
            raise UsageError(
                f"{culprit} must return a tensor with one loss, or with one for each transition, "
                f"of shape {list(batch.weight.shape)}. It returned {found}."
            )
        return (batch.weight * loss).mean() if loss.ndim else loss

    def weights(self) -> list[nn.Parameter]:
        """A part may make layers in its first call, once it has seen the shapes."""
        modules = (part for part in self.by_name.values() if isinstance(part, nn.Module))
        return [x for module in modules for x in module.parameters() if not _is_lazy(x)]

    def metrics(self) -> dict[str, float]:
        found = (plugins.metrics_of(part, f"{name}.") for name, part in self.by_name.items())
        return {column: value for metrics in found for column, value in metrics.items()}

    def state_dict(self) -> State:
        states = {name: plugins.state_of(self.by_name.get(name)) for name in NAMES}
        return {
            name: {key: x for key, x in state.items() if not _is_lazy(x)}
            for name, state in states.items()
        }

    def lack_layers_of(self, state: State) -> bool:
        """Whether a part had made layers when it was saved, and has yet to make them again."""
        now = self.state_dict()
        modules = (name for name, part in self.by_name.items() if isinstance(part, nn.Module))
        return any(state[name].keys() - now[name].keys() for name in modules)

    def load_state_dict(self, state: State) -> None:
        for name, part in self.by_name.items():
            lazy = {key: x for key, x in plugins.state_of(part).items() if _is_lazy(x)}
            plugins.load_state(part, lazy | state[name])


def _shapes(batch: Sample) -> dict[str, list[int]]:
    columns = {field.name: getattr(batch, field.name) for field in fields(batch)}
    return {name: list(x.shape) for name, x in columns.items() if isinstance(x, Tensor)}

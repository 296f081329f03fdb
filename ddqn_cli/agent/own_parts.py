"""The user's own parts of an update: a transform of the batch, a loss, and an auxiliary loss."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from ddqn_cli import plugins
from ddqn_cli.agent import losses
from ddqn_cli.agent.networks import Prediction, QNetwork
from ddqn_cli.agent.objectives import Losses
from ddqn_cli.agent.parts import Part
from ddqn_cli.agent.targets import Sample
from ddqn_cli.config.settings import Settings
from ddqn_cli.errors import UsageError
from ddqn_cli.guarded import Guarded
from ddqn_cli.types import State


class _OwnPart(Part):
    """A function or an object. If it is a module, its weights are trained."""

    section: str
    called_with: tuple[str, ...]

    def __init__(self, settings: Settings, online: QNetwork, target: QNetwork) -> None:
        super().__init__(settings, online, target)
        name, named = self.section, getattr(settings, self.section)
        own = plugins.make_callable(named.path, name, self._sizes(), self.called_with, named.kwargs)
        self._module = own.to(online.device) if isinstance(own, nn.Module) else None
        self._own = Guarded(f"{name}.path={named.path}", own)

    @classmethod
    def is_wanted(cls, settings: Settings) -> bool:
        return bool(getattr(settings, cls.section).path)

    def _sizes(self) -> tuple[int, ...]:
        """What a class is constructed with."""
        return ()

    def weights(self) -> list[nn.Parameter]:
        found = () if self._module is None else self._module.parameters()
        return [weight for weight in found if not is_lazy(weight)]

    def lacks_layers_of(self, state: State) -> bool:
        return self._module is not None and bool(state.keys() - self.state_dict().keys())

    def figures(self) -> dict[str, float]:
        return self._own.figures()

    def state_dict(self) -> State:
        return {key: x for key, x in self._own.state_dict().items() if not is_lazy(x)}

    def load_state_dict(self, state: State) -> None:
        lazy = {key: x for key, x in self._own.state_dict().items() if is_lazy(x)}
        self._own.load_state_dict(lazy | state)


class OwnTransform(_OwnPart):
    section, called_with = "transform", ("batch",)

    def transform(self, batch: Sample) -> Sample:
        shapes, result = _shapes(batch), self._own(batch)
        if not isinstance(result, Sample) or _shapes(result) != shapes:
            found = _shapes(result) if isinstance(result, Sample) else type(result).__name__
            raise UsageError(
                f"{self._own.culprit} must return a batch, as dataclasses.replace(batch, obs=...) "
                f"does, with the shapes that it was given: {shapes}. It returned {found}."
            )
        return result


class OwnAuxiliary(_OwnPart):
    section, called_with = "aux", ("batch", "features", "online", "target")

    def _sizes(self) -> tuple[int, ...]:
        return self.online.dense.shared_size, len(self.online.task.actions)

    def loss(self, batch: Sample, prediction: Prediction | None) -> Tensor:
        """Losses for each transition are weighted and averaged, as the recipe's own are."""
        features = (prediction or self.online.predict(batch.obs)).features
        loss = self._own(batch, features, self.online, self.target)
        if not isinstance(loss, Tensor) or loss.shape not in ((), batch.weight.shape):
            raise UsageError(
                f"{self._own.culprit} must return a tensor with one loss, or with one for each "
                f"transition, of shape {list(batch.weight.shape)}. It returned {_shape(loss)}."
            )
        return (batch.weight * loss).mean() if loss.ndim else loss


class OwnLoss(_OwnPart):
    """It takes the place of the `Objective`, and makes its own target and prediction."""

    section, called_with = "loss", ("batch", "online", "target")

    def target_of(self, batch: Sample) -> Tensor:
        """The present Q-values [B] stand in, since the loss does not tell its target."""
        return self.online(batch.obs).gather(1, batch.action.unsqueeze(1)).squeeze(1)

    def predict(self, batch: Sample) -> None:
        return None

    def losses(self, batch: Sample, q: Tensor, prediction: None) -> Losses:
        with _masked(batch, self.online, self.target):
            result = self._own(batch, self.online, self.target)
        each, errors = result if isinstance(result, tuple) else (result, result)
        if not all(isinstance(x, Tensor) and x.shape == q.shape for x in (each, errors)):
            raise UsageError(
                f"{self._own.culprit} must return a loss for each transition, of shape "
                f"{list(q.shape)}, or those and their TD errors. Do not average them. "
                f"Its losses were {_shape(each)}."
            )
        errors = errors.detach().abs().to(torch.float32)
        return Losses(each, q, errors, errors, targets=q)


@contextmanager
def _masked(batch: Sample, *networks: QNetwork) -> Iterator[None]:
    """Within, an illegal action in `batch.next_obs` has the value -inf, so no maximum takes it."""

    def hook(_: object, inputs: tuple[Tensor, ...], q: Tensor) -> Tensor:
        return losses.legal_only(q, batch.next_mask) if inputs[0] is batch.next_obs else q

    with ExitStack() as stack:
        for network in networks:
            stack.enter_context(network.register_forward_hook(hook))
        yield


def _shape(result: object) -> object:
    return list(result.shape) if isinstance(result, Tensor) else type(result).__name__


def _shapes(batch: Sample) -> dict[str, list[int]]:
    columns = {field.name: getattr(batch, field.name) for field in fields(batch)}
    return {name: list(x.shape) for name, x in columns.items() if isinstance(x, Tensor)}

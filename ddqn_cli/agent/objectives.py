"""What an update minimises: the settings' target and loss, or the user's own."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ddqn_cli import plugins
from ddqn_cli.agent import losses, targets
from ddqn_cli.agent.heads import Target
from ddqn_cli.agent.networks import Prediction, QNetwork
from ddqn_cli.agent.side_thread import SideThread
from ddqn_cli.agent.targets import Sample
from ddqn_cli.config.settings import AgentSettings
from ddqn_cli.errors import UsageError


class LossOutput(NamedTuple):
    """For each transition [B]. Only the losses carry a gradient."""

    losses: Tensor
    q: Tensor
    td_errors: Tensor  # their sizes
    priorities: Tensor
    targets: Tensor  # the values that q is pulled towards
    prediction: Prediction | None = None  # for `obs`, with a gradient too


class Objective:
    def __init__(self, agent: AgentSettings, side: SideThread) -> None:
        self._agent, self._side = agent, side
        self._target = _target_function(agent)
        clips_errors = agent.head == "q" and agent.loss == "huber"
        self._weighs_first = clips_errors and agent.weigh_before_clip

    def __call__(self, batch: Sample, online: QNetwork, target_network: QNetwork) -> LossOutput:
        target, prediction = self._side.both(
            torch.no_grad()(lambda: self._target(batch, online, target_network)),
            lambda: online.train().predict(batch.obs),
        )
        outputs, fractions, _ = prediction
        head, taken = online.head, losses.take_actions(outputs, batch.action)
        if share := self._agent.advantage_learning:
            every_q = head.mean(head.values(outputs.detach()))
            target = targets.with_advantage_learning(
                target, batch, every_q, share, head.reward_unit
            )
        with torch.no_grad():
            q = head.mean(head.values(taken))
            wanted = target.reward + target.discount * head.mean(target.next_values)
            errors = (q - wanted).abs()
        if self._weighs_first:
            each = losses.huber_of_weighted(taken.squeeze(1), wanted, batch.weight)
        else:
            each = head.losses(taken, fractions, target)
        priorities = each.detach() if head.distributional else errors
        return LossOutput(each, q, errors, priorities, wanted, prediction)


def _target_function(agent: AgentSettings) -> Callable[[Sample, QNetwork, QNetwork], Target]:
    if agent.munchausen:
        temperature, alpha = agent.munchausen_temperature, agent.munchausen_alpha
        return functools.partial(targets.munchausen_target, temperature=temperature, alpha=alpha)
    return targets.double_dqn_target if agent.double else targets.dqn_target


class CustomObjective:
    """`loss(batch, online, target)`: a function, or an instance of a class."""

    def __init__(self, path: str, loss: Callable[..., Any]) -> None:
        self._path, self._loss = path, loss

    def __call__(self, batch: Sample, online: QNetwork, target_network: QNetwork) -> LossOutput:
        with torch.no_grad():
            q = online(batch.obs).gather(1, batch.action.unsqueeze(1)).squeeze(1)
        with _masked(batch, online, target_network), plugins.blamed(f"loss.path={self._path}"):
            result = self._loss(batch, online.train(), target_network)
        each, errors = result if isinstance(result, tuple) else (result, result)
        if not all(isinstance(x, Tensor) and x.shape == q.shape for x in (each, errors)):
            found = list(each.shape) if isinstance(each, Tensor) else type(each).__name__
            raise UsageError(
                f"loss.path={self._path} must return a loss for each transition, of shape "
                f"{list(q.shape)}, or those and their TD errors. Do not average them. "
                f"Its losses were {found}."
            )
        errors = errors.detach().abs().float()
        return LossOutput(each, q, errors, errors, targets=q)


@contextmanager
def _masked(batch: Sample, *networks: QNetwork) -> Iterator[None]:
    """Within, an illegal action in `batch.next_obs` has the value -inf, so no maximum takes it."""

    def hook(_: object, inputs: tuple[Tensor, ...], q: Tensor) -> Tensor:
        return losses.legal_only(q, batch.next_mask) if inputs[0] is batch.next_obs else q

    with ExitStack() as stack:
        for network in networks:
            stack.enter_context(network.register_forward_hook(hook))
        yield

"""Optimisers by name: those of `torch.optim`, DeepMind's RMSProp, and the user's own."""

import inspect
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from ddqn_cli import plugins
from ddqn_cli.config.secrets import redacted, scrubbed
from ddqn_cli.config.settings import OptimSettings
from ddqn_cli.devices import explain_failure
from ddqn_cli.errors import UsageError, did_you_mean
from ddqn_cli.types import State

_UNSUITABLE = {
    "LBFGS": "it needs a loss that stays the same from step to step",
    "SparseAdam": "it needs sparse gradients",
    "Muon": "it takes only matrices, and a network has biases too",
}


class DeepMindRMSprop(Optimizer):
    """Centred RMSProp with `eps` inside the root, which no setting of torch's RMSprop gives."""

    def __init__(
        self, params: Iterable[Tensor], lr: float, decay: float = 0.95, eps: float = 0.01 / 32**2
    ) -> None:
        if not (0 <= decay < 1 and eps > 0):
            raise ValueError("decay must be from 0 to below 1, and eps above 0")
        super().__init__(params, {"lr": lr, "decay": decay, "eps": eps})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            for weight in weights:
                if not (state := self.state[weight]):
                    state.update(mean=torch.zeros_like(weight), square=torch.zeros_like(weight))
            grads = [weight.grad for weight in weights]
            means = [self.state[weight]["mean"] for weight in weights]
            squares = [self.state[weight]["square"] for weight in weights]

            torch._foreach_lerp_(means, grads, 1 - group["decay"])
            torch._foreach_mul_(squares, group["decay"])
            torch._foreach_addcmul_(squares, grads, grads, 1 - group["decay"])
            spreads = torch._foreach_addcmul(squares, means, means, -1)
            torch._foreach_clamp_min_(spreads, 0)  # rounding can leave a variance below zero
            torch._foreach_add_(spreads, group["eps"])
            torch._foreach_sqrt_(spreads)
            if isinstance(group["lr"], Tensor):  # in a CUDA graph, which would fix a number
                torch._foreach_div_(spreads, group["lr"])
                torch._foreach_addcdiv_(weights, grads, spreads, -1)
            else:
                torch._foreach_addcdiv_(weights, grads, spreads, -group["lr"])


def make_optimizer(
    weights: Sequence[Tensor],
    settings: OptimSettings,
    undecayed: Sequence[Tensor] = (),
    capturable: bool = False,
) -> Optimizer:
    """An optimiser of `weights` and `undecayed`, whose weight decay spares the latter."""
    kind = _users_own(settings.path) if settings.path else _find(settings.name)
    accepted = inspect.signature(kind).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in accepted.values())
    arguments: dict[str, Any] = {"lr": max(rate for _, rate in settings.lr)}
    # Recipes set these two, and they must not stand in the way of optim.name=SGD.
    if settings.eps is not None and "eps" in accepted and kind is not torch.optim.Adafactor:
        arguments["eps"] = settings.eps
    if settings.weight_decay is not None and "weight_decay" in accepted:
        arguments["weight_decay"] = settings.weight_decay
    fusable = kind in (torch.optim.Adam, torch.optim.AdamW) and not weights[0].is_meta
    if fusable and "foreach" not in settings.kwargs:
        arguments |= {"fused": True, "capturable": capturable}
    arguments |= plugins.arguments_for(plugins.kinds_of(kind), "optim", settings.kwargs)

    if "lr" in settings.kwargs:
        raise UsageError("The learning rate is optim.lr, not optim.kwargs.lr.")
    if unknown := [name for name in arguments if name not in accepted and not takes_any]:
        hint = did_you_mean(unknown[0], accepted)
        raise UsageError(f"The optimiser {kind.__name__} has no argument {unknown[0]}.{hint}")
    try:
        # Some arguments are first looked at in a step, so one is tried now, on a stand-in.
        trial = weights[0].new_zeros(2, 2).requires_grad_()
        trial.grad = torch.ones_like(trial)
        with warnings.catch_warnings(action="ignore"):  # that a capturable step is not captured
            kind([trial], **arguments).step()
    except (TypeError, ValueError, RuntimeError, AssertionError, IndexError) as error:
        if explain_failure(error):
            raise
        refusal = f"{kind.__name__} refuses optim.kwargs={redacted(settings.kwargs)}: {error}"
        raise UsageError(scrubbed(refusal)) from None
    groups: list[dict[str, Any]] = [{"params": weights}]
    if undecayed:
        groups.append({"params": undecayed, "weight_decay": 0})
    return kind(groups, **arguments)


def is_capturable(optimizer: Optimizer, device: torch.device) -> bool:
    """Whether a graph can hold its step, with the rate as a tensor. A CPU's must round the same."""
    is_fused_adam = (
        isinstance(optimizer, torch.optim.Adam | torch.optim.AdamW) and optimizer.defaults["fused"]
    )
    return bool(is_fused_adam) or (isinstance(optimizer, DeepMindRMSprop) and device.type != "cpu")


def _users_own(path: str) -> type[Optimizer]:
    kind = plugins.load(path, "optim.name")
    if not (isinstance(kind, type) and issubclass(kind, Optimizer)):
        raise UsageError(f"optim.name={path} must name a subclass of torch.optim.Optimizer.")
    return kind


def _find(name: str) -> type[Optimizer]:
    kinds: dict[str, type[Optimizer]] = {"DeepMindRMSprop": DeepMindRMSprop}
    for kind in vars(torch.optim).values():
        if isinstance(kind, type) and issubclass(kind, Optimizer) and kind is not Optimizer:
            kinds[kind.__name__] = kind
    for known, kind in kinds.items():
        if known.lower() == name.lower():
            if known in _UNSUITABLE:
                raise UsageError(f"optim.name={name} cannot train a DQN: {_UNSUITABLE[known]}.")
            return kind
    choices = ", ".join(sorted(kinds.keys() - _UNSUITABLE.keys()))
    raise UsageError(
        f"There is no optimiser {name}.{did_you_mean(name, kinds)} Choices: {choices}."
    )


def optimizer_state(optimizer: Optimizer, is_own: bool) -> State:
    """Of a shipped optimiser, the moments alone. The rest follows from the settings and device."""
    whole = optimizer.state_dict()
    return whole if is_own else {str(index): x for index, x in whole["state"].items()}


def load_optimizer_state(optimizer: Optimizer, saved: State, is_own: bool) -> None:
    if not is_own:
        saved = optimizer.state_dict() | {"state": {int(index): x for index, x in saved.items()}}
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    numbered = {index: x for index, x in saved["state"].items() if isinstance(index, int)}
    laid_out = {
        index: {name: _laid_out_like(weights[index], x) for name, x in moments.items()}
        for index, moments in numbered.items()
    }
    optimizer.load_state_dict(saved | {"state": saved["state"] | laid_out})
    for index, moments in laid_out.items():  # PyTorch has cast each to its weight's type
        loaded = optimizer.state[weights[index]]
        for name, moment in moments.items():
            if is_own and isinstance(moment, Tensor):
                loaded[name] = moment.to(loaded[name].device)


def _laid_out_like(weight: Tensor, moment: object) -> object:
    # Files hold contiguous tensors, and a fused step walks a weight and its moments as flat memory.
    if isinstance(moment, Tensor) and moment.shape == weight.shape:
        return torch.empty_like(weight, dtype=moment.dtype).copy_(moment)
    return moment

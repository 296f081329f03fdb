"""Fitted Q evaluation, linear in fixed features. Shapes: N steps, F features, K weightings."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_RIDGE = 300.0
_BIAS = 30.0  # a constant feature, so large that the ridge spares it
_LONGEST = 500  # steps that are worked out; each later one adds as much as the last of those

_Groups = dict[int, tuple[Tensor, Tensor]]  # for each action, its rows and their features


class Choices(NamedTuple):
    features: Tensor  # [N, F] of a state
    action: Tensor  # [N]


def fitted_q(
    logged: Choices,
    after: Choices,
    first: Choices,
    reward: Tensor,
    goes_on: Tensor,
    weights: Tensor,
    horizon: int,
) -> Tensor:
    """The undiscounted scores [first states, K] of a policy that chooses so `after` each step.

    Each pass adds one step. It is a ridge regression for all actions together, and then one for
    each on what is left, so an action with few steps gets about the usual value.
    """
    centre, spread = logged.features.mean(dim=0), logged.features.std(0, correction=0).mean() + 1e-6

    def grouped(choices: Choices) -> _Groups:
        x = functional.pad((choices.features - centre) / spread, (0, 1), value=_BIAS)
        rows = {a: (choices.action == a).nonzero()[:, 0] for a in choices.action.unique().tolist()}
        return {action: (own, x[own]) for action, own in rows.items()}

    taken, chosen, starts = map(grouped, (logged, after, first))
    grams = {
        action: torch.stack([(x * w[:, None]).T @ x for w in weights[rows].T]).double()
        for action, (rows, x) in taken.items()
    }  # each [K, F, F]
    eye = torch.eye(len(centre) + 1)
    inverse = torch.linalg.inv(sum(grams.values()) + eye)
    inverses = {action: torch.linalg.inv(gram + _RIDGE * eye) for action, gram in grams.items()}
    value = torch.zeros_like(weights)
    score = before = torch.zeros(weights.shape[1])
    for _ in range(min(horizon, _LONGEST)):
        y = reward[:, None] + goes_on[:, None] * value
        level, bounds = y.mean(dim=0), y.aminmax(dim=0)
        weighted = weights * (y - level)
        sums = {a: (weighted[rows].T @ x).double()[..., None] for a, (rows, x) in taken.items()}
        shared = inverse @ sum(sums.values())
        own = {a: shared + inverses[a] @ (sums[a] - grams[a] @ shared) for a in taken}
        value, at_first = (
            (level + _predicted(groups, own, shared)).clamp(*bounds) for groups in (chosen, starts)
        )
        before, score = score, at_first
    return score + (score - before) * max(horizon - _LONGEST, 0)


def _predicted(groups: _Groups, own: dict[int, Tensor], shared: Tensor) -> Tensor:
    """[N, K], from each action's coefficients [K, F, 1]."""
    found = torch.empty(sum(len(rows) for rows, _ in groups.values()), len(shared))
    for action, (rows, x) in groups.items():
        found[rows] = x @ own.get(action, shared)[..., 0].T.float()
    return found

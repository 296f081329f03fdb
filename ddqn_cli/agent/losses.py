"""The maths of an update, as pure functions. Shapes: B batch, A actions, N atoms or quantiles."""

import torch
from torch import Tensor
from torch.nn import functional


def take_actions(outputs: Tensor, actions: Tensor) -> Tensor:
    """The outputs [B, N] of one action [B] each, from those of all [B, A, N]."""
    return outputs.gather(1, actions.view(-1, 1, 1).expand(-1, 1, outputs.shape[2])).squeeze(1)


def legal_only(q: Tensor, mask: Tensor | None) -> Tensor:
    """q [B, A], with -inf for each action that the mask [B, A] forbids."""
    return q if mask is None else q.masked_fill(~mask, -torch.inf)


def soft_value(q: Tensor, values: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    """The mean [B, N] of values [B, A, N] under the softmax of q [B, A], and its entropy [B].

    The entropy is multiplied by the temperature.
    """
    log_policy = functional.log_softmax(q / temperature, dim=1)
    policy = log_policy.exp()
    entropy = -(policy * log_policy.nan_to_num(neginf=0)).sum(dim=1)
    return (policy.unsqueeze(2) * values).sum(dim=1), temperature * entropy


def munchausen_bonus(q: Tensor, actions: Tensor, temperature: float, alpha: float) -> Tensor:
    """A penalty [B] on actions that the softmax of q [B, A] shuns (Vieillard et al. 2020)."""
    log_policy = functional.log_softmax(q / temperature, dim=1)
    taken = log_policy.gather(1, actions.unsqueeze(1)).squeeze(1)
    return alpha * (temperature * taken).clamp(-1, 0)


def huber(prediction: Tensor, target: Tensor) -> Tensor:
    """Losses whose slope is the error clipped to [-1, 1]: DQN's error clipping."""
    return functional.huber_loss(prediction, target, reduction="none")


def huber_of_weighted(prediction: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Losses whose slope, once they are multiplied by `weight`, is the weighted error clipped.

    This is the order of DQN Zoo's prioritized agent. `huber` clips the error before it is weighted.
    """
    return huber(weight * prediction, weight * target) / weight.square()


def squared(prediction: Tensor, target: Tensor) -> Tensor:
    return functional.mse_loss(prediction, target, reduction="none")


def hl_gauss(values: Tensor, edges: Tensor, deviation: float) -> Tensor:
    """The shares [B, N] of a normal curve about each value [B] that lie between edges [N + 1]."""
    below = torch.special.ndtr((edges - values.clamp(edges[0], edges[-1])[:, None]) / deviation)
    return below.diff(dim=1) / (below[:, -1:] - below[:, :1])


def interpolated(values: Tensor, knots: Tensor, rows: Tensor) -> Tensor:
    """For each value [B], the mix [B, N] of the rows [K, N] of the two knots [K] around it."""
    upper = torch.bucketize(values, knots).clamp_(1, len(knots) - 1)
    lower = upper - 1
    below = knots[lower]
    share = ((values - below) / (knots[upper] - below)).clamp_(0, 1)
    return rows[lower].lerp_(rows[upper], share.unsqueeze(1))


def project(returns: Tensor, probabilities: Tensor, atoms: Tensor) -> Tensor:
    """The distribution [B, N] on `atoms` that shares each return [B, N] between its neighbours."""
    last = len(atoms) - 1
    place = ((returns - atoms[0]) / (atoms[-1] - atoms[0]) * last).clamp(0, last)
    # The upper atom is the lower plus one. With a ceiling, a return on an atom would be lost.
    lower = place.nan_to_num().floor().clamp(max=last - 1)
    upper_share, index = place - lower, lower.long()
    projected = torch.zeros_like(probabilities)
    projected.scatter_add_(1, index, probabilities * (1 - upper_share))
    return projected.scatter_add_(1, index + 1, probabilities * upper_share)


def quantile_huber(quantiles: Tensor, fractions: Tensor, samples: Tensor) -> Tensor:
    """Losses [B] of quantiles [B, N] at fractions [B, N], against samples [B, N'] of the target."""
    each, against = torch.broadcast_tensors(quantiles.unsqueeze(2), samples.unsqueeze(1))
    weight = torch.where(against < each, 1 - fractions.unsqueeze(2), fractions.unsqueeze(2))
    return (weight * huber(each, against)).mean(dim=2).sum(dim=1)

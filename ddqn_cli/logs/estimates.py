"""What a log alone can say of a policy."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ddqn_cli.agent.losses import legal_only
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.logs.fitted_q import Choices, fitted_q
from ddqn_cli.logs.log import Log
from ddqn_cli.types import Array

_MOST_STEPS, _MOST_CHECKED, _BATCH = 30_000, 1000, 512
_NEIGHBOURS = 50
_REPLICATES, _STRETCHES = 10, 100
_STUDENT = 2.26  # deviations that hold 95%, if ten replicates measure them


class Estimates(NamedTuple):
    agreement: float  # the share of held-out steps at which the policy does what the log did
    uncovered: float  # the share at which none of the most similar logged steps did what it does
    estimate: float  # of the policy's score
    low: float
    high: float
    log_score: float
    horizon: int  # the longest logged episode, at which the estimate stops


def estimate(network: QNetwork, log: Log, rng: np.random.Generator) -> Estimates:
    """The interval spans the fits to all steps and to the held-out ones, and a bootstrap's error.

    The policy has learned the luck of the other steps, so only the held-out ones can show that.
    """
    steps, horizon = log.steps, int(log.steps.lengths.max())

    def drawn(among: Array, most: int) -> Array:
        return np.sort(rng.choice(among, min(most, len(among)), replace=False))

    rows = drawn(np.flatnonzero(steps.playable), _MOST_STEPS)
    is_held_out, goes_on = log.is_held_out[rows], ~steps.terminated[rows]
    is_checked = is_held_out if is_held_out.any() else ~is_held_out  # of a few rows, none is
    (now, inputs), (after, _), (first, _) = (
        _look(network, log, each)
        for each in (rows, rows + goes_on, drawn(steps.starts, _MOST_CHECKED))
    )
    taken = torch.from_numpy(log.action[rows]).long()

    some = drawn(np.flatnonzero(is_checked), _MOST_CHECKED)
    distances = torch.cdist(inputs[some], inputs[~is_held_out])
    nearest = distances.topk(min(_NEIGHBOURS, distances.shape[1]), largest=False).indices
    is_covered = (taken[~is_held_out][nearest] == now.action[some, None]).any(dim=1)

    stretch = np.arange(len(rows)) * _STRETCHES // len(rows)
    redrawn = rng.exponential(size=(_STRETCHES, _REPLICATES))[stretch]
    weights = np.column_stack([np.ones(len(rows)), is_checked, redrawn]).astype(np.float32)
    reward, more, weighted = map(torch.from_numpy, (steps.reward[rows], goes_on, weights))
    logged = now._replace(action=taken)
    each = fitted_q(logged, after, first, reward, more, weighted, horizon).numpy()
    scores = each.mean(axis=0)
    margin = _STUDENT * np.sqrt(scores[2:].var(ddof=1) + each[:, 0].var() / len(each))
    return Estimates(
        agreement=(now.action == taken)[is_checked].double().mean().item(),
        uncovered=(~is_covered).double().mean().item(),
        estimate=float(scores[0]),
        low=float(scores[:2].min() - margin),
        high=float(scores[:2].max() + margin),
        log_score=float(steps.returns.mean()),
        horizon=horizon,
    )


@torch.no_grad()
def _look(network: QNetwork, log: Log, rows: Array) -> tuple[Choices, Tensor]:
    """What the policy does at these rows, and the numbers by which they are alike."""
    parts, masks = [], log.steps.masks
    for batch in np.array_split(rows, -(-len(rows) // _BATCH)):
        scaled = network.input(log.stacks(batch))
        prediction = network.predict(scaled)
        q, features = network.to_choose_by(prediction).cpu(), prediction.features.cpu()
        action = legal_only(q, None if masks is None else torch.from_numpy(masks[batch])).argmax(1)
        parts.append((features, action, scaled.cpu() if scaled.ndim == 2 else features))
    features, action, inputs = map(torch.cat, zip(*parts, strict=True))
    return Choices(features, action), inputs

"""What a policy's decisions rest on, found by changing what it sees."""

from typing import NamedTuple

import numpy as np

from ddqn_cli.agent.policy import GreedyPolicy
from ddqn_cli.explain.names import Input
from ddqn_cli.explain.visits import Visits, actions_of, differ
from ddqn_cli.types import Array, TaskSpec

_MOST_STATES, _FEWEST_STATES, _DECISIONS = 2000, 100, 200_000  # the last is over all inputs
_PATCHES = 14  # along each side of a picture


class Importance(NamedTuple):
    """The share of decisions that change when an input has its value from another state."""

    input: Input
    overall: float
    by_choice: dict[str, float]


def importances(policy: GreedyPolicy, visits: Visits, rng: np.random.Generator) -> list[Importance]:
    """From the most important input down."""
    count = np.clip(_DECISIONS // max(len(visits.inputs), 1), _FEWEST_STATES, _MOST_STATES)
    rows = rng.permutation(len(visits.obs))[:count]
    obs, masks = visits.obs[rows], None if visits.masks is None else visits.masks[rows]
    before, found = actions_of(policy, obs, masks), []
    for each in visits.inputs:
        changed = obs.copy()
        changed[:, each.columns] = np.roll(obs[:, each.columns], 1, axis=0)
        after = before if np.array_equal(changed, obs) else actions_of(policy, changed, masks)
        choices = visits.choices(np.concatenate([before, after]))
        by_choice = {name: float(differ(*np.split(x, 2)).mean()) for name, x in choices.items()}
        found.append(Importance(each, float(differ(before, after).mean()), by_choice))
    return sorted(found, key=lambda each: -each.overall)


def saliency(policy: GreedyPolicy, obs: Array, legal: Array | slice, usual: Array) -> Array:
    """How far the Q-values of `obs` [..., stack] move when a patch is as in the frame `usual`.

    The result has the picture's height and width.
    """
    task = policy.network.task
    picture = task.parts[0] if task.parts else task
    rows, columns = (np.arange(x) * min(x, _PATCHES) // x for x in picture.frame_shape[:2])
    patch_of = rows[:, None] * (columns[-1] + 1) + columns
    # A frame begins with its picture's pixels, one after the other.
    per_pixel = (picture.frame_bytes if task.parts else usual.size) // patch_of.size
    owner = np.full(usual.size, -1)
    owner[: patch_of.size * per_pixel] = patch_of.repeat(per_pixel)
    hidden = owner.reshape(usual.shape) == np.arange(patch_of.max() + 1).reshape(
        -1, *[1] * usual.ndim
    )
    q = policy.act(
        np.concatenate([obs[None], np.where(hidden[..., None], usual[..., None], obs)])
    ).q
    return np.linalg.norm(q[1:, legal] - q[0, legal], axis=1)[patch_of]


def usual_frame(task: TaskSpec, obs: Array) -> Array:
    """Each pixel's median, which is the picture without what moves."""
    medians = [np.median(x, axis=0).astype(x.dtype) for x in task.unpack(obs[..., -1])]
    return np.concatenate([x.ravel().view(np.uint8) for x in medians]) if task.parts else medians[0]

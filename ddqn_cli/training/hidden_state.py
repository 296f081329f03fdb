"""Whether the replay shows that an observation leaves out something that its episode has shown.

Two small networks learn to predict each step's reward, and how its observation changes. One is
given the observation and the action, and the other the episode's history too.
"""

import numpy as np
import torch
from torch import Tensor, nn

from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.seeding import seeded_globals
from ddqn_cli.types import Array

_FEWEST_STEPS, _MOST_STEPS, _MOST_INPUTS = 5000, 30_000, 200
_WINDOW, _DECAYS = 3, (0.9, 1.0)
_UPDATES, _BATCH, _WIDTH = 600, 256, 64
_FEWEST_EVENTS = 50  # held-out steps at which a number is not its usual self
# The share of a number's variance that the observation must leave, and history may leave of that.
_LEFT_BY_OBSERVATION, _LEFT_BY_HISTORY = 0.5, 0.5


def what_history_predicts(replay: ReplayBuffer) -> str | None:
    """`rewards` or `observations`, if it does so much better. Pictures are not looked into."""
    task = replay.layout.task
    inputs = sum(np.prod(part.frame_shape) for part in task.parts or [task]) + len(task.actions)
    if len(replay) < _FEWEST_STEPS or inputs > _MOST_INPUTS:
        return None
    episodes = _episodes(replay)
    if len(episodes) < 10:
        return None
    present, history, outcomes = (torch.tensor(np.vstack(x)) for x in zip(*episodes, strict=True))
    lengths = [len(episode[0]) for episode in episodes]
    is_held_out = torch.tensor(np.repeat(np.arange(len(episodes)) % 4 == 0, lengths))
    with seeded_globals(np.random.default_rng(0)):
        without = _errors(present, outcomes, is_held_out)
        with_history = _errors(torch.cat([present, history], dim=1), outcomes, is_held_out)
    events = (outcomes != outcomes.median(dim=0).values)[is_held_out].sum(dim=0)
    is_better = (without > _LEFT_BY_OBSERVATION) & (with_history < _LEFT_BY_HISTORY * without)
    is_better &= events >= _FEWEST_EVENTS
    return "rewards" if is_better[0] else "observations" if is_better.any() else None


def _episodes(replay: ReplayBuffer) -> list[tuple[Array, Array, Array]]:
    """The `_steps` of the newest episodes whose beginnings are held."""
    task, found = replay.layout.task, []
    blocks = list(replay.blocks(replay.written - _MOST_STEPS // replay.layout.lanes))
    for lane in range(replay.layout.lanes):
        frames = np.concatenate([block.frames for block in blocks if block.lane == lane])
        rows = np.concatenate([block.rows for block in blocks if block.lane == lane])
        seen = np.hstack([part.reshape(len(rows), -1) for part in task.unpack(frames)])
        starts = np.flatnonzero(rows["age"] == 0)
        for each in zip(np.split(seen, starts)[1:], np.split(rows, starts)[1:], strict=True):
            found.append(_steps(*each, len(task.actions), task.frame_stack))
    return found


def _steps(seen: Array, rows: Array, actions: int, stack: int) -> tuple[Array, Array, Array]:
    """For each step of an episode: what is present, what came before, and what came of it."""
    from scipy.signal import lfilter  # a slow import, which few runs need

    seen, reward = seen.astype(np.float64), rows["reward"][:, None]
    taken = np.eye(actions)[rows["action"].reshape(len(rows), -1)].sum(axis=1)
    present = np.hstack([taken, *(_earlier(seen, steps) for steps in range(stack))])
    step = np.hstack([seen, taken, reward])
    sums = [lfilter([0, 1], [1, -decay], step, axis=0) for decay in _DECAYS]
    moves = [seen - _earlier(seen, 1), seen[:1].repeat(len(seen), axis=0)]
    window = [lfilter([0] * lag + [1], [1], step, axis=0) for lag in range(1, _WINDOW + 1)]
    outcomes = np.hstack([reward, np.diff(seen, axis=0, append=seen[-1:])])
    is_whole = rows["terminated"] | (np.arange(len(rows)) < len(rows) - 1)
    return present[is_whole], np.hstack(sums + moves + window)[is_whole], outcomes[is_whole]


def _earlier(values: Array, steps: int) -> Array:
    return values[np.maximum(np.arange(len(values)) - steps, 0)]


def _errors(inputs: Tensor, outcomes: Tensor, is_held_out: Tensor) -> Tensor:
    """The share of each outcome's variance that a network fails to predict, in other episodes."""
    inputs, outcomes = (((x - x.mean(0)) / (x.std(0) + 1e-12)).float() for x in (inputs, outcomes))
    network = nn.Sequential(nn.Linear(inputs.shape[1], _WIDTH), nn.ReLU())
    network.extend([nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, outcomes.shape[1])])
    optimizer, known = torch.optim.Adam(network.parameters(), 3e-3), (~is_held_out).nonzero()[:, 0]
    for batch in known[torch.randint(len(known), (_UPDATES, _BATCH))]:
        optimizer.zero_grad()
        (network(inputs[batch]) - outcomes[batch]).square().mean().backward()
        optimizer.step()
    with torch.no_grad():
        return (network(inputs[is_held_out]) - outcomes[is_held_out]).square().mean(dim=0)

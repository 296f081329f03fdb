"""Whole games with a frozen policy."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ddqn_cli.agent.actor import greedy_actions
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.envs.lanes import Lane, observe
from ddqn_cli.records import Episode, Evaluation


def play(
    network: QNetwork,
    lanes: Sequence[Lane],
    rng: np.random.Generator,
    *,
    epsilon: float,
    episodes: int = 0,
    frames: int = 0,
    on_step: Callable[[int], None] = lambda games_done: None,
) -> Evaluation:
    """Begin games until there are `episodes`, or the finished ones hold `frames`; 0 is no limit.

    Every game that begins is played to its end: taking the first to finish would favour short
    ones. Each has a generator of its own, so its luck does not depend on the other lanes.
    """
    results: dict[int, Episode] = {}
    playing: dict[Lane, tuple[int, np.random.Generator]] = {}
    begun = played = 0
    while True:
        for lane in lanes:
            wanted = begun < (episodes or math.inf) and played < (frames or math.inf)
            if wanted and lane not in playing:
                (luck,) = rng.spawn(1)
                lane.start(int(luck.integers(2**63)))
                playing[lane] = (begun, luck)
                begun += 1
        if not playing:
            return Evaluation([results[number] for number in range(begun)])

        on_step(len(results))
        actions = greedy_actions(network, observe(list(playing))).tolist()
        for (lane, (number, luck)), action in zip(list(playing.items()), actions, strict=True):
            if luck.random() < epsilon:
                action = int(luck.integers(len(lane.task.actions)))
            if episode := lane.step(action).episode:
                results[number] = episode
                played += episode.length
                del playing[lane]

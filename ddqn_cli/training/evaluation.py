"""Whole episodes with a frozen policy: their scores, and how well it foresaw its returns."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ddqn_cli.agent.memory import Past, with_reward, with_step
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.agent.policy import Decision, GreedyPolicy
from ddqn_cli.config.units import counted, format_score
from ddqn_cli.envs.batch import Lane, Step, masks_of, observe
from ddqn_cli.envs.workers import Workers
from ddqn_cli.games.tally import describe_matches
from ddqn_cli.training.stuck import StuckWatch
from ddqn_cli.types import Action, Array, Episode


@dataclass(frozen=True)
class Evaluation:
    """The episodes that a frozen policy played; there is at least one."""

    episodes: Sequence[Episode]
    value_estimate: float  # the best Q-value, averaged over the states that they visited
    value_return: float  # the discounted return that followed, averaged likewise
    value_cut_off: float  # the share of that return which lay past a cap, and is only estimated
    seeds: Sequence[int]  # with which a lane began each episode

    @property
    def scores(self) -> list[float]:
        return [episode.score for episode in self.episodes]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores)

    def __str__(self) -> str:
        return describe_scores(self.summary())

    def summary(self, info: Sequence[str] = ()) -> dict[str, float]:
        """With the mean of each number that `info` names, over the episodes that gave it."""
        summary = {
            "episodes": len(self.episodes),
            "mean": self.mean,
            "std": statistics.pstdev(self.scores),
            "min": min(self.scores),
            "max": max(self.scores),
            "mean_length": statistics.fmean(episode.length for episode in self.episodes),
            "value_estimate": self.value_estimate,
            "value_return": self.value_return,
            "value_cut_off": self.value_cut_off,
            "capped": sum(episode.capped for episode in self.episodes),
        }
        if any(episode.success is not None for episode in self.episodes):
            successes = [bool(episode.success) for episode in self.episodes]
            summary["success_rate"] = statistics.fmean(successes)
        if stuck := sum(episode.stuck for episode in self.episodes):
            summary["stuck"] = stuck
        rows = [episode.logged(info) for episode in self.episodes]
        for column in dict.fromkeys(name for row in rows for name in row):
            summary[column] = statistics.fmean(row[column] for row in rows if column in row)
        return summary


class Outcome(Protocol):
    """What a run needs of an evaluation."""

    @property
    def mean(self) -> float: ...

    def summary(self, info: Sequence[str] = ()) -> dict[str, float]: ...


# Plays a network's evaluation for a frame count, calling back each step with the episodes finished.
Evaluator = Callable[[QNetwork, int, Callable[[int], None]], Outcome]


def describe_scores(summary: Mapping[str, float]) -> str:
    mean, std, low, high = (format_score(summary[key]) for key in ("mean", "std", "min", "max"))
    text = f"mean score {mean} over {counted(summary['episodes'], 'episode')}"
    text += f" (std {std}, from {low} to {high})"
    if "success_rate" in summary:
        text += f", {summary['success_rate']:.0%} successful"
    if stuck := summary.get("stuck", 0):
        text += f", of which {stuck} got stuck in a loop"
    if capped := (summary.get("capped") or 0) - stuck:
        text += f", of which env.max_episode_frames cut {capped} short"
    return text + describe_matches(summary)


class EpisodeObserver(Protocol):
    """Follows the first lane, which plays the first episode."""

    def on_choice(self, values: Array, action: Action) -> None: ...

    def on_episode_end(self) -> None: ...


@dataclass
class _Episode:
    number: int
    rng: np.random.Generator
    memory: Array  # [M]
    estimates: float = 0.0  # summed over its states
    steps: list[Step] = field(default_factory=list)


def play(
    network: QNetwork,
    lanes: Sequence[Lane],
    rng: np.random.Generator,
    *,
    epsilon: float,
    gamma: float,
    episodes: int = 0,
    frames: int = 0,
    on_step: Callable[[int], None] = lambda episodes_done: None,
    observer: EpisodeObserver | None = None,
    workers: Workers | None = None,
) -> Evaluation:
    """Begin episodes until there are `episodes`, or the finished ones hold `frames`; 0 is no limit.

    Every episode that begins is played to its end: taking the first to finish would favour short
    ones. Each has a generator of its own, so its randomness does not depend on the other lanes.
    A task may move on to its next case at each reset, so episode k follows k resets of its lane.
    """
    results: dict[int, Episode] = {}
    playing: dict[Lane, _Episode] = {}
    sums: list[tuple[float, float, float]] = []  # of estimates, returns and shares cut off
    seeds: list[int] = []
    begun = played = states = 0
    policy, resets = GreedyPolicy(network), dict.fromkeys(lanes, 0)
    blank = Past(network.memory).of(1)[0]
    stuck = StuckWatch(lambda: on_step(len(results)))
    while True:
        for lane in lanes:
            wanted = begun < (episodes or math.inf) and played < (frames or math.inf)
            if wanted and lane not in playing:
                (own,) = rng.spawn(1)
                for skipped in range(resets[lane], begun) if lane.settings.id else ():
                    lane.start(skipped)
                seeds.append(int(own.integers(2**63)))
                lane.start(seeds[-1])
                resets[lane] = begun + 1
                playing[lane] = _Episode(begun, own, blank)
                begun += 1
        if not playing:
            in_order = [results[number] for number in range(begun)]
            estimate, collected, cut_off = (math.fsum(x) / states for x in zip(*sums, strict=True))
            return Evaluation(in_order, estimate, collected, cut_off, seeds)

        on_step(len(results))
        best, values, memory, _ = _decide(policy, playing)
        actions = {
            lane: lane.random_action(episode.rng) if episode.rng.random() < epsilon else greedy
            for (lane, episode), greedy in zip(playing.items(), best.tolist(), strict=True)
        }
        if workers:
            workers.step_async([actions.get(lane) for lane in lanes])
        if observer and lanes[0] in playing:
            observer.on_choice(values[list(playing).index(lanes[0])], actions[lanes[0]])
        steps = {lane: lane.step(action) for lane, action in actions.items()}
        memory = with_step(memory, np.array([*actions.values()]))
        memory = with_reward(memory, np.array([step.reward for step in steps.values()]))
        for (lane, step), value, state in zip(
            steps.items(), values.max(1).tolist(), memory, strict=True
        ):
            episode = playing[lane]
            episode.estimates, episode.memory = episode.estimates + value, state
            loop = [] if epsilon or network.memory else stuck.loop_after(lane, actions[lane], step)
            if observer and lane is lanes[0] and (loop or step.episode):
                observer.on_episode_end()
            step = stuck.last_step(lane, loop) if loop else step
            episode.steps.append(step)
            if step.episode:
                rest = float(_decide(policy, {lane: episode}).q.max()) if step.truncated else 0.0
                sums.append((episode.estimates, *summed_returns(episode.steps, gamma, rest)))
                results[episode.number] = step.episode
                played, states = played + step.episode.length, states + len(episode.steps)
                del playing[lane]


def _decide(policy: GreedyPolicy, playing: dict[Lane, _Episode]) -> Decision:
    lanes, memory = list(playing), np.array([episode.memory for episode in playing.values()])
    return policy.act(observe(lanes), masks_of(lanes), memory)


def summed_returns(steps: Sequence[Step], gamma: float, rest: float) -> tuple[float, float]:
    """The discounted return from each state of an episode, and the weight of `rest`, summed.

    As in training, a return ends at a terminal step, and `rest` stands for what a cap cut off.
    """
    returns, weights, following, weight = 0.0, 0.0, rest, 1.0
    for step in reversed(steps):
        discount = 0.0 if step.terminated else gamma
        following, weight = step.reward + discount * following, discount * weight
        returns, weights = returns + following, weights + weight
    return returns, weights

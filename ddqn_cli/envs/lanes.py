"""Games in progress: their frame stacks, scores and limits, alone and stepped together."""

import time
import zlib
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddqn_cli.config import EnvSettings
from ddqn_cli.envs.game import Game, Outcome, Watcher
from ddqn_cli.envs.workers import Workers
from ddqn_cli.records import Array, Episode, State, Transitions, stack_frames


class Step(NamedTuple):
    reward: float  # as learned from
    terminated: bool
    truncated: bool
    episode: Episode | None  # if the game ended here


class Lane:
    """One game in progress, from `start` until a step returns its episode."""

    def __init__(self, game: Game, settings: EnvSettings) -> None:
        self._game, self._settings = game, settings
        self.task = game.task
        self._seed, self._actions = 0, array("i")

    def watch(self, watcher: Watcher) -> None:
        self._game.watchers.append(watcher)

    def start(self, seed: int) -> None:
        # Without a snapshot, only the game before can restore what a reset leaves as it was.
        self._before = (self._seed, [] if self._game.origin else self._actions)
        first = self._game.reset(seed)
        self.frames = [first.frame] * self._settings.frame_stack  # oldest first
        self._seed, self._lives = seed, first.lives
        self._actions = array("i")
        self._score = self._clipped_return = 0.0
        self._trace = self._first_trace(first)  # a checksum of every frame shown

    def _first_trace(self, first: Outcome) -> int:
        # An emulator that has loaded its origin shows nothing until it has stepped.
        return 0 if self._game.origin else zlib.crc32(first.frame.data)

    def step(self, action: int) -> Step:
        settings = self._settings
        outcome = self._game.step(action)
        self.frames = [*self.frames[1:], outcome.frame]
        self._actions.append(action)
        self._trace = zlib.crc32(outcome.frame.data, self._trace)
        clipped = max(-1.0, min(1.0, outcome.reward))
        self._score += outcome.reward
        self._clipped_return += clipped

        life_lost, self._lives = outcome.lives < self._lives, outcome.lives
        length = len(self._actions) * settings.frame_skip
        capped = outcome.truncated or 0 < settings.max_episode_frames <= length
        ended = outcome.game_over or capped
        return Step(
            reward=clipped if settings.clip_rewards else outcome.reward,
            terminated=outcome.game_over or (life_lost and settings.life_loss_terminal),
            truncated=capped and not outcome.game_over,
            episode=Episode(self._score, self._clipped_return, length) if ended else None,
        )

    def state_dict(self) -> State:
        return {
            "seed": self._seed,
            "origin": np.frombuffer(self._game.origin, np.uint8),
            "actions": np.array(self._actions, np.int32),
            "seed_before": self._before[0],
            "actions_before": np.array(self._before[1], np.int32),
            "frames": np.array(self.frames),
            "trace": self._trace,
            "lives": self._lives,
            "score": self._score,
            "clipped_return": self._clipped_return,
        }

    def load_state_dict(self, state: State) -> bool:
        """Play the saved game again up to where it was. Returns whether it arrived there."""
        self._seed, self._lives, self._trace = state["seed"], state["lives"], state["trace"]
        self._score, self._clipped_return = state["score"], state["clipped_return"]
        self._actions = array("i", state["actions"].tolist())
        self.frames = list(state["frames"])
        self._before = (state["seed_before"], state["actions_before"].tolist())
        self._play_game_before()

        first = self._game.reset(self._seed, state["origin"].tobytes())
        trace, score = self._first_trace(first), 0.0
        for action in self._actions:
            outcome = self._game.step(action)
            if outcome.game_over or outcome.truncated:
                return False
            trace, score = zlib.crc32(outcome.frame.data, trace), score + outcome.reward
        return (trace, score) == (self._trace, self._score)

    def _play_game_before(self) -> None:
        seed, actions = self._before
        if actions:
            self._game.reset(seed)
        for action in actions:
            if (outcome := self._game.step(action)).game_over or outcome.truncated:
                break


def play_alike(first: Lane, second: Lane) -> bool:
    """Whether two instances of a task agree for a few short games, given seeds and actions."""
    rng = np.random.default_rng(0)
    for seed in range(5):
        first.start(seed)
        second.start(seed)
        for action in rng.integers(len(first.task.actions), size=20).tolist():
            step = first.step(action)
            if step != second.step(action) or not np.array_equal(first.frames, second.frames):
                return False
            if step.episode:
                break
    return True


def observe(lanes: Sequence[Lane]) -> Array:
    """The lanes' observations, as one batch."""
    return stack_frames(np.array(list(zip(*(lane.frames for lane in lanes), strict=True))))


class Lanes:
    """Endless play on several lanes. A game that ends is replaced within the same step."""

    def __init__(
        self, lanes: Sequence[Lane], rng: np.random.Generator, workers: Workers | None = None
    ) -> None:
        """If there are `workers`, the lanes must hold their games."""
        self._lanes, self._rng, self._workers = lanes, rng, workers
        self.task = lanes[0].task
        self.seconds = 0.0  # that this process has spent on steps, or waiting for them
        self.restart()

    def watch(self, watcher: Watcher) -> None:
        self._lanes[0].watch(watcher)

    def restart(self) -> None:
        for lane in self._lanes:
            self._start(lane)

    def _start(self, lane: Lane) -> None:
        lane.start(int(self._rng.integers(2**63)))

    def observations(self) -> Array:
        return observe(self._lanes)

    def newest_frames(self) -> Array:
        return np.array([lane.frames[-1] for lane in self._lanes])

    def begin(self, actions: Array) -> None:
        """Let workers, if there are any, get on with the `step` that must follow."""
        if self._workers:
            self._workers.begin(actions.tolist())

    def step(self, actions: Array) -> tuple[Transitions, list[Episode]]:
        frames = self.newest_frames()
        began = time.perf_counter()
        steps = [lane.step(act) for lane, act in zip(self._lanes, actions.tolist(), strict=True)]
        self.seconds += time.perf_counter() - began
        final_frames = {}
        for index, (lane, step) in enumerate(zip(self._lanes, steps, strict=True)):
            if step.truncated:
                final_frames[index] = lane.frames[-1]
            if step.episode:
                self._start(lane)
        transitions = Transitions(
            frame=frames,
            action=actions,
            reward=np.array([step.reward for step in steps], np.float32),
            terminated=np.array([step.terminated for step in steps]),
            last=np.array([step.episode is not None for step in steps]),
            final_frames=final_frames,
        )
        return transitions, [step.episode for step in steps if step.episode]

    def state_dict(self) -> State:
        lanes = {str(index): lane.state_dict() for index, lane in enumerate(self._lanes)}
        return {"rng": self._rng.bit_generator.state, "lanes": lanes}

    def load_state_dict(self, state: State) -> bool:
        """Returns whether every game is where it was; if not, the caller should `restart`."""
        self._rng.bit_generator.state = state["rng"]
        saved = state["lanes"]
        arrived = [lane.load_state_dict(saved[str(i)]) for i, lane in enumerate(self._lanes)]
        return all(arrived)

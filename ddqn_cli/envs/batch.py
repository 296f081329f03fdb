"""Episodes in progress: their frame stacks, scores and limits, alone and stepped together."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.base import SUCCESS_KEYS, Env, TimeStep, Watcher, numbers_in
from ddqn_cli.envs.workers import Workers
from ddqn_cli.types import Action, Array, Episode, Final, State, Transitions, stack_frames


class Step(NamedTuple):
    reward: float  # as learned from
    terminated: bool
    truncated: bool
    episode: Episode | None  # if the episode ended here
    columns: Mapping[str, Any] = {}  # that the environment gives


class _Position(NamedTuple):
    """Where an episode stands, and all that it takes to play it up to there again."""

    seed: int
    snapshot: bytes
    actions: list[Action]  # shared with later positions, so only the first `steps` count
    steps: int
    before: tuple[int, Sequence[Action]]  # the seed and the actions of the episode before
    frames: list[Array]  # oldest first
    trace: int  # a checksum of every frame shown
    lives: int
    mask: Array | None = None  # the legal actions
    score: float = 0.0
    clipped_return: float = 0.0


class Lane:
    """One environment of a batch, with its episode in progress, which `start` begins."""

    def __init__(self, env: Env, settings: EnvSettings) -> None:
        self.env, self.settings = env, settings
        self.task = env.task
        self.position = _Position(0, b"", [], 0, (0, []), [], 0, 0)

    @property
    def frames(self) -> list[Array]:
        return self.position.frames

    def final(self) -> Final:
        now = self.position
        return Final(now.frames[-1], {} if now.mask is None else {"mask": now.mask})

    def random_action(self, rng: np.random.Generator) -> Action:
        return self.task.random_action(rng, self.position.mask)

    def close(self) -> None:
        self.env.close()

    def watch(self, watcher: Watcher) -> None:
        self.env.watchers.append(watcher)

    def start(self, seed: int) -> None:
        last = self.position
        # Without a snapshot, only the episode before can restore what a reset leaves as it was.
        before = (last.seed, [] if last.snapshot else last.actions[: last.steps])
        first = self.env.reset(seed)
        frames, trace = [first.frame] * self.settings.frame_stack, self._first_trace(first)
        self.position = _Position(
            seed, self.env.snapshot, [], 0, before, frames, trace, first.lives, first.mask
        )

    def _first_trace(self, first: TimeStep) -> int:
        # An emulator that has loaded its snapshot shows nothing until it has stepped.
        return 0 if self.env.snapshot else zlib.crc32(first.frame.data)

    def step(self, action: Action) -> Step:
        settings, last = self.settings, self.position
        result = self.env.step(action)
        clipped = max(-1.0, min(1.0, result.reward))
        last.actions.append(action)
        self.position = now = _Position(
            seed=last.seed,
            snapshot=last.snapshot,
            actions=last.actions,
            before=last.before,
            steps=last.steps + 1,
            frames=[*last.frames[1:], result.frame],
            trace=zlib.crc32(result.frame.data, last.trace),
            lives=result.lives,
            mask=result.mask,
            score=last.score + _scored(result),
            clipped_return=last.clipped_return + clipped,
        )

        length = now.steps * settings.frame_skip
        ended_itself = result.terminated or result.truncated
        capped = not ended_itself and 0 < settings.max_episode_frames <= length
        episode = None
        if ended_itself or capped:
            info = numbers_in(result.info)
            success = next((bool(info[key]) for key in SUCCESS_KEYS if key in info), None)
            episode = Episode(now.score, now.clipped_return, length, capped, success, info)
        return Step(
            reward=clipped if settings.clip_rewards else result.reward,
            terminated=result.terminated
            or (now.lives < last.lives and settings.life_loss_terminal),
            truncated=(capped or result.truncated) and not result.terminated,
            episode=episode,
            columns=result.columns,
        )

    def state_dict(self) -> State:
        now = self.position
        return {
            "seed": now.seed,
            "origin": np.frombuffer(now.snapshot, np.uint8),
            "actions": np.array(now.actions[: now.steps], np.int32),
            "seed_before": now.before[0],
            "actions_before": np.array(now.before[1], np.int32),
            "frames": np.array(now.frames),
            "trace": now.trace,
            "lives": now.lives,
            "mask": now.mask,
            "score": now.score,
            "clipped_return": now.clipped_return,
        }

    def load_state_dict(self, state: State) -> bool:
        """Play the saved episode again up to where it was. Returns whether it arrived there."""
        self.position = saved = _Position(
            seed=state["seed"],
            snapshot=state["origin"].tobytes(),
            actions=state["actions"].tolist(),
            steps=len(state["actions"]),
            before=(state["seed_before"], state["actions_before"].tolist()),
            frames=list(state["frames"]),
            trace=state["trace"],
            lives=state["lives"],
            mask=state["mask"],
            score=state["score"],
            clipped_return=state["clipped_return"],
        )
        self._play_again(*saved.before)

        result = self.env.reset(saved.seed, saved.snapshot)
        trace, score = self._first_trace(result), 0.0
        for action in saved.actions:
            if _forbids(result, action):
                return False
            result = self.env.step(action)
            if result.terminated or result.truncated:
                return False
            trace, score = zlib.crc32(result.frame.data, trace), score + _scored(result)
        return (trace, score) == (saved.trace, saved.score)

    def _play_again(self, seed: int, actions: Sequence[Action]) -> None:
        if not actions:
            return
        result = self.env.reset(seed)
        for action in actions:
            if result.terminated or result.truncated or _forbids(result, action):
                break
            result = self.env.step(action)


def _scored(result: TimeStep) -> float:
    return result.reward if result.score is None else result.score


def _forbids(result: TimeStep, action: Action) -> bool:
    return result.mask is not None and not result.mask[action].all()


def sample_play(lane: Lane) -> list[tuple[int, float]]:
    """The checksums and scores of a few short episodes. A task that repeats always gives these."""
    rng, found = np.random.default_rng(0), []
    for seed in range(5):
        lane.start(seed)
        for _ in range(20):
            if lane.step(lane.random_action(rng)).episode:
                break
        found.append((lane.position.trace, lane.position.score))
    return found


def masks_of(lanes: Sequence[Lane]) -> Array | None:
    """The legal actions [lanes, actions], if the task says which."""
    return np.array([lane.position.mask for lane in lanes]) if lanes[0].task.is_masked else None


def observe(lanes: Sequence[Lane]) -> Array:
    """The lanes' observations, as one batch."""
    return stack_frames(np.array(list(zip(*(lane.frames for lane in lanes), strict=True))))


class EnvBatch:
    """Endless play on several lanes. An episode that ends is replaced within the same step."""

    def __init__(
        self, lanes: Sequence[Lane], rng: np.random.Generator, workers: Workers | None = None
    ) -> None:
        """If there are `workers`, the lanes must hold their environments."""
        self._lanes, self._rng, self._workers = lanes, rng, workers
        self.task = lanes[0].task
        for lane in lanes:
            self._start(lane)

    def restart(self) -> dict[int, Final]:
        """Begin new episodes, and return where the old ones stood."""
        finals = {index: lane.final() for index, lane in enumerate(self._lanes)}
        for lane in self._lanes:
            self._start(lane)
        return finals

    def _start(self, lane: Lane) -> None:
        lane.start(int(self._rng.integers(2**63)))

    def observations(self) -> Array:
        return observe(self._lanes)

    def masks(self) -> Array | None:
        return masks_of(self._lanes)

    def close(self) -> None:
        """They can still be saved, and `load_state_dict` opens them again."""
        for lane in self._lanes:
            lane.close()

    def step_async(self, actions: Array) -> None:
        """Let workers, if there are any, get on with the `step_wait` that must follow."""
        if self._workers:
            self._workers.step_async(actions.tolist())

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        """If a step within fails, the lanes can be saved as they were before it, but not played."""
        rng, positions = self._rng.bit_generator.state, [lane.position for lane in self._lanes]
        try:
            yield
        except BaseException:
            self._rng.bit_generator.state = rng
            for lane, position in zip(self._lanes, positions, strict=True):
                lane.position = position
            raise

    def step_wait(self, actions: Array) -> tuple[Transitions, list[Episode]]:
        frames, masks = np.array([lane.frames[-1] for lane in self._lanes]), self.masks()
        steps = [lane.step(act) for lane, act in zip(self._lanes, actions.tolist(), strict=True)]
        finals = {}
        for index, (lane, step) in enumerate(zip(self._lanes, steps, strict=True)):
            if step.truncated:
                finals[index] = lane.final()
            if step.episode:
                self._start(lane)
        columns = {name: np.array([x.columns[name] for x in steps]) for name in steps[0].columns}
        transitions = Transitions(
            frame=frames,
            action=actions,
            reward=np.array([step.reward for step in steps], np.float32),
            terminated=np.array([step.terminated for step in steps]),
            last=np.array([step.episode is not None for step in steps]),
            columns=columns if masks is None else columns | {"mask": masks},
            finals=finals,
        )
        return transitions, [step.episode for step in steps if step.episode]

    def state_dict(self) -> State:
        lanes = {str(index): lane.state_dict() for index, lane in enumerate(self._lanes)}
        return {"rng": self._rng.bit_generator.state, "lanes": lanes}

    def load_state_dict(self, state: State) -> bool:
        """Returns whether every episode is where it was; if not, the caller should `restart`."""
        self._rng.bit_generator.state = state["rng"]
        saved = state["lanes"]
        arrived = [lane.load_state_dict(saved[str(i)]) for i, lane in enumerate(self._lanes)]
        return all(arrived)

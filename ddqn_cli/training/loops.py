"""Ending an evaluation's episode that only repeats itself, long before the cap would."""

from collections import deque

from ddqn_cli.envs.batch import Lane, Step
from ddqn_cli.types import Episode

STUCK_STEPS, _LONGEST_LOOP, _CHECKED_EVERY = 1000, 250, 100


class LoopWatch:
    """For a Gymnasium task with a cap. A loop that earns something is not stuck, and goes on."""

    def __init__(self) -> None:
        self._trail = deque[tuple[int, float]](maxlen=STUCK_STEPS)  # of frames and rewards

    def ending_if_stuck(self, lane: Lane, step: Step) -> Step:
        """The episode then gets the score that it would have had at the cap."""
        env, now = lane.settings, lane.position
        if step.episode or not (env.id and env.max_episode_frames):
            return step
        self._trail.append((hash(now.frames[-1].tobytes()), step.reward))
        if now.steps < STUCK_STEPS or now.steps % _CHECKED_EVERY:
            return step
        rewards = self._loop()
        if not rewards or sum(rewards) > 0:
            return step
        left = -(-env.max_episode_frames // env.frame_skip) - now.steps
        rounds, rest = divmod(left, len(rewards))
        score = now.score + rounds * sum(rewards) + sum(rewards[:rest])
        length = now.steps * env.frame_skip
        episode = Episode(score, now.clipped_return, length, capped=True, stuck=True)
        return step._replace(truncated=True, episode=episode)

    def _loop(self) -> list[float]:
        """The rewards of one round, if the whole trail is such rounds."""
        trail = list(self._trail)
        for period in range(1, _LONGEST_LOOP + 1):
            if trail[-1] == trail[-1 - period] and trail[period:] == trail[:-period]:
                return [reward for _, reward in trail[-period:]]
        return []

"""Finding a new run's baselines, by random play where none is published."""

from collections.abc import Callable

import numpy as np

from ddqn_cli.config.settings import Settings
from ddqn_cli.envs.batch import Lane
from ddqn_cli.envs.published import FULL_EPISODE, published_scores
from ddqn_cli.envs.registry import reward_threshold
from ddqn_cli.runs.baselines import Baselines, mean_and_error
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.seeding import RngStream, generator, seeded_globals
from ddqn_cli.training.baseline import baseline_of
from ddqn_cli.training.build import open_lanes
from ddqn_cli.training.opponents import RunOpponents

_MOST_STEPS, _SHARE_OF_BUDGET, _MOST_EPISODES = 4000, 0.05, 1000


def find_baselines(settings: Settings, terminal: Terminal) -> Baselines:
    """Under the protocol of the run's evaluations."""
    baseline_of(settings)  # one that cannot play is refused before the run has a folder
    env = settings.eval_env
    if env.is_log:
        return Baselines()
    is_whole = not 0 < env.max_episode_frames < FULL_EPISODE
    if is_whole and (published := published_scores(env.published_game)):
        return Baselines(random=published["random"], human=published["human"])

    rng = generator(settings.seed, RngStream.RANDOM_PLAY)
    if env.self_play:
        return _against_opponents(settings, rng) if settings.eval.every.length else Baselines()
    steps = min(_MOST_STEPS, int(_SHARE_OF_BUDGET * settings.schedule.frames / env.frame_skip))
    with (
        seeded_globals(rng),
        open_lanes(env, 1) as (lane,),
        terminal.progress(steps, "steps of random play") as progress,
    ):
        scores = _random_scores(lane, rng, steps, progress.show)
    baselines = Baselines()
    if len(scores) > 1:
        baselines["random"], baselines["random_error"] = mean_and_error(scores)
    if (threshold := reward_threshold(env)) is not None:
        baselines["threshold"] = threshold
    return baselines


def _against_opponents(settings: Settings, rng: np.random.Generator) -> Baselines:
    with seeded_globals(rng):
        results = RunOpponents(settings).evaluate(None, 0, rng, lambda _: None)
    mean, error = mean_and_error(results.scores)
    return Baselines(random=mean, random_error=error)


def _random_scores(
    lane: Lane, rng: np.random.Generator, steps: int, show: Callable[[int], None]
) -> list[float]:
    """Episodes begin within `steps`. The last has as many again to end in."""
    scores: list[float] = []
    lane.start(int(rng.integers(2**63)))
    for step in range(2 * steps):
        show(min(step, steps))
        if episode := lane.step(lane.random_action(rng)).episode:
            scores.append(episode.score)
            if step >= steps or len(scores) == _MOST_EPISODES:
                break
            lane.start(int(rng.integers(2**63)))
    return scores

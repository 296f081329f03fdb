import ale_py
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from ddqn_cli.envs.batch import observe
from ddqn_cli.training.build import make_lanes
from tests.support import settings_for, slow


class Sticky(gym.Wrapper):
    """Machado et al.'s rule, on every frame, with draws that the test provides."""

    probability, held = 0.0, 0

    def step(self, action):
        if not (self.probability and self.rng.random() < self.probability):
            self.held = action
        return self.env.step(self.held)


def gymnasium_game(env, seed):
    """Gymnasium's own wrappers, after the no-ops that a lane plays for `seed`."""
    base = ale_py.AtariEnv(
        env.game,
        frameskip=1,
        repeat_action_probability=0.0,
        full_action_space=env.full_action_space,
    )
    sticky = Sticky(base)
    base.np_random = sticky.rng = np.random.default_rng(seed)
    game = AtariPreprocessing(sticky, env.noop_max, env.frame_skip, env.screen_size)
    game = FrameStackObservation(game, env.frame_stack)
    obs, _ = game.reset()
    sticky.probability = env.sticky_prob
    return game, obs


@pytest.mark.parametrize(
    "overrides",
    [
        "env=pong",
        "env=ALE/Breakout-v5 env.screen_size=84",
        "env=seaquest env.sticky_prob=0.25",
        "env=space_invaders env.frame_skip=3 env.frame_stack=2 env.full_action_space=true",
        "env=air_raid env.noop_max=0 env.frame_skip=1 env.frame_stack=1",
    ],
)
def test_observations_and_rewards_equal_gymnasiums(overrides):
    env = settings_for(*overrides.split(), "env.clip_rewards=false").env
    (lane,) = make_lanes(env, 1)
    lane.start(seed=5)
    theirs, obs = gymnasium_game(env, seed=5)
    rewards = []
    for action in np.random.default_rng(0).integers(len(lane.task.actions), size=600).tolist():
        np.testing.assert_array_equal(observe([lane])[0], np.moveaxis(obs, 0, -1))
        step = lane.step(action)
        obs, reward, game_over, _, _ = theirs.step(action)
        assert (step.reward, step.episode is not None) == (reward, game_over)
        rewards.append(reward)
        if game_over:
            break
    assert any(rewards)


def test_without_max_pooling_a_step_shows_its_last_screen():
    def frames(*overrides, steps):
        (lane,) = make_lanes(settings_for("env=space_invaders", *overrides).env, 1)
        lane.start(seed=0)
        for _ in range(steps):
            lane.step(1)
        return lane.frames[-1]

    last_screen = frames("env.frame_skip=1", steps=400)
    np.testing.assert_array_equal(frames("env.max_pool=false", steps=100), last_screen)
    assert not np.array_equal(frames(steps=100), last_screen)


# Snapshots from mid-game fail on the first four; a reset depends on earlier play in the last.
@pytest.mark.parametrize("game", ["qbert", "tetris", "yars_revenge", "atlantis2", "assault"])
@pytest.mark.parametrize("steps", [130, *slow(0)])
def test_a_new_emulator_goes_on_from_a_saved_game(game, steps):
    env = settings_for(f"env={game}", "env.sticky_prob=0.25", "env.noop_max=0").env
    old, new = make_lanes(env, 2)
    actions = np.random.default_rng(0).integers(len(old.task.actions), size=200).tolist()
    for seed, count in ((1, 50), (2, steps)):
        old.start(seed)
        for action in actions[:count]:
            old.step(action)

    new.start(seed=0)
    new.step(0)
    assert new.load_state_dict(old.state_dict())
    for seed in (3, 4):
        for action in actions[:80]:
            assert old.step(action) == new.step(action)
            np.testing.assert_array_equal(old.frames, new.frames)
        old.start(seed)
        new.start(seed)

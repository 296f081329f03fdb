import shutil
from pathlib import Path

import ale_py.roms
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from ddqn_cli.envs.batch import Lane, observe
from ddqn_cli.envs.factory import make_env
from tests.support import ddqn, results, resumed_copy, settings_for, slow, train


class Sticky(gym.Wrapper):
    """Machado et al.'s rule, on every frame, with draws that the test provides."""

    probability, held = 0.0, 0

    def step(self, action):
        if not (self.probability and self.rng.random() < self.probability):
            self.held = action
        return self.env.step(self.held)


def lane_of(env):
    return Lane(make_env(env), env)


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
    lane = lane_of(env)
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
        lane = lane_of(settings_for("env=space_invaders", *overrides).env)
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
    old, new = lane_of(env), lane_of(env)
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


@pytest.mark.parametrize("name", ["ALE/Freeway-v5", "FreewayNoFrameskip-v4", "ale_py:Freeway-v4"])
def test_an_atari_id_gets_the_atari_protocol(name):
    assert settings_for(f"env.id={name}") == settings_for("env=freeway")


def test_a_run_on_the_ram_resumes_exactly_and_is_tested_on_another_mode(capsys):
    run = train(Path("run"), "env=freeway", "env.view=ram", "env.mode=1")
    assert "4 frames of 128 numbers, mode 1" in capsys.readouterr().out
    assert results(resumed_copy(run)) == results(run)
    keys = ["episodes=1", "env.max_episode_frames=80", "env.difficulty=1"]
    assert ddqn("evaluate", run, *keys, "env.mode=3") == 0
    assert "mode 3, difficulty 1" in capsys.readouterr().out
    assert ddqn("evaluate", run, *keys, "env.mode=99") == 2
    assert "0, 1, 2" in capsys.readouterr().err


def test_a_mode_changes_the_game_and_a_copy_of_the_rom_does_not():
    def trace(*keys):
        lane = lane_of(settings_for("env=freeway", *keys).env)
        lane.start(seed=0)
        for _ in range(30):
            lane.step(1)
        return lane.position.trace

    shutil.copy(ale_py.roms.get_rom_path("freeway"), "my hack.bin")
    assert trace() == trace("env.rom=my hack.bin") != trace("env.mode=3")

import numpy as np

from ddqn_cli.envs.base import TimeStep
from ddqn_cli.envs.batch import EnvBatch, Lane
from ddqn_cli.types import Episode, TaskSpec
from tests.support import settings_for


class Countdown:
    """Shows its step number and pays 5 a step. A life goes at step 2, and the last at step 4."""

    task, snapshot, pay = TaskSpec((1, 1), 4, ("NOOP",)), b"", 5.0

    def reset(self, seed, snapshot=None):
        self.time = -1
        return self.step(0)

    def step(self, action):
        self.time += 1
        frame = np.full((1, 1), self.time, np.uint8)
        return TimeStep(frame, self.pay, self.time == 4, False, lives=2 - self.time // 2)


def play(*overrides, steps):
    lanes = EnvBatch([Lane(Countdown(), settings_for(*overrides).env)], np.random.default_rng(0))
    return lanes, [lanes.step_wait(np.zeros(1, int)) for _ in range(steps)]


def test_a_score_is_unclipped_and_spans_all_lives():
    _, steps = play(steps=4)
    assert [step.reward[0] for step, _ in steps] == [1, 1, 1, 1]
    assert [step.terminated[0] for step, _ in steps] == [False, True, False, True]
    assert [step.last[0] for step, _ in steps] == [False, False, False, True]
    assert [games for _, games in steps] == [[], [], [], [Episode(20, 4, length=16)]]


def test_a_lost_life_can_be_ignored():
    _, steps = play("env.life_loss_terminal=false", steps=4)
    assert [step.terminated[0] for step, _ in steps] == [False, False, False, True]


def test_the_cap_is_not_terminal_and_hands_over_the_last_frame():
    lanes, steps = play("env.max_episode_frames=12", steps=3)
    step, games = steps[-1]
    assert (step.terminated[0], step.last[0], step.finals[0].frame.item()) == (False, True, 3)
    assert games == [Episode(15, 3, length=12, capped=True)]
    assert lanes.observations().ravel().tolist() == [0, 0, 0, 0]


def test_a_stack_is_oldest_first_and_survives_a_lost_life():
    lanes, _ = play(steps=3)
    assert lanes.observations().ravel().tolist() == [0, 1, 2, 3]


def test_a_game_that_does_not_repeat_is_noticed(monkeypatch):
    lanes, _ = play(steps=3)
    state = lanes.state_dict()
    assert play(steps=0)[0].load_state_dict(state)
    monkeypatch.setattr(Countdown, "pay", 6.0)
    assert not play(steps=0)[0].load_state_dict(state)

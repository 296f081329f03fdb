"""However a task is written, the default learns it."""

import itertools
import json
import random
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

from ddqn_cli import Agent, load_policy
from ddqn_cli.envs.factory import make_env
from ddqn_cli.errors import UsageError
from tests.cues import BEST, Cue, Masked
from tests.support import (
    DEFAULT_AGENT,
    column,
    ddqn,
    record,
    results,
    resumed_copy,
    settings_for,
    slow,
    train,
)

QUICKLY = ["schedule.frames=1600", "schedule.update_every=8", "agent.batch_size=32"]
QUICKLY += ["agent.n_step=1", "agent.gamma=0.5", "schedule.target_every=64"]
LEARN = [*DEFAULT_AGENT, *QUICKLY, "env.id=tests.cues:Cue", "eval.episodes=30"]


def learned(*keys, best=BEST):
    run = train(Path("run"), *keys, base=LEARN)
    assert record(run)["score"] >= 0.95 * best
    return run


@pytest.mark.parametrize("shown", ["tiny", "shifted", *slow("huge")])
def test_the_unit_of_a_feature_does_not_matter(shown):
    run = learned(f"env.kwargs.shown={shown}")
    assert column(run, "evaluations", "success_rate")[-1] > 0.8
    assert results(resumed_copy(run)) == results(run)


@pytest.mark.parametrize("prize", [1e-6, *slow(1e6)])
def test_the_unit_of_the_rewards_does_not_matter(prize):
    run = learned(f"env.kwargs.prize={prize}", best=BEST * prize)
    assert results(resumed_copy(run)) == results(run)


@pytest.mark.parametrize(
    "shown", ["in_number", "faint", *slow("colour_stack", "in_picture", "unbounded")]
)
def test_a_picture_gets_convolutions_whatever_stands_beside_it(shown):
    run = learned(f"env.kwargs.shown={shown}", "env.screen_size=[24,30]", "env.frame_stack=1")
    assert record(run)["settings"]["model"]["convs"]
    assert results(resumed_copy(run)) == results(run)
    task, policy = Cue(shown), load_policy(run, trust=True)
    assert all(policy.act(task.reset(seed=seed)[0]) == task.cue for seed in range(5))


def test_a_cue_at_the_edge_of_a_picture_is_learned():
    learned("env.kwargs.shown=edge", "env.frame_stack=1")


@pytest.mark.parametrize(
    ("keys", "shape"),
    [
        ("env.kwargs.shown=edge", (40, 40)),
        ("env.kwargs.shown=in_number", (32, 52)),
        ("env.kwargs.shown=edge env.screen_size=auto", (40, 40)),
        ("env.kwargs.shown=edge model=small", (40, 40)),
        ("env.kwargs.shown=edge recipe=strong", (40, 40)),
        ("env.kwargs.shown=edge model.convs=[[8,5,5],[8,5,5]]", (50, 50)),
        ("env.kwargs.shown=edge model=nature", (84, 84)),
        ("env.kwargs.shown=edge model=impala", (84, 84)),
        ("env.kwargs.shown=edge env.screen_size=42", (42, 42)),
        ("env.kwargs.shown=edge model.native_screen=50", (50, 50)),
    ],
)
def test_a_picture_gets_a_size_that_the_strides_cover_unless_one_is_given(keys, shape):
    assert settings_for("env.id=tests.cues:Cue", *keys.split()).env.screen_shape == shape


def test_weights_are_refused_a_screen_of_another_size(capsys):
    keys = ["env.kwargs.shown=edge", "schedule.frames=416", "eval.every=0"]
    run = train(Path("run"), *keys, "env.screen_size=[24,28]", base=LEARN)
    assert ddqn("train", *LEARN, *keys, "env.screen_size=40", f"init.weights={run}") == 2
    assert "env.screen_size=[24,28]. Set that." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("actions", "paid"),
    [("offset", "bool"), ("box", "array"), ("dict", "tensor"), ("binary", "float")],
)
def test_every_finite_action_space_and_form_of_reward_is_converted(actions, paid):
    keys = [f"env.kwargs.actions={actions}", f"env.kwargs.paid={paid}"]
    env, cues = make_env(settings_for(*LEARN, *keys).env), set()
    for seed, action in itertools.product(range(20), range(len(env.task.actions))):
        cue = env.reset(seed).frame[0]
        if (reward := env.step(action).reward) != 0:
            cues.add((cue, reward))
    assert cues == {(0, 1), (1, 1), (2, 1)}


@pytest.mark.parametrize("given", ["method", "dict"])
def test_a_mask_is_found_wherever_it_is_given(given):
    envs = [
        settings_for("env.id=tests.cues:Masked", f"env.kwargs.given={x}").env
        for x in ("info", given)
    ]
    usual, found = (make_env(env).reset(0) for env in envs)
    assert (found.mask.tolist(), found.frame.tolist()) == (
        usual.mask.tolist(),
        usual.frame.tolist(),
    )
    assert found.mask.sum() == 2


@pytest.mark.parametrize("given", ["info", *slow("dict")])
def test_only_legal_actions_are_played(given):
    keys = ["env.id=tests.cues:Masked", f"env.kwargs.given={given}", "eval.epsilon=0.01"]
    run = learned(*keys, f"env.workers={int(given == 'dict')}")
    assert results(resumed_copy(run)) == results(run)
    assert ddqn("evaluate", run, "epsilon=0.5", "trust=true") == 0


def test_a_policy_respects_a_mask():
    run = learned("env.id=tests.cues:Masked")
    policy, obs = load_policy(run, trust=True), np.array([1, 0], np.float32)
    assert (policy.act(obs, mask=[1, 1, 0]), policy.act(obs, mask=[0, 0, 1])) == (1, 2)
    with pytest.raises(UsageError, match="mask"):
        policy.act(obs)


def test_an_agent_learns_with_masks():
    task, scores = Masked(), []
    keys = ["schedule=smoke", *QUICKLY]
    agent = Agent(task.observation_space, task.action_space, keys)
    for seed in range(400):
        (obs, info), ended = task.reset(seed=seed), False
        while not ended:
            obs, reward, ended, _, info = task.step(agent.act(obs, mask=info["action_mask"]))
            agent.observe(obs, reward, ended)
        scores.append(task.right)
    assert np.mean(scores[-50:]) > 3.5


def test_continuous_actions_need_no_wrapper():
    learned("env.kwargs.actions=continuous")


def test_several_objectives_are_refused_and_a_wrapper_in_a_file_joins_them(capsys):
    assert ddqn("train", *LEARN, "env.kwargs.paid=pair") == 2
    assert "RewardWrapper" in capsys.readouterr().err
    Path("task.yaml").write_text("""
env:
  id: tests.cues:Cue
  kwargs: {paid: pair}
  wrappers:
    - path: tests.cues:Weighted
      kwargs:
        weights: (2, 1)
    - gymnasium.wrappers:FlattenObservation
""")
    run = train(Path("run"), "--config-name", "task.yaml", base=LEARN[1:])
    assert ddqn("evaluate", run) == 2  # a wrapper is code, and needs trust
    assert ddqn("evaluate", run, "trust=true", "output=scores.json") == 0
    assert json.loads(Path("scores.json").read_text())["max"] == 2 * BEST


@pytest.mark.parametrize("task", ["FourValues", "NoSeed", "BareReset"])
def test_the_old_gym_interface_is_named_in_one_line(task, capsys):
    assert ddqn("train", *LEARN, f"env.id=tests.cues:{task}") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "old Gym interface" in line


def test_a_simulator_that_opens_only_once_is_learned_and_evaluated():
    run = learned("env.id=tests.cues:Alone")
    assert record(run)["settings"]["env"]["num_envs"] == 1
    assert results(resumed_copy(run)) == results(run)
    assert ddqn("evaluate", run, "trust=true") == 0


def test_a_task_may_be_named_by_its_file():
    Path("lone_file.py").write_text("from tests.cues import Cue as Task")
    assert make_env(settings_for("env.id=lone_file.py:Task").env).task.actions == ("0", "1", "2")


def test_weights_are_refused_inputs_of_another_scale(capsys):
    run = train(Path("run"), "env.scale_free=false", "schedule.frames=480", base=LEARN)
    assert ddqn("train", *LEARN, f"init.weights={run}") == 2
    assert "env.scale_free=false. Set that." in capsys.readouterr().err


class Unrepeatable(Masked):
    """Fails once. Which action is legal follows from no seed."""

    countdown = 0

    def observe(self):
        seen = super().observe()
        self.mask = np.eye(3, dtype=np.int8)[random.SystemRandom().randrange(3)]
        return seen

    def step(self, action):
        Unrepeatable.countdown -= 1
        assert Unrepeatable.countdown != 0
        return super().step(action)


def test_actions_chosen_before_a_failure_are_legal_in_the_new_episodes(monkeypatch):
    monkeypatch.setattr(Unrepeatable, "countdown", 300)
    keys = ["env.id=tests.test_any_task:Unrepeatable", "schedule.frames=800", "eval.every=0"]
    assert ddqn("train", *LEARN, *keys, "run.dir=run") == 1
    assert ddqn("resume", "run", "trust=true") == 0


def test_a_task_that_a_program_registers_is_not_taken_for_an_atari_game(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Tetris-v0", EnvSpec("Tetris-v0", "tests.cues:Cue"))
    assert settings_for("env.id=Tetris-v0").env.id == "Tetris-v0"

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

from ddqn_cli import Agent, evaluate, load_policy
from ddqn_cli.envs.actions import Actions
from ddqn_cli.errors import TaskError, UsageError
from tests.hard_tasks import Mixer, Turret
from tests.support import GYM, ddqn, results, settings_for, slow, train

MIXER = "env.id=tests.hard_tasks:Mixer"
MASKED = [MIXER, "env.kwargs.masked=true", "env.kwargs.sliders=5"]


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    keys = [*MASKED, "threads=1", "device=cpu", "eval.every=0", "schedule.frames=4k"]
    keys += ["optim.lr=3e-3", "agent.gamma=0.5", "schedule.warmup=1500", "schedule.update_every=4"]
    return train(tmp_path_factory.mktemp("choices") / "run", base=keys)


def test_the_outputs_grow_with_the_sum_of_the_options():
    actions = Actions(spaces.MultiDiscrete([5] * 40 + [100]))
    assert len(actions.names) == 300
    assert actions[actions.number_of([4] * 40 + [77])].tolist() == [4] * 40 + [77]
    assert Actions(spaces.MultiDiscrete([5, 5]), most=128).choices == ()


def test_continuous_actions_are_binned_and_the_summary_says_so(capsys):
    actions = Actions(spaces.Box(-2, 2, (1,)), bins=5)
    assert [actions[number].item() for number in range(5)] == [-2, -1, 0, 1, 2]
    assert actions.number_of(np.array([0.7])) == 3
    train(Path("run"), "env.id=Pendulum-v1", "schedule.frames=500", "eval.every=0", base=GYM)
    assert "continuous, in 5 bins" in capsys.readouterr().out
    with pytest.raises(UsageError, match="no bounds"):
        Actions(spaces.Box(-np.inf, np.inf, (2,)))


@pytest.mark.slow
def test_each_choice_is_learned_within_the_mask_and_the_values_are_true(learned):
    result = evaluate(learned, "trust=true episodes=200")
    assert result["mean"] > 2.2  # the best is 2.67, and random play gets -2.3
    assert result["value_estimate"] == pytest.approx(result["mean"], abs=0.4)


@pytest.mark.slow
def test_an_export_gives_the_tasks_own_action(learned):
    assert ddqn("export", learned, "output=p.onnx", "trust=true") == 0
    obs, info = Mixer(5, masked=True).reset(seed=0)
    feed = {"observation": obs[None], "action_mask": info["action_mask"][None]}
    names = ["task_action.sliders", "task_action.switch"]
    sliders, switch = onnxruntime.InferenceSession("p.onnx").run(names, feed)
    action = load_policy(learned, trust=True).act(obs, info["action_mask"])
    assert (sliders[0].tolist(), switch[0]) == (action["sliders"].tolist(), action["switch"])


@pytest.mark.parametrize(
    "keys", ["agent.memory=true", *slow("env.workers=1", "agent.head=c51 env.frame_skip=2")]
)
def test_a_resume_is_exact(keys, stop_at):
    keys = [*GYM, *MASKED, *keys.split(), "schedule.frames=800"]
    stop_at(600, "train", *keys, "run.dir=stopped")
    assert ddqn("resume", "stopped", "trust=true") == 0
    assert results(Path("stopped")) == results(train(Path("whole"), base=keys))


def test_an_agent_takes_the_action_that_was_played_in_its_nearest_bins():
    task = Mixer()
    agent = Agent(task.observation_space, task.action_space, "schedule.warmup=20")
    for seed in range(60):
        agent.act(task.reset(seed=seed)[0])
        played = task.action_space.sample()
        agent.observe(*task.step(played)[:3], action=played)
    assert task.action_space.contains(agent.act(task.reset()[0]))
    assert agent.q_values(task.reset()[0]).shape == (23,)


def test_a_part_that_needs_every_combination_is_refused(capsys):
    assert ddqn("train", *GYM, *MASKED, "agent.munchausen=true", "agent.double=false") == 2
    assert "env.most_combinations" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("task", "discount"),
    [
        ("tests.hard_tasks:Market", 0.5),
        ("tests.hard_tasks:Market env.kwargs.carries=true", 0.938),
        ("tests.hard_tasks:Market env.kwargs.carries=true env.kwargs.hides=true", 0.938),
        ("tests.hard_tasks:Market env.kwargs.prize=500", 0.995),
        ("tests.hard_tasks:Password", 0.995),
        ("MountainCar-v0", 0.995),
        ("CartPole-v1", 0.995),
    ],
)
def test_the_discount_is_short_only_where_random_play_shows_that_it_may_be(task, discount):
    assert settings_for(*f"env.id={task}".split()).agent.gamma == ((0, discount),)


@pytest.mark.parametrize("most", [1, 128])
@pytest.mark.parametrize("as_tuple", [False, True])
def test_a_mask_is_matched_to_the_space_by_key_and_none_allows_all(most, as_tuple):
    task = Turret(as_tuple)
    actions, mask = Actions(task.action_space, most=most), task.reset()[1]["action_mask"]
    first = actions[actions.first(mask)]
    assert list(first if as_tuple else first.values())[1:] == [2, 0]
    assert actions.legal(mask).sum() == (5 if most == 128 else 7)
    with pytest.raises(TaskError, match="same keys"):
        actions.legal({"jump": [1, 0, 0]})


@pytest.mark.parametrize("keys", ["env.most_combinations=1", *slow("env.kwargs.as_tuple=true")])
def test_an_export_reads_such_a_mask_too(keys):
    task = ["env.id=tests.hard_tasks:Turret", "schedule.update_every=0", "schedule.frames=500"]
    run = train(Path("run"), *task, keys, base=GYM)
    assert ddqn("export", run, "output=p.onnx", "trust=true") == 0  # which compares the actions

import html
import re
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ddqn_cli.agent.policy import GreedyPolicy
from ddqn_cli.explain import command, visits
from ddqn_cli.explain.names import choices_in, inputs_of
from ddqn_cli.explain.sensitivity import saliency
from ddqn_cli.reports.plots import Plot
from ddqn_cli.training.rules import TaskLane
from ddqn_cli.types import TaskSpec
from tests.support import GYM, ddqn, settings_for, slow, train


@pytest.fixture(autouse=True)
def _few_states(monkeypatch):
    monkeypatch.setattr(visits, "MOST_STATES", 600)
    monkeypatch.setattr(visits, "_MOST_PICTURES", 30)


def test_a_known_policy_is_explained_as_what_it_is(monkeypatch, capsys):
    run = train(Path("run"), "env.id=tests.rules:Thermostat", base=GYM)
    plain_act = GreedyPolicy.act

    def heat_below_18(self, obs, *more):
        return plain_act(self, obs, *more)._replace(actions=(obs[:, 0, 0] < 18).astype(int))

    monkeypatch.setattr(GreedyPolicy, "act", heat_below_18)
    assert ddqn("explain", run, "baseline=tests.rules:too_warm", "trust=true") == 0
    said = capsys.readouterr().out
    assert re.search(r"depend most on degrees \(\d\d%\)\.", said)
    assert "agrees with the policy in 100.0% of held-out states" in said
    assert "a difference of 0 (95% interval 0 to 0)" in said
    assert "is ahead of the baseline" in said
    assert 15 < int(re.search(r"disagree in (\d+)%", said)[1]) < 25  # 4 of 20 temperatures

    page = (run / "explain/explain.html").read_text()
    assert "degrees &lt;= 17.5" in page
    text = html.unescape(page)
    assert re.search(r"if degrees <= 17.5:\n    action = 6 .*\nelse:\n    action = 5 ", text)
    region = r"<td>degrees > 17.5 and degrees <= 21.5</td>.*>100%</td><td>action = 5<.*action = 6"
    assert re.search(region, text)
    assert {x.name for x in run.glob("explain/*.png")} == {"inputs.png", "map.png"}


@pytest.mark.parametrize(
    ("keys", "pictures"),
    [
        ("env.kwargs.space=picture_and_more", {"inputs", "saliency"}),
        ("env.kwargs.space=tuple env.kwargs.actions=[2,3] env.frame_stack=2", {"inputs", "map"}),
        *slow(
            ("env.kwargs.space=grid", {"saliency"}),
            ("env.kwargs.space=rgb", {"saliency"}),
            ("env.kwargs.space=discrete", {"inputs", "map"}),
        ),
    ],
)
def test_any_observation_gets_its_pictures(keys, pictures, monkeypatch):
    monkeypatch.setattr(command, "as_plot", lambda name, *_: Plot(name, "", b"", b""))
    task = ["env.id=tests.tasks:Noise", "env.max_episode_frames=10", "schedule.update_every=0"]
    run = train(Path("run"), *task, *keys.split(), base=GYM)
    assert ddqn("explain", run, "baseline=run", "episodes=2", "output=out", "trust=true") == 0
    assert {x.stem for x in Path("out").glob("*.png")} == pictures
    assert "disagree in 0% of the states" in Path("out/explain.html").read_text()


@pytest.mark.parametrize(
    ("space", "names"),
    [
        ("dict", {"a": 3, "b[0]": 1, "b[1]": 1}),
        ("tuple", {"observation[0]": 3, "observation[1][0]": 1, "observation[1][1]": 1}),
        ("picture_and_more", {"observation[0]": 40 * 40, "observation[1]": 2}),
    ],
)
def test_inputs_have_the_tasks_names_and_their_columns(space, names):
    env = settings_for(*GYM, "env.id=tests.tasks:Noise", f"env.kwargs.space={space}").env
    with closing(TaskLane(env)) as lane:
        inputs = inputs_of(lane.observation_space, env, lane.task)
    assert {each.name: len(each.columns) for each in inputs} == names


def test_the_parts_of_an_action_have_names():
    action = {"order": np.array([1, 2]), "open": 0}
    assert choices_in(action) == {"order[0]": 1, "order[1]": 2, "open": 0}


def test_saliency_marks_the_object_that_counts_and_not_another():
    def act(obs):
        return SimpleNamespace(q=obs[:, 2, 5].sum(axis=(1, 2))[:, None])

    policy = SimpleNamespace(act=act, network=SimpleNamespace(task=TaskSpec((6, 8, 2), 1, ("a",))))
    obs = np.zeros((6, 8, 2, 1))
    obs[2, 5, 1] = obs[4, 1, 0] = 1
    heat = saliency(policy, obs, slice(None), np.zeros((6, 8, 2)))
    assert np.argwhere(heat).tolist() == [[2, 5]]


def test_each_of_many_continuous_choices_is_named(monkeypatch):
    monkeypatch.setattr(command, "as_plot", lambda name, *_: Plot(name, "", b"", b""))
    run = train(Path("run"), "env.id=tests.rules:Dials", "schedule.update_every=0", base=GYM)
    assert ddqn("explain", run, "baseline=tests.rules:between_bins", "trust=true") == 0
    assert "action[2] = 0.0, action[3] = 0.0</td>" in (run / "explain/explain.html").read_text()


def test_an_agent_with_memory_is_refused(capsys):
    keys = ["env.id=CartPole-v1", "agent.memory=true", "schedule.update_every=0"]
    assert ddqn("explain", train(Path("run"), *keys, base=GYM)) == 2
    assert "goes by its memory" in capsys.readouterr().err

import json
import math
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

from ddqn_cli import plugins, sources
from ddqn_cli.api.functions import as_typed
from ddqn_cli.config.checks import parse_settings
from ddqn_cli.config.compose import composer
from ddqn_cli.config.overrides import read_overrides
from ddqn_cli.envs.registry import make_gym_env, reset_options
from ddqn_cli.errors import CodeError, TaskError, UsageError
from ddqn_cli.runs.directory import write_config
from ddqn_cli.runs.recovery import find_weights
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.training.own_code import check_code
from tests.support import settings_for

MINE = """
from __future__ import annotations
from typing import Literal, Optional
import gymnasium

class Base:
    def __init__(self, shape=None, wide=False, rate=0.5, depth: Optional[int] = None): ...

class Part(Base):
    def __init__(self, name: str = "", mode="on", kind: Literal["1"] | int = 0, free=None, **more):
        raise KeyError("the part's own")

def Broken(size=1):
    return {}["the task's own"]

OldSpace = type("Discrete", (), {"__module__": "gym.spaces.discrete"})
OldTask = type("OldTask", (type("Env", (), {"__module__": "gym.core"}),), {})

def OldSpaces():
    env = gymnasium.make("CartPole-v1")
    env.action_space = OldSpace()
    return env
"""


@pytest.fixture(autouse=True)
def _mine(monkeypatch):
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    Path("mine.py").write_text(MINE)
    yield
    sys.modules.pop("mine", None)


def job(*overrides, file=None):
    if file:
        Path("my.yaml").write_text(file, "utf-8")
    with composer(overrides, config_name="my.yaml" if file else "train") as config:
        return config.job()


def task(**changes):
    return settings_for("env=cartpole").env.changed(changes, "env")


@pytest.mark.parametrize("word", ["no", "off", "'False'", "'false'", "'0'"])
def test_a_switch_is_off_however_that_is_spelled(word):
    keys = [f"env.kwargs.is_slippery={word}", f"eval.env.kwargs.is_slippery={word}"]
    settings = job("env.id=FrozenLake-v1", *keys).settings
    assert settings.env.kwargs == settings.eval_env.kwargs == {"is_slippery": False}


def test_a_quoted_number_is_a_number_for_a_task_and_a_wrapper():
    file = "env:\n id: Pendulum-v1\n kwargs: {g: '9.81', max_episode_steps: '9'}\n wrappers:\n"
    file += " - {path: 'gymnasium.wrappers:DiscretizeAction', kwargs: {bins: '5'}}"
    env = job(file=file).settings.env
    assert (env.kwargs, env.wrappers[0].kwargs) == (
        {"g": 9.81, "max_episode_steps": 9},
        {"bins": 5},
    )


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("wide: 'no'", False),
        ("rate: '1e-3'", 0.001),
        ("depth: '3'", 3),
        ("depth: None", None),
        ("rate: auto", "auto"),
        ("name: 1.10", "1.10"),
        ("name: NO", "NO"),
        ("mode: off", "off"),
        ("mode: false", False),
        ("kind: '1'", "1"),
        ("free: 'yes'", "yes"),
        ("free: no", False),
    ],
)
def test_an_argument_means_what_its_signature_says(written, meant):
    (value,) = job(
        file=f"model.path: mine:Part\nmodel.kwargs.{written}"
    ).settings.model.kwargs.values()
    assert (value, type(value)) == (meant, type(meant))


def test_optimisers_and_listed_callbacks_read_their_arguments_too():
    keys = ["callback.path=[mine:Part,mine:Base]", "callback.kwargs.Base.wide=yes"]
    settings = job(*keys, "optim.kwargs.amsgrad=no").settings
    assert settings.callback.kwargs == {"Base": {"wide": True}}
    assert settings.optim.kwargs == {"amsgrad": False}


@pytest.mark.parametrize("typed", ["wide=nein", "rate='0,5'", "depth=deep", "name=1.10"])
def test_what_cannot_be_meant_is_refused_with_its_key(typed):
    with pytest.raises(UsageError, match=rf"model\.kwargs\.{typed.partition('=')[0]} "):
        job("model.path=mine:Part", f"model.kwargs.{typed}")


def test_a_variable_can_be_a_switch_and_saved_text_is_passed_as_it_was(monkeypatch):
    monkeypatch.setenv("WET", "no")
    for saved, passed in (("${oc.env:WET}", False), ("no", "no")):
        env = make_gym_env(task(id="FrozenLake-v1", kwargs={"is_slippery": saved}))
        assert env.spec.kwargs["is_slippery"] == passed


def test_text_that_an_evaluation_is_given_for_a_switch_is_refused():
    weights = find_weights(Path(__file__).parents[1] / "data/format-2/taxi")
    env = weights.env.changed({"kwargs": {"is_rainy": "no"}}, "env")
    with pytest.raises(UsageError, match=r"env\.kwargs\.is_rainy is not text"):
        check_code(weights, env, False, Terminal())


def test_pythons_values_arrive_as_they_are_also_through_a_runs_config():
    texts = [
        "1.10",
        "1e-4",
        "data/é.csv",
        "a, b",
        "null",
        "true",
        'it\'s "so"',
        "C:\\a\\",
        "5%",
        "",
    ]
    options = {f"text{index}": text for index, text in enumerate(texts)}
    options |= {"all": texts, "pair": (3, (4, "a")), "top": math.inf, "rows": [{"a b": None}]}
    options |= {"prizes": {0: 1.5, 1: {}}, "nothing": {}}
    given = {"env": "cartpole", "schedule.frames": "1M", "env.options": options}
    settings = job(*as_typed(given | {"env.options.size": np.int64(3)})).settings
    assert reset_options(settings.env) == options | {"size": 3}
    assert settings.schedule.frames == 1_000_000
    assert parse_settings(json.loads(json.dumps(settings.as_written()))) == settings
    write_config(Path(), settings)
    assert job(file=Path("config.yaml").read_text("utf-8")).settings == settings


def test_typed_options_need_no_quotes():
    typed = ["env.options.low=-0.1", "env.options.at=((1,2),3)", "env.options.url=h/é?a=b&c"]
    wanted = {"low": -0.1, "at": ((1, 2), 3), "url": "h/é?a=b&c"}
    assert reset_options(job("env=cartpole", *typed).settings.env) == wanted
    assert plugins.looked_up([*read_overrides(typed).values()], "") == [*wanted.values()]
    assert reset_options(task()) is None


@pytest.mark.parametrize("word", ["No", "1.10", "1e3", "on", "1_000", "2024-01-01"])
def test_a_label_and_a_folder_are_text(word):
    found = job(file=f"run:\n  label: {word}\n  dir: {word}\nlog.info: [{word}]")
    assert (found.label, found.folder, found.settings.log.info) == (word, Path(word), (word,))


def test_a_constructors_own_error_is_shown_with_its_place():
    with pytest.raises(TaskError, match=r"(?s)KeyError\(.the task's own.*mine\.py\", line \d+"):
        make_gym_env(task(id="mine:Broken", kwargs={"size": 2}))
    with pytest.raises(CodeError, match=r"(?s)given model\.kwargs\.mode.*mine\.py\", line \d+"):
        plugins.make("mine:Part", "model", object, mode="x")


@pytest.mark.parametrize("name", ["mine:OldSpaces", "mine:OldTask", "mine:Old-v0", "Moved-v0"])
def test_the_old_gym_is_named(name, monkeypatch):
    old = SimpleNamespace(registry={"Old-v0": None})
    monkeypatch.setitem(sys.modules, "gym.envs.registration", old)
    moved = gymnasium.envs.registration.EnvSpec("Moved-v0", "mine:OldTask")
    monkeypatch.setitem(gymnasium.registry, moved.id, moved)
    plugins.load("mine", "env.id")
    with pytest.raises(UsageError, match="old Gym"):
        make_gym_env(task(id=name))


def test_what_pip_put_beside_the_users_files_is_installed():
    for name in (
        "library/__init__.py",
        "library/core.py",
        "helper.py",
        "library-1.dist-info/RECORD",
    ):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    Path("library-1.dist-info/RECORD").write_text("library/__init__.py,,\nlibrary/core.py,,\n")
    Path("task.py").write_text("import helper, library.core")
    assert list(sources.own_files({"task": Path("task.py").absolute()})) == ["helper", "task"]

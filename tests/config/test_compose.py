import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ddqn_cli.config.checks import parse_settings
from ddqn_cli.config.compose import composer, launched_job
from ddqn_cli.config.fields import Period
from ddqn_cli.config.settings import differences
from tests.support import settings_for


def test_dqn_and_double_dqn_differ_in_one_key():
    changes = differences(settings_for("recipe=dqn"), settings_for("recipe=double_dqn"))
    assert changes == {"agent.double": (False, True)}


def test_the_tuned_recipe_has_the_papers_settings():
    s = settings_for("recipe=double_dqn_tuned")
    assert (s.schedule.frames, s.schedule.warmup) == (200_000_000, 200_000)
    assert (s.schedule.update_every, s.schedule.target_every) == (16, 120_000)
    assert (s.schedule.epsilon.end, s.schedule.epsilon.frames) == (0.01, 4_000_000)
    assert (s.optim.name, s.optim.eps) == ("DeepMindRMSprop", 0.01 / 32**2)
    assert s.optim.lr == ((0, 2.5e-4),)
    assert (s.agent.shared_bias, s.agent.dueling, s.agent.horizon) == (True, False, 1)
    assert (s.buffer.sampler, s.buffer.capacity, s.eval.epsilon) == ("uniform", 10**6, 0.001)


def test_the_default_plays_by_the_double_dqn_papers_rules():
    s = settings_for()
    assert (s.env.frame_skip, s.env.noop_max, s.env.sticky_prob) == (4, 30, 0)
    assert (s.env.max_episode_frames, s.eval.epsilon, s.agent.double) == (108_000, 0.001, True)


@pytest.mark.parametrize("choice", ["optim=adam", "optim=sgd", "model=small", "schedule=paper"])
def test_a_chosen_group_keeps_nothing_of_the_recipes(choice):
    group = choice.partition("=")[0]
    recipes = ("quick", "smoke", "double_dqn_tuned")
    chosen = [getattr(settings_for(f"recipe={recipe}", choice), group) for recipe in recipes]
    assert chosen[0] == chosen[1] == chosen[2]


@pytest.mark.parametrize(
    ("choice", "key"), [("env=ALE/Breakout-v5", "env.game"), ("buffer=uniform", "buffer.sampler")]
)
def test_env_and_buffer_change_one_key(choice, key):
    assert list(differences(settings_for(), settings_for(choice))) == [key]


def test_a_key_beats_a_group_wherever_it_stands():
    assert settings_for("optim.lr=0.5", "optim=sgd").optim.lr == ((0, 0.5),)


@pytest.mark.parametrize(
    ("typed", "key", "value"),
    [
        ("loss.path=mine:loss", "agent.head", "q"),
        ("loss.path=mine:loss", "agent.advantage_learning", 0),
        ("agent.munchausen=true agent.double=false", "agent.advantage_learning", 0),
        ("optim.name=Adam", "optim.weight_decay", None),
        ("optim.name=Adam optim.weight_decay=1e-5", "optim.weight_decay", 1e-5),
    ],
)
def test_a_typed_key_sets_aside_what_the_recipe_has_against_it(typed, key, value):
    assert differences(settings_for(), settings_for(*typed.split()))[key][1] == value


def test_open_ended_keys_need_no_plus():
    s = settings_for("eval.env.sticky_prob=0.25", "optim.kwargs.amsgrad=true")
    assert (s.env.sticky_prob, s.eval_env.sticky_prob) == (0, 0.25)
    assert s.optim.kwargs == {"amsgrad": True}


def test_typing_one_length_of_evaluation_turns_the_other_off():
    assert settings_for("recipe=dqn", "eval.episodes=3").eval.frames == 0
    assert settings_for("eval.frames=9k").eval.episodes == 0
    assert settings_for("eval.frames=0") == settings_for()


def test_lengths_are_resolved_and_a_share_follows_another_budget():
    s = settings_for("env.frame_skip=3", "schedule.frames=100ksteps", "eval.every=7episodes")
    assert (s.schedule.frames, s.eval.every) == (300_000, Period(7, "episodes"))
    saved = s.as_written()
    assert parse_settings(saved) == s
    saved["schedule"]["frames"] *= 2
    assert parse_settings(saved).optim.lr_factor[-1][0] == 600_000


@settings(max_examples=15)
@given(st.lists(st.sampled_from([*"a é=,'\"\\()[]{}$:#%*?", "${", "${x}"]), max_size=8))
def test_any_path_reaches_the_run_as_typed(parts):
    path = "x" + "".join(parts)
    with composer([f"run.dir={path}"]) as config:
        assert config.job().folder == Path(path)


@pytest.mark.parametrize(
    "typed",
    [
        "optim.name=choice(AdamW,Adam)",
        "env=pong,boxing seed=1,2 optim.kwargs.eps=1e-3,0.5",
        "agent.double=false agent.munchausen=choice(true,false) optim.lr=[[0,1],[9,0.1]]",
    ],
)
def test_a_job_that_a_search_chooses_is_the_job_that_would_be_typed(typed, tmp_path):
    launched = []
    with composer(typed.split()) as config:
        plan = config.plan()
        config.sweep(plan, tmp_path, lambda _: launched.append(launched_job()), {})
    assert [job._replace(command="") for job in launched] == [
        job._replace(command="") for job in plan.jobs.values()
    ]


def test_a_swept_value_reaches_the_keys_that_refer_to_it():
    Path("my.yaml").write_text("agent:\n  batch_size: ${env.num_envs}\n")
    swept = ["env.num_envs=4,8", "model.native_screen=42,50", "env=pong,boxing"]
    with composer(swept, config_name="my.yaml") as config:
        last = list(config.plan().jobs.values())[-1]
    with composer([re.sub("=.*,", "=", each) for each in swept], config_name="my.yaml") as config:
        assert last == config.job()._replace(command=last.command)
    assert (last.settings.agent.batch_size, last.settings.env.screen_size) == (8, 50)


@pytest.mark.parametrize(
    ("keys", "head", "loss", "beta"),
    [
        ("env=cartpole", "histogram", "huber", 1),
        ("env=cartpole agent.head=q", "q", "mse", 1),
        ("env=cartpole agent.loss=huber", "q", "huber", 1),
        ("env=pong env.clip_rewards=false agent.head=q", "q", "mse", 1),
        ("env=pong agent.head=q", "q", "huber", 0.4),
        ("env=cartpole recipe=prioritized", "q", "huber", 1),
    ],
)
def test_raw_rewards_get_an_unbiased_loss_unless_a_paper_or_the_user_chooses(
    keys, head, loss, beta
):
    s = settings_for(*keys.split())
    assert (s.agent.head, s.agent.loss, s.buffer.beta[-1][1]) == (head, loss, beta)


def test_a_sweep_can_take_games_by_pattern():
    with composer(["env=glob(pitfall*)"]) as config:
        assert list(config.plan().jobs) == ["env=pitfall", "env=pitfall2"]


def test_a_users_recipe_beats_a_shipped_one_of_the_same_name(tmp_path):
    (tmp_path / "recipe").mkdir()
    (tmp_path / "recipe/dqn.yaml").write_text("# @package _global_\nagent: {gamma: 0.5}\n")
    with composer(["recipe=dqn"], config_dir=str(tmp_path)) as config:
        assert config.job().settings.agent.gamma == ((0, 0.5),)

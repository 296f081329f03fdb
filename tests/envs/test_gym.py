from pathlib import Path

import pytest

from ddqn_cli.reports.caveats import caveats
from ddqn_cli.reports.reading import read_runs
from ddqn_cli.reports.study import Study
from tests.support import (
    GYM,
    column,
    ddqn,
    record,
    results,
    resumed_copy,
    settings_for,
    train,
)

NOISE = ["env.id=tests.tasks:Noise", "env.max_episode_frames=20", "schedule.frames=600"]


@pytest.mark.parametrize(
    ("space", "model", "seen"),
    [
        ("vector", "mlp", "1 frame of 3 numbers"),
        ("discrete", "mlp", "1 frame of 5 numbers"),
        ("dict", "mlp", "1 frame of 5 numbers"),
        ("grid", "grid", "1 frame of 10x10x4"),
        ("rgb", "small", "4 frames of 52x32,"),
    ],
)
def test_each_kind_of_observation_gets_its_model_and_resumes_exactly(space, model, seen, capsys):
    overrides = [*NOISE, f"env.kwargs.space={space}"]
    chosen = settings_for(f"model={model}", "model.squash_input=true").model
    assert settings_for(*GYM, *overrides).model.model_copy(update={"gated": False}) == chosen
    run = train(Path("run"), *overrides, base=GYM)
    said = capsys.readouterr()
    assert seen in said.out
    assert ("not numbers" in said.err) == (space == "dict")
    assert results(resumed_copy(run)) == results(run)


def test_a_picture_can_be_taken_another_way(capsys):
    run = train(Path("run"), *NOISE, "env.kwargs.space=rgb", "env.view=planes", base=GYM)
    assert ddqn("evaluate", run, "episodes=1", "trust=true") == 0
    assert capsys.readouterr().out.count("1 frame of 52x32x3") == 2


@pytest.mark.parametrize(
    ("keys", "cap"),
    [
        ("env.id=tests.tasks:Noise", 100_000),
        ("env=cartpole env.kwargs.max_episode_steps=200000", 0),
        ("env=cartpole recipe=smoke", 0),
        ("env=cartpole env.max_episode_frames=50", 50),
    ],
)
def test_only_a_task_without_a_time_limit_gets_a_cap_unasked(keys, cap):
    assert settings_for(*keys.split()).env.max_episode_frames == cap


@pytest.mark.slow
def test_a_long_episode_is_played_to_its_end():
    keys = ["env.id=tests.tasks:Long", "schedule.frames=440", "eval.every=100%", "eval.episodes=1"]
    assert record(train(Path("run"), *keys, base=GYM))["score"] == 1


@pytest.mark.parametrize(("task", "capped"), [("Noise", 1), ("Fork", 0)])
def test_episodes_that_the_cap_ends_are_counted_everywhere(task, capped, capsys):
    keys = [f"env.id=tests.tasks:{task}", "env.max_episode_frames=4", "schedule.frames=480"]
    run = train(Path("run"), *keys, base=GYM)
    said = capsys.readouterr()
    assert set(column(run, "episodes", "capped")) == {capped}
    assert column(run, "evaluations", "capped") == [2 * capped] * 2
    assert record(run)["capped_episodes"] == 120 * capped
    assert ("env.max_episode_frames cut 2 short" in said.out) == capped
    assert ("cut short 120 of 120 training" in said.err) == capped
    study = Study(*read_runs([run]))
    assert any("cut short: run (2 " in note for note in caveats(study)) == capped


def test_rewards_are_raw_and_summed_over_skipped_frames():
    overrides = ["env.kwargs.reward=3", "env.frame_skip=2", "env.kwargs.actions=[2,3]"]
    run = train(Path("run"), *NOISE, *overrides, base=GYM)
    assert set(column(run, "episodes", "score")) == {60}


def test_what_the_task_needs_beats_the_recipe_and_loses_to_the_command_line():
    s = settings_for("env=cartpole", "recipe=rainbow")
    assert (s.model.convs, s.env.frame_skip, s.env.clip_rewards) == ((), 1, False)
    assert (s.agent.head, s.schedule.warmup) == ("c51", 20_000)
    assert settings_for("env=cartpole", "model.hidden=[7]").model.hidden == (7,)


def test_cartpole_stopped_in_mid_game_resumes_exactly(stop_at):
    base = ["env=cartpole", *GYM[1:], "env.sticky_prob=0.2"]
    stop_at(1300, "train", *base, "run.dir=run")
    assert ddqn("resume", "run") == 0
    assert results(Path("run")) == results(train(Path("whole"), base=base))


def test_what_a_task_keeps_from_the_game_before_is_restored():
    run = train(Path("run"), "env.id=tests.tasks:Echo", "schedule.epsilon.end=1", base=GYM)
    assert results(resumed_copy(run)) == results(run)


def test_a_task_that_does_not_repeat_starts_fresh_games_and_says_so(stop_at, capsys):
    stop_at(1300, "train", *GYM, "env.id=tests.tasks:Fickle", "run.dir=run")
    assert ddqn("resume", "run", "trust=true") == 0
    assert "does not repeat from its seed" in capsys.readouterr().err
    assert not record(Path("run"))["exact"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env.id=CartPol-v1", "CartPole"),
        ("env.id=CartPole-v1 env.kwargs.colour=red", "colour"),
        ("env.id=nowhere:Task-v0", "cannot import nowhere"),
        ("env.id=tests.tasks:Frok", "Did you mean Fork"),
        ("env.id=CartPole-v1 model=nature", "model=mlp"),
        ("env.id=FrozenLake-v1 env.kwargs.map_name=5x5", "5x5"),
        ("env.id=CartPole-v1 env.view=screen", "env.view=screen does not fit"),
        ("seed=1", "needs the task's id"),
    ],
)
def test_a_task_that_cannot_be_played_is_refused(overrides, message, capsys):
    assert ddqn("train", *GYM, *overrides.split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("outputs").exists()


def test_a_reward_that_is_not_finite_is_blamed_on_the_task(capsys):
    assert ddqn("train", *GYM, *NOISE, "env.kwargs.reward=nan") != 0
    assert "not finite" in capsys.readouterr().err

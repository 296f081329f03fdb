"""One odd value, mask or habit of a task never gives a wrong result."""

from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from ddqn_cli import Agent, DdqnError, evaluate
from ddqn_cli.envs.factory import make_env
from tests.cues import BEST, Masked
from tests.support import (
    SMOKE,
    column,
    ddqn,
    record,
    results,
    resumed_copy,
    settings_for,
    slow,
    train,
)
from tests.test_any_task import LEARN, learned
from tests.untidy import Blank, Pacing, UsedUp

PLAY = [*LEARN, "schedule.frames=64", "schedule.warmup=0", "schedule.update_every=0"]
PLAY += ["eval.every=100%", "eval.episodes=10", "env.num_envs=2"]


def task(name, /, **kwargs):
    return [f"env.id=tests.untidy:{name}", *(f"env.kwargs.{k}={x}" for k, x in kwargs.items())]


@pytest.mark.parametrize("at", [5, *slow(70)])  # in the warm-up, and after it
def test_a_glitch_and_a_code_for_missing_values_change_nothing(at):
    learned(*task("Glitchy", at=at))


@pytest.mark.parametrize("penalty", [1e6, *slow(100, 1e30)])
def test_a_huge_penalty_leaves_small_rewards_to_be_learned(penalty):
    run = learned(*task("Punished", penalty=penalty), "schedule.frames=3200")
    assert results(resumed_copy(run)) == results(run)


def test_a_warm_start_learns_in_its_own_units():
    first = train(Path("first"), *task("Scaled"), base=LEARN)
    other = task("Scaled", size=1e-3, offset=1, prize=1e-3)
    learned(*other, f"init.weights={first}", best=BEST * 1e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (task("Flagged", name="action_mask", flags="[0,0,-inf]"), "is not made of 0 and 1"),
        (task("Flagged", name="action_mask", flags="[0,1,2]"), "is not made of 0 and 1"),
        (task("Flagged", name="legal_moves"), "add env.mask_key=legal_moves"),
        (task("Flagged", name="mask", beside="tokens"), "add env.mask_key=mask"),
        ([*task("Scaled"), "env.action_mask=true"], "has no action_mask"),
        ([*task("Scaled"), "env.mask_key=allowed"], "has no allowed"),
    ],
)
def test_a_mask_that_may_be_misread_is_refused(keys, message, capsys):
    assert ddqn("train", *PLAY, *keys) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "keys",
    [
        task("Flagged", name="mask", beside="obs"),
        task("Flagged", name="action_masks"),
        [*task("Flagged", name="ok", beside="seen"), "env.mask_key=ok"],
    ],
)
def test_a_mask_is_found_under_its_other_names(keys):
    first = make_env(settings_for(*keys).env).reset(0)
    assert (first.mask.tolist(), first.frame.shape) == ([True, True, False], (2,))


@pytest.mark.parametrize(
    "wrappers",
    [
        "gymnasium.wrappers:NormalizeObservation,gymnasium.wrappers:NormalizeReward",
        *slow("tests.untidy:Centred"),
    ],
)
def test_wrappers_with_statistics_score_in_evaluations_as_in_training(wrappers):
    run = learned(*task("Level"), f"env.wrappers=[{wrappers}]", "env.num_envs=4")
    assert max(column(run, "episodes", "score")) == BEST
    assert evaluate(run, "trust=true episodes=10 threads=1")["scores"] == [BEST] * 10


@pytest.mark.parametrize("lanes", [1, 4])
def test_an_evaluation_meets_each_case_once(lanes):
    run = train(Path("run"), *task("Cases"), f"eval.num_envs={lanes}", base=PLAY)
    assert record(run)["score"] == 4.5


@pytest.mark.parametrize("by", ["own", "imported", "old", "Random", "gymnasium", "numpy", "python"])
def test_every_copy_poses_the_problem_of_its_seed_and_has_episodes_of_its_own(by):
    def first_frame(seed, *keys):
        return make_env(settings_for(*task("Drawn", by=by), *keys).env).reset(seed).frame.tolist()

    (prize, noise), (same_prize, other_noise) = first_frame(1), first_frame(2)
    assert (prize, noise) == tuple(first_frame(1))
    assert prize == same_prize != first_frame(1, "env.problem_seed=1")[0]
    assert noise != other_noise


@pytest.mark.parametrize(("reward", "score", "stuck"), [(0, 0, 2), (-1, -1000, 2), (1, 1000, 0)])
def test_a_loop_that_gains_nothing_is_ended_with_its_score_at_the_cap(reward, score, stuck, capsys):
    keys = ["env.max_episode_frames=2001", "eval.episodes=2"]
    run = train(Path("run"), *task("Pacing", reward=reward), *keys, base=PLAY)
    assert record(run)["score"] == score
    assert column(run, "evaluations", "capped") == [2]
    assert column(run, "evaluations", "mean_length") == [2001]
    assert ("Play is stuck in 2" in capsys.readouterr().err) == bool(stuck)


def test_a_loop_is_scored_in_raw_rewards_and_only_the_first_is_played_out(monkeypatch):
    steps, step = [], Pacing.step
    monkeypatch.setattr(Pacing, "step", lambda *given: steps.append(0) or step(*given))
    keys = ["env.max_episode_frames=4001", "env.clip_rewards=true", "eval.episodes=3"]
    run = train(Path("run"), *task("Pacing", reward=-5), *keys, base=PLAY)
    steps.clear()
    assert evaluate(run, "trust=true episodes=3 threads=1")["scores"] == [-10_000] * 3
    assert 6000 < len(steps) < 7000


def test_a_loop_that_a_hidden_clock_ends_keeps_its_true_score():
    run = train(Path("run"), *task("Waiting"), "eval.episodes=2", base=PLAY)
    assert (record(run)["score"], column(run, "evaluations", "capped")) == (10, [0])


@pytest.mark.parametrize("none", [True, False])
def test_a_terminal_observation_may_be_anything(none):
    assert len(
        column(train(Path("run"), *task("Blank", none=none), base=PLAY), "episodes", "score")
    )
    env = Blank(none)
    agent, (obs, _) = Agent(env.observation_space, env.action_space), env.reset(seed=0)
    for _ in range(BEST):
        obs, reward, terminated, *_ = env.step(agent.act(obs))
        agent.observe(obs, reward, terminated)
    assert agent.frames == BEST


def test_a_bug_in_a_constructor_is_not_taken_for_a_single_instance(monkeypatch, capsys):
    monkeypatch.setattr(UsedUp, "settings", {"prize": 1}, raising=False)
    assert ddqn("train", *PLAY, *task("UsedUp")) == 1
    assert "KeyError('prize')" in capsys.readouterr().err


@pytest.mark.parametrize("workers", [0, *slow(1)])
def test_options_reach_reset_and_info_is_logged(workers, capsys):
    keys = ["env.options.level=7", "eval.env.options.level=9", "log.info=[level,costs.fuel,typo]"]
    run = train(Path("run"), *task("Chatty"), *keys, f"env.workers={workers}", base=PLAY)
    assert set(column(run, "episodes", "info.level")) == {7}
    assert set(column(run, "episodes", "info.costs.fuel")) == {BEST}
    assert column(run, "evaluations", "info.level") == [9]
    assert evaluate(run, "trust=true episodes=1 threads=1")["info.level"] == 9
    assert "log.info names typo" in capsys.readouterr().err


def test_no_two_open_copies_have_the_same_number(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    env = settings_for(*task("Chatty"), "env.number_argument=port").env
    with closing(make_env(env)) as first, closing(make_env(env)) as second:
        assert [each.reset(0).info["port"] for each in (first, second)] == [0, 1]
        first.close()
        assert make_env(env).reset(0).info["port"] == 0
        counted_from = env.model_copy(update={"kwargs": {"port": 5000}})
        assert make_env(counted_from).reset(0).info["port"] == 5000


def test_an_atari_game_takes_wrappers_and_resumes_exactly():
    keys = ["env.wrappers=[tests.untidy:Cropped]", "schedule.frames=800", "checkpoint.every=600"]
    run = train(Path("run"), *keys, "eval.every=0", "env.sticky_prob=0.25", base=SMOKE)
    assert make_env(settings_for(*keys[:1]).env).reset(0).frame.shape == (32, 40)
    assert "human" not in record(run)["baselines"]
    assert results(resumed_copy(run)) == results(run)


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        ("gymnasium.wrappers:NormalizeReward", "Leave it out of env.wrappers"),
        ("gymnasium.wrappers:AtariPreprocessing", "already skipped and resized"),
        ("{path:gymnasium.wrappers:FrameStackObservation,kwargs:{stack_size:4}}", "frame_stack"),
    ],
)
def test_an_atari_game_refuses_a_wrapper_whose_work_is_done_already(wrapper, message, capsys):
    assert ddqn("train", *SMOKE, f"env.wrappers=[{wrapper}]")
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "key", ["env.options.bonus=no", "eval.env.options.a.b=Off", "env.kwargs.by=no"]
)
def test_text_that_means_false_is_refused_where_no_signature_says_what_it_is(key, capsys):
    assert ddqn("train", *PLAY, *task("Drawn"), key) == 2
    assert f"{key} would arrive as text" in capsys.readouterr().err


def test_an_agent_whose_loop_resets_unannounced_has_no_target_with_an_illegal_action():
    env = Masked()
    agent = Agent(env.observation_space, env.action_space, "agent.n_step=1")
    for seed in range(30):
        obs, info = env.reset(seed=seed)
        for _ in range(3):
            obs, reward, _, _, info = env.step(agent.act(obs, mask=info["action_mask"]))
            agent.observe(obs, reward, False)
    batch = agent._dqn.replay.sample(500, 1, 0.9, 1)
    assert set(batch.columns["next_mask"].sum(axis=1)) == {2}


def test_an_agent_refuses_steps_from_one_episode_into_the_next_and_its_remedy_works():
    def play(**more):
        envs = gymnasium.make_vec("CartPole-v1", 4, "sync", **more)
        agent = Agent(envs.single_observation_space, envs.single_action_space)
        obs, _ = envs.reset(seed=0)
        for _ in range(150):
            obs, reward, terminated, truncated, _ = envs.step(agent.act(obs))
            agent.observe(obs, reward, terminated, truncated)
            if more and np.any(terminated):
                obs, _ = envs.reset(options={"reset_mask": terminated})
        return agent.frames

    with pytest.raises(DdqnError, match="from one episode into the next"):
        play()
    assert play(vector_kwargs={"autoreset_mode": "Disabled"}) == 600

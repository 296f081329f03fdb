from pathlib import Path
from unittest.mock import Mock

import pytest

from ddqn_cli.runs.baselines import is_no_better_than_random
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.training import diagnosis
from ddqn_cli.training.random_play import find_baselines
from tests.support import ddqn, record, settings_for, train
from tests.test_any_task import LEARN


def baselines_of(*keys):
    return find_baselines(settings_for(*keys), Terminal())


def test_random_play_is_measured_and_the_threshold_is_the_tasks_own():
    baselines = baselines_of("env=cartpole")
    assert baselines["random"] == pytest.approx(22.2, abs=3 * baselines["random_error"])
    assert baselines["random_error"] < 1.5
    assert baselines["threshold"] == 475
    changed = baselines_of("env=cartpole", "env.kwargs.sutton_barto_reward=true")
    assert changed == {"random": -1, "random_error": 0}
    assert "threshold" not in baselines_of("env.id=MountainCar-v0", "env.max_episode_frames=100")


def test_published_scores_stand_only_for_the_game_that_they_were_taken_on():
    assert baselines_of("env=pong") == {"random": -20.7, "human": 14.6}
    assert "human" not in baselines_of("env=pong", "env.mode=1", "recipe=smoke")


@pytest.mark.parametrize(("mean", "verdict"), [(5, True), (19.9, True), (20.1, False)])
def test_a_lead_must_be_two_standard_errors(mean, verdict):
    assert is_no_better_than_random({"random": 10, "random_error": 3}, mean, 4) == verdict


def test_a_run_that_learns_is_set_beside_random_play(capsys):
    run = train(Path("run"), base=LEARN)
    said = capsys.readouterr()
    assert record(run)["baselines"]["random"] == pytest.approx(4 / 3, abs=0.6)
    assert "For comparison: random 1." in said.out
    assert "random play" not in said.err
    assert ddqn("report", run, "output=report") == 0
    table = capsys.readouterr().out
    assert " random " in table
    assert "random play" not in table
    assert Path("report/metrics.png").exists()


@pytest.mark.parametrize(
    ("key", "few_updates", "cause"),
    [
        ("shown=hidden", 2000, "150 updates, which is few"),
        ("shown=hidden", 0, "Nothing in the run points to one cause"),
        ("shown=text", 0, "does not see cue"),
        ("prize=0", 0, "All episodes score the same"),
    ],
)
def test_a_run_that_does_not_learn_says_why(key, few_updates, cause, monkeypatch, capsys):
    monkeypatch.setattr(diagnosis, "_FEW_UPDATES", few_updates)
    run = train(Path("run"), f"env.kwargs.{key}", base=LEARN)
    warning = capsys.readouterr().err.partition("not clearly better than random play")[2]
    assert cause in warning
    if few_updates:
        assert ddqn("report", run, "output=report") == 0
        assert "Not clearly better than random play: run" in capsys.readouterr().out


def test_a_better_evaluation_is_named_however_noisy_the_last_one_is():
    last = {"std": 49, "episodes": 20, "value_cut_off": 0.7}
    state = Mock(evaluation=last, recent_scores=[0, 100], updates=375)
    run = Mock(score=59.5, baselines={"random": 52.6, "random_error": 11})
    said = diagnosis.diagnosis(run, Mock(state=state, **{"source.task.left_out": ()}), 99.8)
    assert "weights=best keeps, scored 99.8" in said
    assert "collects" not in said

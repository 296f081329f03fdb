from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tests.support import (
    HARD,
    SMOKE,
    after_each_play,
    column,
    ddqn,
    network,
    record,
    results,
    resumed_copy,
    rows,
    slow,
    train,
)

QUIET = ["eval.every=0", "checkpoint.every=0"]


def test_one_seed_twice_is_the_same_run_and_another_is_not(straight):
    assert results(train(Path("again"), base=HARD)) == results(straight)
    assert network(train(Path("other"), "seed=1", base=HARD)) != network(straight)


@pytest.mark.parametrize(
    "periods",
    [[*QUIET, "log.every=0"], ["eval.every=2episodes", "checkpoint.every=333", "log.every=7"]],
)
def test_evaluating_logging_and_saving_change_no_weight(periods, straight):
    run = train(Path("run"), *periods, base=HARD)
    assert network(run) == network(straight)
    assert results(run)["episodes"] == results(straight)["episodes"]


def test_averaging_changes_what_is_evaluated_and_saved_but_not_training(straight):
    newest = train(Path("newest"), "agent.average_updates=0", base=HARD)
    for name in ("episodes", "metrics"):
        assert results(newest)[name] == results(straight)[name]
    for name in ("latest", "best"):
        assert network(newest, name) != network(straight, name)
    estimates = (column(run, "evaluations", "value_estimate") for run in (newest, straight))
    assert all(ours != theirs for ours, theirs in zip(*estimates, strict=True))


def test_learning_can_start_without_a_warm_up():
    run = train(Path("run"), *QUIET, "schedule.warmup=0", "schedule.frames=200")
    assert column(run, "metrics", "updates") == [5]  # at 64, 96, 128, 160 and 192 frames


def test_schedules_reach_their_end_values_and_warm_up_has_no_loss(straight):
    first, *_, last = rows(straight, "metrics")
    assert (first["epsilon"], first["loss"], first["score_mean"]) == ("1.0", "", "")
    assert (float(last["epsilon"]), float(last["lr"])) == pytest.approx((0.01, 1.5e-4))
    assert float(last["loss"]) > 0
    assert int(last["buffer_size"]) == 201


@pytest.mark.parametrize(
    ("limit", "frames"),
    [
        ("schedule.max_episodes=2", 1200),
        ("schedule.stop_score=-21", 1000),
        ("schedule.max_seconds=1e-9", 8),
    ],
)
def test_each_limit_finishes_the_run_with_an_evaluation_and_a_save(limit, frames):
    run = train(Path("run"), limit)
    found = record(run)
    assert (found["status"], found["frames"]) == ("finished", frames)
    assert found["reason"] == limit.partition("=")[0]
    assert column(run, "evaluations", "frames").count(frames) == 1
    assert network(run) == network(run, frames)


def test_a_run_that_ends_before_any_update_says_so(capsys):
    run = train(Path("run"), "schedule.max_episodes=1", "schedule.warmup=1500")
    assert "before any update" in capsys.readouterr().out
    assert record(run)["updates"] == 0


def test_without_evaluations_there_is_no_best():
    run = train(Path("run"), *QUIET, "schedule.frames=440")
    assert sorted(file.stem for file in (run / "weights").iterdir()) == ["440", "latest"]
    assert rows(run, "evaluations") == []


@pytest.mark.parametrize("frames", [1040, 2000])  # the latter is just before the final save
def test_weights_that_turn_nan_are_never_saved(frames, capsys):
    def poison(agent):
        if agent.frames + agent.settings.frames_per_step == frames:
            next(agent.engine.online.parameters()).detach().fill_(np.nan)

    with after_each_play(poison):
        assert ddqn("train", *SMOKE, "eval.every=0", "run.dir=run") == 1
    assert "The checkpoint at 1,000 frames is whole" in capsys.readouterr().err
    run = Path("run")
    assert record(run)["status"] == "failed"
    assert [path.name for path in (run / "checkpoints").iterdir()] == ["1000"]
    assert network(run) == network(run, 1000)


def test_the_background_is_subtracted_and_held_actions_resume_exactly():
    run = train(Path("run"), "schedule.epsilon.end=0.5", "eval.every=0")
    weights = safetensors.numpy.load_file(run / "weights/latest.safetensors")
    assert set(weights["network.input.mean"][10:35, 10:30].flat) == {87}  # the ball has crossed it
    assert set(weights["network.input.gain"].flat) == {np.float32(1 / 24)}
    assert results(resumed_copy(run)) == results(run)


@pytest.mark.parametrize(
    "keys", ["", *slow("env.view=ram", "schedule.update_every=4 agent.head=qr", "precision=bf16")]
)
def test_two_overlapped_threads_give_the_results_of_one(keys, capsys):
    keys = [*keys.split(), "schedule.frames=1000", "eval.every=0"]
    one = train(Path("one"), *keys, base=HARD)
    two = train(Path("two"), *keys, "threads=2", base=HARD)
    assert capsys.readouterr().out.count("overlapped") == 1
    assert results(two) == results(one)


@pytest.mark.parametrize(
    ("first", "then", "exact"),
    [
        ("threads=2", "threads=1", True),
        ("threads=2", "overlap=false", False),
        *slow(("threads=1", "threads=3", True), ("threads=1", "overlap=false", True)),
        *slow(("threads=4", "threads=2 overlap=false", True), ("threads=2", "threads=4", False)),
    ],
)
def test_a_resume_is_exact_while_as_many_threads_share_each_sum(first, then, exact):
    run = train(Path("run"), first, "schedule.frames=1000", "checkpoint.every=800", "eval.every=0")
    older = min((run / "checkpoints").iterdir(), key=lambda path: int(path.name))
    assert ddqn("resume", older, *then.split(), "run.dir=copy") == 0
    assert record(Path("copy"))["exact"] == exact
    assert not exact or results(Path("copy")) == results(run)

"""A task or a callback that fails loses nothing that was sound, and is named as the cause."""

import asyncio
import signal
import sys
import time
from pathlib import Path

import pytest

import ddqn_cli
from ddqn_cli.envs.rewards import Rewards
from tests.support import GYM, ddqn, record, results, train
from tests.tasks import Faulty

FAULTY = [*GYM, "env.id=tests.tasks:Faulty", "schedule.frames=1000", "checkpoint.every=0"]


@pytest.fixture(scope="module")
def faultless(tmp_path_factory):
    return train(tmp_path_factory.mktemp("faultless") / "run", base=FAULTY)


def fail_at(step, fault, monkeypatch):
    monkeypatch.setattr("ddqn_cli.commands.train.find_baselines", lambda *_: {})
    monkeypatch.setattr("ddqn_cli.envs.probe.rewards_of", lambda *_: Rewards())
    monkeypatch.setattr(Faulty, "countdown", step + 1)  # the first look at a task plays one
    monkeypatch.setattr(Faulty, "fault", fault)


def raising(error):
    def fault():
        raise error

    return fault


def hang_through_two_signals():
    signal.raise_signal(signal.SIGTERM)
    time.sleep(0.1)
    signal.raise_signal(signal.SIGTERM)
    pytest.fail("The task was left to hang.")


# The first evaluation begins after 504 steps, and has 14.
IN_TRAINING, IN_EVALUATION = (14 + 805, 800), (510, 504)


@pytest.mark.parametrize(
    ("fault", "moment", "status", "words"),
    [
        (raising(RuntimeError("lost")), IN_TRAINING, 1, "Faulty raised RuntimeError('lost')"),
        (raising(RuntimeError("lost")), IN_EVALUATION, 1, ", in play\n"),
        (raising(ConnectionResetError(104, "gone")), IN_TRAINING, 1, "raised ConnectionReset"),
        (raising(asyncio.CancelledError()), IN_TRAINING, 1, "raised CancelledError"),
        (sys.exit, IN_TRAINING, 1, "raised SystemExit()"),
        (lambda: float("nan"), IN_TRAINING, 1, "gave the reward nan"),
        (lambda: 1e39, IN_TRAINING, 1, "gave the reward 1e+39"),
        (hang_through_two_signals, IN_TRAINING, 128 + signal.SIGTERM, "Stopped by SIGTERM"),
        (hang_through_two_signals, IN_EVALUATION, 128 + signal.SIGTERM, "Stopped by SIGTERM"),
    ],
)
def test_a_failing_task_is_named_and_the_run_goes_on_exactly(
    fault, moment, status, words, faultless, monkeypatch, capsys
):
    (step, frames), run = moment, Path("run")
    fail_at(step, fault, monkeypatch)
    assert ddqn("train", *FAULTY, "run.dir=run") == status
    said = "".join(capsys.readouterr())
    assert words in said
    assert "ddqn resume run trust=true" in said
    assert record(run)["checkpoint"] == frames
    assert ddqn("resume", run, "trust=true") == 0
    assert record(run)["exact"]
    assert results(run) == results(faultless)


def test_a_checkpoint_is_saved_before_the_evaluation_that_falls_with_it(monkeypatch):
    seen = []
    fail_at(IN_EVALUATION[0], lambda: seen.append(record(Path("run"))) or 0, monkeypatch)
    train(Path("run"), "checkpoint.every=50%", base=FAULTY)
    assert seen[0]["checkpoint"] == 504


@pytest.mark.parametrize(
    ("error", "raised"), [(OSError("pruned"), OSError), (SystemExit(0), ddqn_cli.DdqnError)]
)
def test_a_callbacks_error_reaches_the_caller_after_a_save(error, raised):
    class Failing(ddqn_cli.Callback):
        def on_step(self, run):
            if run.frames == 640:
                raise error

    with pytest.raises(raised, match=str(error)):
        ddqn_cli.train([*FAULTY, "run.dir=run"], [Failing()])
    found = record(Path("run"))
    assert (found["status"], found["checkpoint"], found["exact"]) == ("failed", 640, False)

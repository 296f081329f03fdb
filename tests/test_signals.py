"""Real processes, and real signals."""

import signal
import time
from pathlib import Path

import pytest

from ddqn_cli.errors import Stopped
from ddqn_cli.signals import STOPPING, stop_on_signals
from tests.support import HARD, column, ddqn, record, results, spawn, train, wait_for

LONG = [*HARD, "schedule.frames=6k", "eval.every=4k", "checkpoint.every=2500"]


def signal_at(run, frames, number, *command):
    """Run `command`, signal it once it has logged `frames`, and return its status and output."""
    table = run / "metrics.csv"
    with spawn(*command) as process:
        try:
            wait_for(
                process,
                lambda: table.exists() and column(run, "metrics", "frames")[-1:] >= [frames],
            )
            process.send_signal(number)
            output, _ = process.communicate(timeout=100)
        finally:
            process.kill()
    return process.returncode, output


def test_a_run_that_is_killed_equals_the_straight_one(straight):
    run = Path("run")
    assert signal_at(run, 1200, signal.SIGKILL, "train", *HARD, "run.dir=run")[0] == -signal.SIGKILL
    assert ddqn("resume", run) == 0
    assert results(run) == results(straight)


@pytest.mark.slow
def test_a_run_that_is_killed_and_stopped_and_is_moved_equals_the_straight_one():
    run = Path("run")
    status, _ = signal_at(run, 600, signal.SIGKILL, "train", *LONG, "run.dir=run")
    assert (status, record(run)["checkpoint"]) == (-signal.SIGKILL, None)

    stops = (signal.SIGINT, signal.SIGTERM)
    for number in stops:
        frames = column(run, "metrics", "frames")[-1] + 800
        status, output = signal_at(run, frames, number, "resume", run)
        assert (status, record(run)["status"]) == (128 + number, "stopped")
        assert output.endswith(f"ddqn resume {run}\n")
        assert ("starts again from 0" in output) == (number == stops[0])
        run = run.rename(f"{run}-moved")

    frames = column(run, "metrics", "frames")[-1] + 800
    assert signal_at(run, frames, signal.SIGKILL, "resume", run)[0] == -signal.SIGKILL
    assert ddqn("resume", run) == 0
    assert results(run) == results(train(Path("straight"), base=LONG))


def test_a_signal_does_not_wait_for_an_evaluation_to_end():
    endless = [*HARD, "eval.episodes=1M", "log.every=1000", "run.dir=run"]
    status, _ = signal_at(Path("run"), 1000, signal.SIGTERM, "train", *endless)
    assert (status, record(Path("run"))["frames"]) == (128 + signal.SIGTERM, 1008)


@pytest.mark.parametrize("number", STOPPING)
def test_each_signal_asks_to_stop(number, request):
    inherited = signal.signal(number, signal.SIG_DFL)  # the tests may be running under nohup
    request.addfinalizer(lambda: signal.signal(number, inherited))
    with stop_on_signals() as stop:
        signal.raise_signal(number)
        with pytest.raises(Stopped) as stopped:
            stop.check()
    assert stopped.value.exit_status == 128 + number


def test_a_scheduler_and_a_supervisor_may_both_signal_without_ending_a_save():
    with stop_on_signals() as stop, stop.shielded():
        signal.raise_signal(signal.SIGUSR2)
        time.sleep(0.1)
        signal.raise_signal(signal.SIGTERM)
        assert stop.requested


def test_a_second_interrupt_leaves_at_once_and_handlers_are_put_back():
    before = signal.getsignal(signal.SIGINT)
    with stop_on_signals():
        signal.raise_signal(signal.SIGINT)
        time.sleep(0.1)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert signal.getsignal(signal.SIGINT) is before

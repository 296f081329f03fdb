import itertools
import re
from pathlib import Path

import pytest

from ddqn_cli.training import cost
from ddqn_cli.training.runtime import training_runtime
from tests.support import FORK, ddqn, results, settings_for, train

BANDIT = [*FORK, "env.id=tests.rules:Bandit"]


@pytest.fixture(autouse=True)
def _each_reading_of_the_clock_takes_a_second(monkeypatch):
    monkeypatch.setattr(cost, "perf_counter", itertools.count().__next__)


def cost_of(*keys):
    settings = settings_for(*BANDIT, *keys)
    return cost.cost_of(settings, training_runtime(settings))


def test_time_follows_the_budget_and_evaluations_and_disk_the_checkpoints():
    short, long = cost_of("schedule.frames=1M"), cost_of("schedule.frames=10M", "eval.every=0")
    assert short.frames_per_second == 8 * 3 / 4  # three steps of eight lanes, in four readings
    assert long.training - short.training == pytest.approx(9e6 / short.frames_per_second)
    assert (short.evaluations > 0, long.evaluations, short.episode_frames) == (True, 0, 1)
    cut = cost_of("schedule.frames=1M", "schedule.max_seconds=900")
    assert cut.training == pytest.approx(900, abs=1)
    assert cut.evaluations < short.evaluations
    assert cost_of("schedule.frames=1M", "checkpoint.every=1%").disk > short.disk


def test_the_disk_counts_a_priority_for_each_transition_in_each_checkpoint():
    keys = "schedule.frames=1M", "buffer.capacity=1M", "checkpoint.every=0"
    uniform, prioritized = (cost_of(*keys, f"buffer={x}").disk for x in ("uniform", "prioritized"))
    assert prioritized - uniform == pytest.approx(7e6, rel=0.2)


def test_a_sweep_is_timed_once_for_each_kind_of_job_and_nothing_is_written(capsys):
    keys = ["seed=0,1,2", "schedule.frames=1M,3M", "run.dir=sweep", "--multirun"]
    assert ddqn("plan", *BANDIT, *keys) == 0
    said = capsys.readouterr().out
    assert "Timing 2 kinds" in said
    assert re.search(r"about 23\.\d days for 6 runs", said)  # 12M frames, at 6 a second
    assert not list(Path().iterdir())


def test_a_run_of_more_than_a_day_says_so_first_and_trains_alike(monkeypatch, capsys):
    plain = train(Path("plain"), base=FORK)
    assert "will take" not in capsys.readouterr().err
    monkeypatch.setattr(cost, "_MANY_SAMPLES", 1)
    monkeypatch.setattr(cost, "_DAY", 10)
    warned = train(Path("warned"), base=FORK)
    assert "default recipe" in (warned / "train.log").read_text().splitlines()[0]
    assert results(warned) == results(plain)

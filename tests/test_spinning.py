import os
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
import torch

from ddqn_cli import spinning
from ddqn_cli.training.runtime import Runtime, configured
from tests.support import record, train

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs Linux and two cores"
)


def test_waiting_for_a_core_is_crowding_and_a_pause_changes_nothing():
    running_and_queued = [(0, 0), (0.5, 0.02), (0.8, 0.2), (0.8, 0.2), (0.81, 0.2), (1.3, 0.22)]
    times = ({"thread": np.array(pair)} for pair in running_and_queued)
    crowding = spinning._crowding(lambda: next(times))
    assert [next(crowding) for _ in range(3)] == [False, True, False]


def test_an_idle_team_exists_only_while_the_cores_are_crowded():
    def threads():
        return {thread.id for thread in psutil.Process().threads()}

    def crowding():
        yield False
        before = threads()
        yield True
        team.update(threads() - before)
        yield False

    team = set()
    spinning._watch(crowding())
    cores, deadline = len(os.sched_getaffinity(0)), time.monotonic() + 30
    while len(team - threads()) < cores and time.monotonic() < deadline:
        time.sleep(0.01)
    assert len(team - threads()) >= cores


def test_bf16_threads_are_kept_apart_only_during_a_run():
    def cores_of_team():
        found = {}
        spinning._on_team(2, lambda member: found.update({member: os.sched_getaffinity(0)}))
        return found

    cores = os.sched_getaffinity(0)
    with configured(Runtime("cpu", "bf16", threads=2), deterministic=False):
        assert torch.get_num_threads() == 2
        with spinning.threads_kept_apart():
            own, others = cores_of_team()[0], cores_of_team()[1]
        assert (len(own), others) == (1, cores - own)
        assert cores_of_team() == {0: cores, 1: others}
    with spinning.threads_kept_apart():
        assert cores_of_team() == {0: cores, 1: cores}


def test_a_larger_team_leaves_its_leader_free():
    cores = os.sched_getaffinity(0)
    with configured(Runtime("cpu", "bf16", threads=3), False), spinning.threads_kept_apart():
        assert os.sched_getaffinity(0) == cores


def test_a_run_goes_on_where_threads_may_not_be_placed():
    with mock.patch("os.sched_setaffinity", side_effect=PermissionError) as refused:
        run = train(Path("run"), "threads=2", "overlap=false", "precision=bf16")
    assert refused.called
    assert record(run)["status"] == "finished"

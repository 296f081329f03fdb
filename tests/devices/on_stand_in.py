"""What `test_stand_in` runs in a process of its own. There, `auto` chooses the pretend GPU."""

import itertools
import os
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch

from ddqn_cli import devices
from tests.support import after_each_play, ddqn, record, results, resumed_copy, train


def _plugged_in():
    from tests.devices import stand_in

    for module in ("training.runtime", "training.restore", "replay.storage"):
        for name, answer in (
            ("wanted_device", lambda x: x.replace("auto", stand_in.NAME)),
            ("has_device", bool),
        ):
            mock.patch(f"ddqn_cli.{module}.{name}", answer, create=True).start()
    devices.has_device = bool
    return stand_in


def whole_life(folder, keys, exports):
    """Train, resume, evaluate and perhaps export. Returns what the test checks."""
    stand_in, marks = _plugged_in(), []
    os.chdir(folder)

    def mark(agent):
        saves = len([*Path("run/checkpoints").glob("*")])
        marks.append(
            SimpleNamespace(updates=agent.counters.updates, saves=saves, waits=stand_in.waits)
        )

    with stand_in.plugged_in():
        with after_each_play(mark):
            run = train(Path("run"), base=keys)
        is_exact = results(resumed_copy(run)) == results(run)
        statuses = [ddqn("evaluate", run, "episodes=1", "threads=1")]
    if exports:
        statuses += [ddqn("export", run, "output=run.onnx")]
        statuses += [ddqn("evaluate", run, "episodes=1", "threads=1", "device=cpu")]
    steps = (x for x in itertools.pairwise(marks) if x[0].updates and x[0].saves == x[1].saves)
    waits = [now.waits - then.waits for then, now in steps][1:]  # the first reads a scale too
    return record(run)["runtime"]["device"], is_exact, statuses, waits


def mistakes_refused():
    stand_in, refused = _plugged_in(), []
    with stand_in.plugged_in():
        there, here = torch.ones(2, 2).to(stand_in.NAME), torch.ones(2, 2)
        for mistake in (
            lambda: there + here,
            lambda: torch.nn.functional.linear(there, here),
            lambda: there.gather(1, here.long()),
            lambda: there.numpy(),
            lambda: there.double(),
            lambda: here.to(stand_in.NAME, non_blocking=True),
        ):
            try:
                mistake()
            except (RuntimeError, TypeError):
                refused.append(True)
            else:
                refused.append(False)
    return refused

"""What several test files share."""

import csv
import functools
import json
import subprocess
import sys
import time
from types import SimpleNamespace
from unittest import mock

import pytest
import safetensors.numpy

from ddqn_cli.cli import main
from ddqn_cli.config.compose import composer
from ddqn_cli.training import loop

SMOKE = ["recipe=smoke", "threads=1", "device=cpu", "agent.batch_size=8"]
# Everything that makes a resume hard: sticky actions, lanes, priorities, and a ring that wraps.
HARD = [*SMOKE, "env.sticky_prob=0.25", "env.num_envs=3", "buffer.capacity=200"]
HARD += ["eval.env.max_episode_frames=280"]
GYM = ["env=gym", "schedule=smoke", "threads=1", "device=cpu", "eval.episodes=2", "log.every=200"]
GYM += ["eval.every=50%", "checkpoint.every=50%"]
DEFAULT_AGENT = GYM.copy()
GYM += ["env.num_envs=8", "agent.batch_size=64", "agent.n_step=3", "agent.gamma=0.99"]
FORK = [*GYM, "env.id=tests.tasks:Fork"]
TABLES = ("episodes", "metrics", "evaluations")


def slow(*cases):
    """Further cases of a test, which only `scripts/test -m slow` runs."""
    rows = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [pytest.param(*row, marks=pytest.mark.slow) for row in rows]


@functools.cache
def settings_for(*overrides):
    with composer(overrides) as config:
        return config.job().settings


def ddqn(*arguments):
    """Run the command in this process, and return its exit status."""
    return main([str(argument) for argument in arguments])


def train(run, *overrides, base=SMOKE):
    assert ddqn("train", *base, *overrides, f"run.dir={run}") == 0
    return run


def resumed_copy(run):
    """A finished run once more, from the checkpoint before its last."""
    older = sorted((run / "checkpoints").iterdir(), key=lambda path: int(path.name))[-2]
    assert ddqn("resume", older, "trust=true", f"run.dir={run}-copy") == 0
    return run.with_name(f"{run.name}-copy")


def after_each_play(look):
    """Within, every run's source calls `look(agent)` as it hands over a step."""
    plain_loop = loop.train

    def watched_loop(agent, source, run):
        def finish():
            played = source.finish()
            look(agent)
            return played

        size = source.frames_per_step
        watched = SimpleNamespace(start=source.start, finish=finish, frames_per_step=size)
        return plain_loop(agent, watched, run)

    return mock.patch.object(loop, "train", watched_loop)


def spawn(*arguments, **options):
    """Start the command as a process of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "ddqn_cli", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def wait_for(process, condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.01)


def rows(run, table):
    with (run / f"{table}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def column(run, table, name):
    return [float(row[name]) for row in rows(run, table) if row[name]]


def record(run):
    return json.loads((run / "run.json").read_text())


def network(run, name="latest"):
    tensors = safetensors.numpy.load_file(run / "weights" / f"{name}.safetensors")
    return {key: tensor.tobytes() for key, tensor in tensors.items()}


def results(run):
    """Every weight, and every CSV value that is not a timing."""
    found = {file.name: network(run, file.stem) for file in (run / "weights").glob("*.safetensors")}
    for table in TABLES:
        found[table] = [
            {name: cell for name, cell in row.items() if "second" not in name}
            for row in rows(run, table)
        ]
    return found


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != ".lock")
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}

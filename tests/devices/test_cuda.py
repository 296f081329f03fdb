"""Whole runs on a real GPU: one for each kind of network, task and part."""

import shutil
from pathlib import Path

import pytest
import torch

from ddqn_cli.runs.recovery import find_weights
from tests.support import ddqn, record, results, resumed_copy, train
from tests.test_examples import EXAMPLES, IDEAS

pytestmark = pytest.mark.gpu

TINY = ["device=cuda", "threads=1", "schedule=smoke", "schedule.frames=400", "log.every=100"]
TINY += ["schedule.warmup=200", "schedule.update_every=8", "schedule.target_every=40"]
TINY += ["env.num_envs=2", "buffer.capacity=120", "agent.batch_size=8", "agent.n_step=2"]
TINY += ["eval.every=100%", "eval.episodes=1", "checkpoint.every=300", "schedule.epsilon=0.1"]
PAPERS = ["dqn", "double_dqn_tuned", "prioritized", "dueling", "c51", "qr_dqn", "iqn", "rainbow"]
RECIPES = ["quick", "strong", *PAPERS, "der", "btr", "dopamine_dqn", "dopamine_rainbow"]
KINDS = [
    *(f"recipe={name} env.max_episode_frames=200" for name in RECIPES),
    "env.max_episode_frames=200 precision=bf16 buffer.store=device env.workers=1",
    "env.max_episode_frames=200 agent.memory=true agent.curiosity=1 buffer.store=device",
    "env.id=CartPole-v1",
    "env.id=Taxi-v4 buffer.store=device",
    "env.id=tests.cues:Masked optim=sgd model.norm=batch",
    "env.id=tests.cues:Cue env.kwargs.shown=shifted",
    "env.id=tests.cues:Cue env.kwargs.shown=in_picture",
    "env.id=tests.cues:Cue env.kwargs.shown=faint",
    "env.id=tests.cues:Cue env.kwargs.shown=colour_stack",
    "env.id=tests.tasks:Steady agent.histogram_limit=1",
    "env.id=tests.hard_tasks:Password agent.memory=true",
    "env.id=tests.hard_tasks:Mixer env.kwargs.masked=true",
    "env=tictactoe",
    "env=connect_four",
]


def assert_whole_life(run):
    assert record(run)["runtime"]["device"] == "cuda"
    assert results(resumed_copy(run)) == results(run)
    for device in ("cuda", "cpu"):
        assert ddqn("evaluate", run, "episodes=2", "trust=true", f"device={device}") == 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_resumes_exactly_and_graphs_change_only_its_rounding(kind):
    keys = [*kind.split(), "deterministic=true"]
    runs = [train(Path(x), *keys, f"cuda_graphs={x}", base=TINY) for x in ("false", "true")]
    for run in runs:
        assert_whole_life(run)
    torch.testing.assert_close(*(find_weights(run).network for run in runs), atol=1e-3, rtol=1e-3)


def test_a_users_parts_run_and_resume_exactly(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    keys = ["env.max_episode_frames=200", "deterministic=true", *IDEAS, *IDEAS.values()]
    assert_whole_life(train(Path("run"), *keys, base=TINY))


@pytest.mark.parametrize("graphs", [False, True])
def test_a_log_is_learned_from(graphs):
    shutil.copy(Path(__file__).parents[1] / "data/format-3/log.csv", ".")
    keys = ["data.path=log.csv", "device=cuda", "deterministic=true", f"cuda_graphs={graphs}"]
    run = train(Path("run"), "schedule.frames=40", "checkpoint.every=50%", base=keys)
    assert results(resumed_copy(run)) == results(run)

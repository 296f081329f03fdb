"""Each example in docs/examples, by the command in its docstring."""

import runpy
import shlex
from pathlib import Path

import pytest

from tests.support import (
    GYM,
    column,
    ddqn,
    network,
    record,
    results,
    resumed_copy,
    slow,
    train,
)

EXAMPLES = Path(__file__).parents[1] / "docs/examples"
BRIEFLY = GYM[1:]


@pytest.fixture(autouse=True)
def _examples_can_be_imported(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


def run_example(name, *overrides):
    lines = (EXAMPLES / f"{name}.py").read_text().splitlines()
    (command,) = (line for line in lines if line.startswith("ddqn "))
    assert ddqn(*shlex.split(command)[1:], *overrides, "run.dir=run") == 0
    return Path("run")


@pytest.mark.slow
def test_the_pixel_game_is_learned():
    run = run_example("catch", "threads=1", "device=cpu")
    assert record(run)["score"] >= 0.8


def test_the_network_is_swept_logged_and_resumed_with_its_dropout():
    sweep = run_example("network", *BRIEFLY, "model.kwargs.dropout=0.2", "agent.head=qr")
    narrow, wide = (sweep / f"model.kwargs.width={width}" for width in (32, 64))
    norms = [column(run, "metrics", "model.gate_norm")[-1] for run in (narrow, wide)]
    assert 0 < norms[0] < norms[1]
    assert results(resumed_copy(wide)) == results(wide)


def test_the_loss_is_logged_and_resumed_with_its_state():
    run = run_example("loss", *BRIEFLY)
    assert column(run, "metrics", "loss.gap")[-1] > 0
    assert results(resumed_copy(run)) == results(run)


def test_the_callback_finishes_a_run_and_is_resumed_with_its_state():
    idle = ["schedule.update_every=0", "env.max_episode_frames=5"]  # every evaluation scores 5
    run = run_example("callback", *BRIEFLY, *idle, "eval.every=400", "checkpoint.every=800")
    assert (record(run)["reason"], record(run)["frames"]) == ("callback", 1200)
    assert column(run, "metrics", "callback.waited") == [0, 0, 0, 0, 1, 1]
    assert results(resumed_copy(run)) == results(run)


IDEAS = {
    "transform.path=shifts:shift": "transform.kwargs.pad=1",
    "aux.path=auxiliary:InverseModel": "aux.kwargs.weight=1",
    "explore.path=boltzmann:choose": "explore.kwargs.temperature=0.01",
    "buffer.path=sampler:LeastReplayed": "buffer.kwargs.candidates=3",
    "optim.name=optimizer:Lion": "optim.kwargs.beta=0.5",
    "callback.path=resets:Resets": "callback.kwargs.updates=4",
}
TINY = ["threads=1", "device=cpu", "precision=fp32", "schedule=smoke", "schedule.frames=400"]
TINY += ["schedule.warmup=200"]
TINY += ["env.num_envs=2", "buffer.capacity=120", "agent.batch_size=4", "agent.n_step=2"]
TINY += ["schedule.update_every=16", "eval.every=0", "checkpoint.every=300", "log.every=100"]
TINY += ["env.screen_size=12", "model.convs=[[2,4,4]]", "model.hidden=[4]"]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return network(train(tmp_path_factory.mktemp("plain") / "run", base=TINY))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["auxiliary", "boltzmann", "sampler", "optimizer", "resets"])
def test_the_command_of_an_idea_runs(name):
    assert record(run_example(name, *BRIEFLY))["updates"] > 0


@pytest.mark.parametrize("idea", IDEAS.items(), ids=IDEAS)
def test_an_idea_changes_what_is_learned(idea, plain):
    assert network(train(Path("run"), *idea, base=TINY)) != plain


@pytest.mark.parametrize(
    "recipe", ["quick", "der", *slow("btr", "dqn", "prioritized", "c51", "qr_dqn", "iqn")]
)
def test_all_ideas_work_at_once_with_a_recipe_and_resume_exactly(recipe):
    run = train(Path("run"), f"recipe={recipe}", *IDEAS, *IDEAS.values(), base=TINY)
    assert column(run, "metrics", "aux.loss")[-1] > 0
    assert 0 <= column(run, "metrics", "aux.accuracy")[-1] <= 1
    assert results(resumed_copy(run)) == results(run)


@pytest.mark.slow
def test_the_agent_exploits_its_opponent():
    assert runpy.run_path(str(EXAMPLES / "opponent.py"))["main"]() > 0.6

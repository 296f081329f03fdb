"""Graphs without a GPU. The CPU's recording stands in for CUDA's: no Python code runs again."""

import gc
import weakref
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

from ddqn_cli import Callback, train
from ddqn_cli.agent import cpu_graphs, graphs
from ddqn_cli.agent.actor import Actor
from ddqn_cli.agent.exploration import EpsilonGreedy
from tests.agent.test_learner import make_batch, make_engine
from tests.support import DEFAULT_AGENT, results


@pytest.fixture
def recordings():
    with mock.patch.object(cpu_graphs, "capture", wraps=cpu_graphs.capture) as capture:
        yield capture.call_args_list


def both(keys):
    return [make_engine(*keys.split(), f"cuda_graphs={x}") for x in (False, True)]


def learn_alike(engines, rates):
    for seed, lr in enumerate(rates):
        torch.testing.assert_close(*(each.update(make_batch(seed), lr) for each in engines))
        for engine in engines:
            engine.sync_target()
    torch.testing.assert_close(*(each.online.state_dict() for each in engines))
    assert engines[0].pop_metrics() == pytest.approx(engines[1].pop_metrics(), rel=1e-4)


@pytest.mark.parametrize(
    "keys",
    [
        "recipe=quick model.norm=batch",
        "recipe=prioritized optim.clip_value=0.01",
        "recipe=rainbow optim.clip_norm=0.01",
        "recipe=qr_dqn optim=sgd",
        "recipe=btr",
    ],
)
def test_one_graph_does_what_the_eager_update_does(keys, recordings):
    learn_alike(both(keys), rates=[1e-3, 3e-4, 0, 1e-4])
    assert len(recordings) == 1


def test_a_graph_is_recorded_anew_once_a_callback_has_dropped_some_moments(recordings):
    learn_alike(engines := both("recipe=quick"), rates=[1e-3] * 2)
    for engine in engines:
        engine.share_network()
        engine.learner.descent.optimizer.state.pop(next(engine.online.dense.parameters()))
    learn_alike(engines, rates=[1e-3] * 2)
    assert len(recordings) == 2


def test_an_earlier_runs_graph_is_freed_before_cuda_records_the_next():
    earlier, alive = make_engine("cuda_graphs=true"), []
    earlier.update(make_batch(), 1e-3)
    gc.collect()  # what survives is now too old for a collection to come by itself
    remains = weakref.ref(earlier)
    del earlier
    with mock.patch("torch.cuda"):
        graphs.capture(lambda: alive.append(remains()), torch.device("cuda"))
    assert set(alive) == {None}


def test_a_graph_acts_with_new_noise_in_each_step():
    network, obs = (
        make_engine("recipe=btr", "agent.noisy_sigma=5").online,
        make_batch().columns["obs"],
    )
    actors = [
        Actor(network, EpsilonGreedy(network.task), np.random.default_rng(0), x)
        for x in (False, True)
    ]
    eager, graphed = ([actor.act(obs, 0).tolist() for _ in range(3)] for actor in actors)
    assert graphed == eager != [eager[0]] * 3


@pytest.mark.parametrize(
    "keys",
    [
        "env.id=CartPole-v1",
        "env.id=CartPole-v1 model.hidden=[1024,512]",
        "env.id=tests.cues:Masked buffer=prioritized optim.clip_norm=0.1 agent.average_updates=9",
        "env.id=tests.cues:Cue env.kwargs.shown=shifted agent.head=qr optim=rmsprop",
        "env.id=tests.tasks:Steady agent.histogram_limit=1 model.squash_input=false",
    ],
)
def test_a_small_network_is_recorded_and_gives_the_plain_results_exactly(keys, recordings):
    keys = [*DEFAULT_AGENT, "schedule.frames=960", "schedule.update_every=16", *keys.split()]
    train([*keys, "run.dir=plain"], [Callback()])  # a callback may change the network
    assert not recordings
    train([*keys, "run.dir=recorded"])
    assert len(recordings) == 2  # the update, and acting
    assert results(Path("recorded")) == results(Path("plain"))


def test_a_function_that_reads_a_value_back_is_not_recorded():
    with pytest.raises(RuntimeError, match="reads a value back"):
        cpu_graphs.capture(lambda: torch.ones(1).item())

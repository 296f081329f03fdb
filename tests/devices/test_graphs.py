"""Graphs without a GPU: the operations of one call are recorded, and run again in its place.

As in a CUDA graph, the Python code does not run again, so a number that it passed stays fixed.
"""

import gc
import weakref

import numpy as np
import pytest
import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from ddqn_cli.agent import cuda_graphs
from ddqn_cli.agent.actor import Actor
from ddqn_cli.agent.exploration import EpsilonGreedy
from tests.agent.test_learner import make_batch, make_engine


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation is not torch.ops.aten._local_scalar_dense.default, "it reads a value back"
        result = operation(*args, **kwargs or {})
        if not operation.is_view:
            self.calls.append((operation, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, recorded in self.calls:
            result = operation(*args, **kwargs)
            for old, new in zip(*map(pytree.tree_leaves, (recorded, result)), strict=True):
                if isinstance(old, torch.Tensor) and old is not new:
                    old.data.copy_(new)


@pytest.fixture(autouse=True)
def recordings(monkeypatch):
    made = []

    def capture(function, device):
        function()
        with Recording() as recording:
            function()
        made.append(recording)
        return recording.replay

    monkeypatch.setattr(cuda_graphs, "capture", capture)
    return made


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
        engine.learner.descent.optimizer.state.pop(next(engine.online.dense.parameters()))
    learn_alike(engines, rates=[1e-3] * 2)
    assert len(recordings) == 2


def test_an_earlier_runs_graph_is_freed_before_the_next_is_recorded(monkeypatch):
    earlier, later = (make_engine("cuda_graphs=true") for _ in range(2))
    earlier.update(make_batch(), 1e-3)
    gc.collect()  # what survives is now too old for a collection to come by itself
    remains, capture, alive = weakref.ref(earlier), cuda_graphs.capture, []
    monkeypatch.setattr(cuda_graphs, "capture", lambda *x: alive.append(remains()) or capture(*x))
    del earlier
    later.update(make_batch(), 1e-3)
    assert alive == [None]


def test_a_graph_acts_with_new_noise_in_each_step():
    network, obs = (
        make_engine("recipe=btr", "agent.noisy_sigma=5").online,
        make_batch().columns["obs"],
    )
    actors = [Actor(network, EpsilonGreedy(3), np.random.default_rng(0), x) for x in (False, True)]
    eager, graphed = ([actor.act(obs, 0).tolist() for _ in range(3)] for actor in actors)
    assert graphed == eager != [eager[0]] * 3

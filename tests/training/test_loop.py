"""The loop and its seams, with experience from a source that is no simulator."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from ddqn_cli.agent import parts
from ddqn_cli.columns import Column, Use
from ddqn_cli.config.parts import Seam
from ddqn_cli.training import build, loop
from ddqn_cli.training.dqn import Dqn
from ddqn_cli.training.runtime import Runtime
from ddqn_cli.training.state import Counters
from ddqn_cli.types import TaskSpec, Transitions
from tests.support import settings_for

TASK, CPU = TaskSpec((1,), 1, ("left", "right"), "float32"), Runtime("cpu", "fp32", 1)
KEYS = ["env=cartpole", "schedule=smoke", "agent.batch_size=8", "model.hidden=[8]"]


class Log:
    """Episodes of one step, in which only `right` pays. It never asks the agent to act."""

    def __init__(self, lanes):
        self.frames_per_step, self._rng = lanes, np.random.default_rng(0)

    def start(self, act):
        self._actions = self._rng.integers(2, size=self.frames_per_step)

    def finish(self):
        actions, ended = self._actions, np.ones(self.frames_per_step, bool)
        return Transitions(np.zeros((len(ended), 1)), actions, actions, ended, ended, {}, {}), []


class Budget:
    def __init__(self, agent, frames):
        self._agent, self._frames = agent, frames

    def stop_reason(self):
        return "frames" if self._agent.frames >= self._frames else None

    def after_step(self, episodes):
        pass


def make_agent(*keys, lanes=8, overlap=False):
    settings = settings_for(*KEYS, f"env.num_envs={lanes}", *keys)
    engine = build.make_engine(settings, TASK, CPU, overlap, is_shared=overlap)
    actor, replay = build.make_actor(settings, engine), build.make_replay(settings, engine, CPU)
    return Dqn(settings, Counters(settings.learning_starts), actor, engine, replay, print)


def learn(agent, frames):
    assert loop.train(agent, Log(agent.settings.env.num_envs), Budget(agent, frames)) == "frames"
    network = agent.engine.online
    return network(network.input(np.zeros((1, 1, 1), "f")))[0].tolist()


QUICK = [
    "schedule.target_every=0",
    "schedule.update_every=8",
    "optim.lr=0.02",
    "agent.advantage_learning=0",
]


def test_the_agent_learns_from_any_source():
    assert learn(make_agent(*QUICK), 2000) == pytest.approx([0, 1], abs=0.15)


@pytest.mark.parametrize("lanes", [1, 5])
@pytest.mark.parametrize(("every", "each"), [(4, 1), (24, 3)])
def test_updates_and_target_syncs_keep_their_ratio(lanes, every, each):
    keys = [f"schedule.update_every={every}", f"schedule.updates={each}"]
    agent = make_agent(*keys, "schedule.target_every=48", "schedule.warmup=240", lanes=lanes)
    synced = []
    agent.engine.sync_target = lambda: synced.append(agent.counters.updates)
    learn(agent, 480)
    assert synced == [48 // every * each * count for count in range(1, 6)]


def test_a_step_that_is_taken_again_finds_no_update_due():
    agent = make_agent(*QUICK)
    learn(agent, 480)
    for _ in range(2):
        agent.learn(until=488)
    assert agent.counters.updates == 11


class Generosity(parts.Part):
    """A whole capability: it stores a bonus for going left, and adds that to the reward."""

    columns = (Column("bonus", Use.SUMMED),)

    @classmethod
    def is_wanted(cls, settings):
        return True

    def on_store(self, transitions):
        return {"bonus": 3.0 * (transitions.action == 0)}

    def transform(self, batch):
        return replace(batch, reward=batch.reward + batch.columns["bonus"])


def test_a_capability_is_one_class_and_one_row_of_the_table(monkeypatch):
    seam = Seam("generosity", in_update=True, learner_part="tests.training.test_loop:Generosity")
    monkeypatch.setattr(parts, "SEAMS", (seam,))
    assert learn(make_agent(*QUICK), 2000) == pytest.approx([3, 1], abs=0.4)


class Undeclared(torch.nn.Identity):
    """Notes the thread and the mode of each pass."""

    def __init__(self):
        super().__init__()
        self.passes = set()

    def forward(self, inputs):
        self.passes.add((threading.current_thread().name, self.training, torch.is_grad_enabled()))
        return inputs


def test_a_layer_that_is_not_declared_pure_stays_on_one_thread_and_finds_targets_in_eval_mode():
    agent = make_agent(*QUICK, overlap=True)
    assert agent.engine.online.is_pure
    agent.engine.online.dense.trunk.append(layer := Undeclared().eval())
    loop.train(agent, Log(8), Budget(agent, 480))
    agent.engine.close()
    main = threading.current_thread().name
    assert layer.passes == {(main, False, False), (main, True, True)}

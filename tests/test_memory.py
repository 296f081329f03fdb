from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from ddqn_cli import Agent, evaluate, load_policy
from ddqn_cli.agent.memory import Past, Stretch
from ddqn_cli.agent.policy import GreedyPolicy
from ddqn_cli.columns import MEMORY
from ddqn_cli.envs.factory import task_spec
from ddqn_cli.runs.recovery import find_weights
from ddqn_cli.training.networks import make_network
from tests.hard_tasks import Levers, Password
from tests.support import GYM, after_each_play, ddqn, results, settings_for, slow, train

PASSWORD = "env.id=tests.hard_tasks:Password"
REMEMBER = [*GYM, "agent.memory=true", PASSWORD]
LEARN = ["threads=1", "device=cpu", "eval.every=100%", "eval.episodes=40", "schedule.warmup=500"]


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    keys = [*LEARN, PASSWORD, "agent.memory=true", "schedule.frames=5k"]
    return train(tmp_path_factory.mktemp("memory") / "run", base=keys)


def score(task, act, reset, episodes=20):
    total = 0
    for seed in range(episodes):
        (obs, _), reward, over = task.reset(seed=seed), None, False
        reset()
        while not over:
            obs, reward, over, *_ = task.step(act(obs, reward))
            total += reward
    return total / episodes


def test_evaluations_and_a_loaded_policy_remember(learned):
    assert evaluate(learned, "trust=true episodes=23 num_envs=5")["mean"] == 1
    policy = load_policy(learned, trust=True)
    assert score(Password(), lambda obs, paid: policy.act(obs, reward=paid), policy.reset) == 1
    assert score(Password(), lambda obs, _: policy.act(obs), policy.reset) == 1


def test_a_look_at_the_values_changes_no_memory_and_lanes_are_reset_apart(learned):
    policy, question = load_policy(learned, trust=True), np.float32([[0, 1, 0]] * 2)
    policy.act(np.float32([[-1, 0, 0], [1, 0, 0]]))
    for _ in range(5):
        policy.act(np.zeros((2, 3), np.float32))
    before = policy.q_values(question)
    assert before.argmax(axis=1).tolist() == [0, 1]
    assert (policy.q_values(question) == before).all()
    policy.reset([True, False])
    assert (policy.q_values(question) == before).all(axis=1).tolist() == [False, True]


def test_an_export_carries_the_memory(learned):
    assert ddqn("export", learned, "output=p.onnx", "trust=true") == 0
    session, policy, feed = (
        onnxruntime.InferenceSession("p.onnx"),
        load_policy(learned, trust=True),
        {},
    )

    def reset():
        policy.reset()
        feed["memory"] = np.zeros((1, session.get_inputs()[1].shape[1]), np.float32)

    def act(obs, reward):
        feed.update(observation=obs[None], last_reward=np.float32([reward]))
        action, q, feed["memory"] = session.run(["task_action", "q_values", "next_memory"], feed)
        assert q[0] == pytest.approx(policy.q_values(obs, reward=reward), abs=1e-3)
        policy.act(obs, reward=reward)
        return action[0]

    assert score(Password(), act, reset, episodes=4) == 1


def test_a_stretch_is_valued_as_its_steps_were_when_played():
    settings = settings_for(*REMEMBER)
    network = make_network(task_spec(settings.env), settings.model, settings.agent, 0, "cpu")
    rng, past, states, values = np.random.default_rng(0), Past(network.memory), [], []
    observations = rng.normal(size=(9, 1, 3, 1)).astype(np.float32)
    for step, obs in enumerate(observations):
        states.append(past.of(1))
        decision = GreedyPolicy(network).act(obs, None, states[-1])
        values.append(decision.q[0])
        past.played(decision.memory, rng.integers(2, size=1))
        past.paid(rng.normal(size=1))
        past.forget(step == 5)
    stored = torch.tensor(np.concatenate(states[2:]))
    stored[1:, :64] = 9  # what the recurrence made of later steps is stale, and must not be read
    with torch.no_grad():
        again = network(Stretch(network.input(observations[2:, 0]), stored[None], {}))
    assert again.numpy() == pytest.approx(np.array(values[2:]), abs=1e-5)


def test_a_cut_episodes_last_frame_has_its_memory_and_is_never_learned_from():
    seen = []
    with after_each_play(lambda agent: seen.append(agent.replay)):
        train(Path("run"), "env.kwargs.cut=true", "schedule.frames=600", base=REMEMBER)
    rows = next(seen[0].blocks(seen[0].oldest)).rows
    assert not rows["playable"].all()
    assert (rows[MEMORY][:, -1] == (rows["age"] > 0)).all()
    columns = seen[0].sample(256, 3, 0.9, 1).columns
    asked = columns["stretches_obs"][:, 1, 0] == 1
    assert not asked[columns["obs_at"] - 1][columns["obs_at"] % columns[MEMORY].shape[1] > 0].any()


@pytest.mark.parametrize(
    "keys",
    ["env.kwargs.cut=true", *slow("env.kwargs.picture=true agent.head=iqn agent.noisy=true")],
)
def test_a_resume_is_exact(keys, stop_at):
    keys = [*REMEMBER, *keys.split(), "schedule.frames=900"]
    stop_at(610, "train", *keys, "run.dir=stopped")
    assert ddqn("resume", "stopped", "trust=true") == 0
    assert results(Path("stopped")) == results(train(Path("whole"), base=keys))


@pytest.mark.slow
def test_an_agent_learns_from_its_rewards_and_is_saved_in_mid_episode():
    task, keys = Levers(), "agent.memory=true schedule.frames=2400 schedule.warmup=200"
    agent = Agent(task.observation_space, task.action_space, f"{keys} schedule.update_every=8")

    def play(agent, steps):
        total, _ = 0, task.reset(seed=1)
        for _ in range(steps):
            obs, reward, over, *_ = task.step(agent.act(0))
            agent.observe(obs, reward, over)
            total += reward
            if over:
                task.reset()
        return total / steps

    play(agent, 2403)
    agent.save("agent.safetensors")
    assert (Agent.load("agent.safetensors").q_values(0) == agent.q_values(0)).all()
    agent.learning = False
    agent.reset()
    assert play(agent, 400) > 0.85  # a policy that cannot tell gets 0.5


@pytest.mark.parametrize(("task", "hints"), [(PASSWORD, True), *slow(("env=cartpole", False))])
def test_a_run_without_memory_says_when_it_needs_one(task, hints, capsys):
    train(Path("run"), task, "schedule.frames=6k", "schedule.update_every=320", base=LEARN)
    assert ("agent.memory=true" in capsys.readouterr().err) == hints


@pytest.mark.parametrize("key", ["init.replay=other", "transform.path=shifts:Shift"])
def test_what_cannot_work_with_memory_is_refused(key, capsys):
    assert ddqn("train", *REMEMBER, key) == 2
    assert "agent.memory=true" in capsys.readouterr().err


def test_batch_normalisation_learns_though_the_target_passes_over_the_stretches_first():
    keys = ["env.id=tests.hard_tasks:Password", "env.kwargs.picture=true", "agent.memory=true"]
    keys += ["model.norm=batch", "model.convs=[[2,8,8]]", "schedule.frames=500", "eval.every=0"]
    weights = find_weights(train(Path("run"), *keys, base=GYM)).network
    assert weights["torso.1.running_mean"].any()

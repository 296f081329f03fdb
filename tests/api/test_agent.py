import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from ddqn_cli import Agent, DdqnError, load_policy
from tests.tasks import SPACES, Fork, Noise

BRIEF = "schedule=smoke schedule.warmup=40 schedule.update_every=4 agent.batch_size=8 device=cpu"


def agent_for(env, overrides=BRIEF):
    return Agent(env.observation_space, env.action_space, overrides)


def play(agent, env, steps, obs=None):
    """Returns the actions, and the observation to go on from."""
    obs, actions = env.reset(seed=0)[0] if obs is None else obs, []
    for _ in range(steps):
        actions.append(agent.act(obs))
        obs, reward, terminated, truncated, _ = env.step(actions[-1])
        agent.observe(obs, reward, terminated, truncated)
        if terminated or truncated:
            obs, _ = env.reset()
    return actions, obs


@pytest.mark.slow
def test_a_batch_of_games_teaches_the_true_values():
    envs = SyncVectorEnv([Fork] * 8, autoreset_mode=AutoresetMode.DISABLED)
    settings = "agent.gamma=0.8 agent.n_step=1 schedule.frames=8000 schedule.warmup=400 "
    settings += "schedule.target_every=160 schedule.epsilon.end=1 optim.lr=1e-2 model.hidden=[32] "
    settings += "agent.advantage_learning=0 agent.random_hold=1"
    agent, (obs, _) = agent_for(Fork, settings), envs.reset()
    while agent.frames < 8000:
        obs, reward, terminated, truncated, _ = envs.step(agent.act(obs))
        agent.observe(obs, reward, terminated, truncated)
        if (ended := terminated | truncated).any():
            obs, _ = envs.reset(options={"reset_mask": ended})
    expected = np.array([[1.04, 0.5], [1.3, 1.3], [1, 0], [1.25, 1.25]])
    assert agent.q_values(np.arange(4)) == pytest.approx(expected, abs=0.07)


@pytest.mark.parametrize("space", ["discrete", "dict", "tuple", "board", "rgb"])
def test_a_saved_agent_goes_on_exactly(space):
    envs = [gymnasium.wrappers.TimeLimit(Noise(space), 9) for _ in range(2)]
    straight, stopped = (agent_for(env, f"{BRIEF} agent.noisy=true") for env in envs)
    expected, last = play(straight, envs[0], 120)
    first, obs = play(stopped, envs[1], 70)
    stopped.save("saved/agent.safetensors")
    loaded = Agent.load("saved/agent.safetensors", device="cpu")
    assert first + play(loaded, envs[1], 50, obs)[0] == expected
    assert loaded.q_values(last).tolist() == straight.q_values(last).tolist()


def test_without_learning_it_plays_greedily_and_changes_nothing():
    agent = agent_for(env := Fork())
    play(agent, env, 60)
    agent.learning, before = False, agent.q_values([0, 1, 2, 3])
    assert len({play(agent, env, 4)[0][0] for _ in range(20)}) == 1
    assert agent.act([0, 1, 2, 3]).tolist() == before.argmax(axis=1).tolist()
    assert (agent.frames, agent.q_values([0, 1, 2, 3]).tolist()) == (60, before.tolist())
    agent.learning = True
    play(agent, env, 20)
    assert agent.q_values([0, 1, 2, 3]).tolist() != before.tolist()


@pytest.mark.parametrize("space", SPACES)
def test_one_observation_a_list_and_gymnasiums_batch_agree(space):
    envs = SyncVectorEnv([lambda: Noise(space)] * 3)
    agent, batch = agent_for(envs.envs[0]), envs.reset(seed=0)[0]
    apart = [env.reset(seed=seed)[0] for seed, env in enumerate(envs.envs)]
    expected = np.array([agent.q_values(obs) for obs in apart])
    for together in (batch, apart):
        assert agent.q_values(together) == pytest.approx(expected, abs=1e-5)


def test_calls_that_make_no_sense_are_refused():
    with pytest.raises(DdqnError, match="frame_skip has no effect"):
        agent_for(Fork, "env.clip_rewards=true env.frame_skip=4")
    agent = agent_for(Fork)
    with pytest.raises(DdqnError, match="Call act before"):
        agent.observe(0, 0.0, False)
    with pytest.raises(DdqnError, match=r"observation of Discrete\(4\)"):
        agent.act(4)
    agent.act([0, 1])
    with pytest.raises(DdqnError, match="needs 2 of each"):
        agent.observe([0, 1], [1, 2, 3], False)
    with pytest.raises(DdqnError, match="not finite"):
        agent.observe([0, 1], np.nan, False)
    agent.observe([0, 1], 0, False)
    agent.act(0)
    with pytest.raises(DdqnError, match="2 environments at a time"):
        agent.observe(0, 0, False)


def test_an_agent_and_a_run_are_not_taken_for_each_other(straight):
    agent_for(Fork).save("agent.safetensors")
    with pytest.raises(DdqnError, match=r"Only Agent\.load opens it"):
        load_policy("agent.safetensors")
    with pytest.raises(DdqnError, match="For a run, use load_policy"):
        Agent.load(straight)


def test_the_agent_learns_from_the_action_that_the_caller_played():
    keys = "schedule=smoke schedule.warmup=20 schedule.update_every=1 agent.batch_size=16"
    agent = Agent(Discrete(1), MultiDiscrete([2, 2]), keys)
    for step in range(200):
        agent.act(0)
        played = divmod(step % 4, 2)
        agent.observe(0, float(played == (1, 0)), True, action=played)
    assert agent.q_values(0).argmax() == 2
    agent.act(0, mask=[1, 0, 1, 1])
    for action, message in (([0, 2], "must be 1 of"), ([1, 0], "illegal")):
        with pytest.raises(DdqnError, match=message):
            agent.observe(0, 0.0, True, action=action)


def test_greedy_play_follows_what_was_learned_since_the_last():
    def greedy_values(agent):
        agent.learning = False
        values = agent.q_values(np.ones(3, np.float32)).tolist()
        agent.learning = True
        return values

    asked, unasked = (agent_for(Noise(), f"{BRIEF} agent.average_updates=400") for _ in range(2))
    before = greedy_values(asked)
    for agent in (asked, unasked):
        play(agent, Noise(), 100)
    assert greedy_values(asked) == greedy_values(unasked) != before


def paid(agent, rewards, window=0):
    """It stands in a cycle of two states, which is truncated after each `window` steps."""
    for step, reward in enumerate(rewards):
        agent.act(step % 2)
        agent.observe((step + 1) % 2, reward, False, window and step % window == 0)
    return agent


def eager_agent():
    keys = "schedule.warmup=20 schedule.update_every=1 schedule.target_every=10 model.hidden=[16]"
    return Agent(Discrete(2), Discrete(2), f"{keys} agent.batch_size=8 schedule.epsilon.start=0")


@pytest.mark.parametrize("first", [[1e-6, 1, 1], [1e-6] + [0] * 39])
def test_one_tiny_reward_does_not_set_the_unit(first):
    assert paid(eager_agent(), first + [1] * 60)._dqn.engine.online.head.scale == 1


def test_small_rewards_that_come_late_leave_what_was_learned():
    agent = paid(eager_agent(), [1] * 250)
    before = agent.q_values(0).max()
    assert paid(agent, [0.01] * 10 + [1] * 20).q_values(0).max() > before / 2 > 1


def test_a_copy_learns_on_by_itself():
    agent = paid(eager_agent(), [1] * 30)
    before, twin = agent.q_values(0), paid(copy.deepcopy(agent), [1] * 20)
    assert (agent.q_values(0) == before).all()
    assert (paid(agent, [1] * 20).q_values(0) == twin.q_values(0)).all()


def test_the_callers_inference_mode_leaves_no_trace():
    agent = eager_agent()
    with torch.inference_mode():
        first = agent.act(0)
    assert agent.act(0) == first


def test_a_task_that_never_ends_may_be_truncated_without_a_reset():
    assert paid(eager_agent(), [0] * 20, window=2).frames == 20

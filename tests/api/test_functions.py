import signal
from pathlib import Path

import ale_py
import gymnasium
import numpy as np
import pytest

import ddqn_cli
from tests.support import GYM, record, results

CARTPOLE = ["env=cartpole", *GYM[1:]]


class Counting(ddqn_cli.Callback):
    def __init__(self, interrupt_at=None):
        self.games, self.interrupt_at = 0, interrupt_at

    def on_episode(self, run, row):
        self.games += 1

    def on_step(self, run):
        if run.frames == self.interrupt_at:
            signal.raise_signal(signal.SIGINT)

    def figures(self):
        return {"games, all": self.games}

    def state_dict(self):
        return {"games": self.games}

    def load_state_dict(self, state):
        self.games = state["games"]


def test_the_package_offers_these_names_and_no_others():
    offered = ["Agent", "Callback", "DdqnError", "evaluate", "load_policy", "resume", "train"]
    assert dir(ddqn_cli) == offered
    assert all(callable(getattr(ddqn_cli, name)) for name in offered)


def test_an_interrupt_saves_and_leaves_the_process_as_it_was():
    def process():
        return Path.cwd(), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)

    before = process()
    whole = ddqn_cli.train(" ".join(CARTPOLE), [Counting()])
    with pytest.raises(KeyboardInterrupt):
        ddqn_cli.train([*CARTPOLE, "run.dir=run"], callbacks=[Counting(interrupt_at=1304)])
    assert record(Path("run"))["frames"] == 1304
    resumed = ddqn_cli.resume("run", callbacks=[counting := Counting()])
    assert (resumed.frames, resumed.score) == (2000, whole.score)
    assert results(resumed.folder) == results(whole.folder)
    assert results(whole.folder)["metrics"][-1]["callback.games_all"] == f"{counting.games:.1f}"
    assert process() == before


def test_a_mistake_raises_instead_of_exiting():
    with pytest.raises(ddqn_cli.DdqnError, match=r"agent\.gamma"):
        ddqn_cli.train({"env": "cartpole", "agent": {"gamma": 2}})
    with pytest.raises(ddqn_cli.DdqnError, match="nowhere"):
        ddqn_cli.evaluate("nowhere")


def test_state_that_cannot_be_saved_is_refused_before_the_run():
    (callback := Counting()).games = {1, 2}
    with pytest.raises(ddqn_cli.DdqnError, match=r"Counting\.games, a set"):
        ddqn_cli.train(CARTPOLE, [callback])
    assert not Path("outputs").exists()


def test_a_loaded_policy_plays_as_evaluate_does():
    run = ddqn_cli.train([*GYM, "env.id=FrozenLake-v1", "env.kwargs.is_slippery=false"]).folder
    report = ddqn_cli.evaluate(run, {"episodes": 1, "epsilon": 0})
    policy, env = ddqn_cli.load_policy(run), gymnasium.make("FrozenLake-v1", is_slippery=False)
    (obs, _), values, ended = env.reset(), [], [False]
    while not any(ended):
        values.append(policy.q_values(obs).max())
        obs, _, *ended, _ = env.step(policy.act(obs))
    assert report["lengths"] == [len(values)]
    assert report["value_estimate"] == pytest.approx(np.mean(values))


def test_an_atari_policy_takes_what_gymnasiums_wrappers_give(straight):
    gymnasium.register_envs(ale_py)
    env = gymnasium.wrappers.AtariPreprocessing(
        gymnasium.make("PongNoFrameskip-v4"), screen_size=40
    )
    obs, _ = gymnasium.wrappers.FrameStackObservation(env, 4).reset(seed=0)
    policy = ddqn_cli.load_policy(straight)
    assert policy.act([obs, obs]).tolist() == [policy.q_values(obs).argmax()] * 2
    with pytest.raises(ddqn_cli.DdqnError, match=r"shape \(40, 40\)"):
        policy.act(obs[0])


def test_a_misspelt_hook_is_refused():
    class Misspelt(ddqn_cli.Callback):
        def on_episode_end(self, run, row): ...

    with pytest.raises(ddqn_cli.DdqnError, match="on_episode_end would never be called"):
        ddqn_cli.train([*GYM, "env.id=CartPole-v1"], Misspelt())
    assert not list(Path().iterdir())


def test_a_weight_that_a_callback_sets_is_the_one_that_is_evaluated():
    class Setting(ddqn_cli.Callback):
        def on_step(self, run):
            if run.updates > 30:
                next(run.network.parameters()).data.fill_(7)
                self.evaluated = next(run.policy_network.parameters()).unique().tolist()
                run.finish()

    ddqn_cli.train([*CARTPOLE, "agent.average_updates=400"], [setting := Setting()])
    assert setting.evaluated == [7]

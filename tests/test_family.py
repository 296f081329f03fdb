"""The ingredients together, on a task whose values can be worked out by hand."""

from pathlib import Path

import numpy as np
import pytest

from ddqn_cli import load_policy
from ddqn_cli.config.presets import options_of
from ddqn_cli.config.settings import differences
from ddqn_cli.errors import UsageError
from ddqn_cli.training.build import dry_run
from ddqn_cli.training.networks import make_network
from ddqn_cli.types import TaskSpec
from tests.support import (
    FORK,
    HARD,
    column,
    record,
    results,
    resumed_copy,
    rows,
    settings_for,
    slow,
    train,
)

SWITCHES = {
    "d": ("agent.double=false", "agent.double=true"),
    "u": ("agent.dueling=false", "agent.dueling=true"),
    "n": ("agent.noisy=false", "agent.noisy=true"),
    "2": ("agent.n_step=1", "agent.n_step=2"),
    "p": ("buffer=uniform", "buffer=prioritized"),
}
# Each head has every switch on and off, and every two switches meet in all four ways.
COVER = [("q", "dun2p"), ("c51", "du"), ("qr", "u2p"), ("iqn", "d2")]
COVER += slow(("q", ""), ("c51", "n2p"), ("qr", "dn"), ("iqn", "unp"))
CONVERGE = [
    "agent.gamma=0.8",
    "agent.advantage_learning=0",
    "agent.random_hold=1",
    "agent.cut_returns=false",
    "agent.v_min=-1",
    "agent.v_max=2",
    "agent.atoms=13",
    "agent.quantiles=8",
    "schedule.frames=8000",
    "schedule.update_every=8",
    "schedule.target_every=160",
    "schedule.epsilon.end=1",
    "buffer.beta=1",
    "model.hidden=[32]",
    "optim.lr=1e-2",
    "optim.weight_decay=0",
    "checkpoint.every=95%",
    "eval.every=100%",
]


@pytest.mark.parametrize(("head", "on"), COVER)
def test_every_head_finds_the_true_values_and_resumes_exactly(head, on):
    switches = [pair[letter in on] for letter, pair in SWITCHES.items()]
    run = train(Path("run"), *CONVERGE, f"agent.head={head}", *switches, base=FORK)
    # Two steps from B include the random choice at C. Were the time limit terminal, the values of
    # LOOP would be under 0.7.
    b = 0.5 + 0.8 * (0.5 if "2" in on else 1)
    expected = np.array([[1.04, 0.5], [b, b], [1, 0], [1.25, 1.25]])
    assert load_policy(run, trust=True).q_values([0, 1, 2, 3]) == pytest.approx(expected, abs=0.07)
    (evaluation,) = rows(run, "evaluations")
    assert float(evaluation["value_return"]) == pytest.approx((1.04 + 1.3 + 1) / 3)
    assert float(evaluation["value_estimate"]) == pytest.approx((1.04 + b + 1) / 3, abs=0.07)
    assert results(resumed_copy(run)) == results(run)


@pytest.mark.slow
def test_advantage_learning_widens_the_gaps_and_keeps_the_best_values():
    keys = ["agent.head=histogram", "agent.advantage_learning=0.5", "agent.n_step=1"]
    run = train(Path("run"), *CONVERGE, *keys, "env.scale_free=false", base=FORK)
    # Each gap is divided by 1 - 0.5, as far as the penalty's cap of 0.5 allows.
    expected = np.array([[1.04, 0.0], [1.3, 1.3], [1, -0.5], [1.25, 1.25]])
    assert load_policy(run, trust=True).q_values([0, 1, 2, 3]) == pytest.approx(expected, abs=0.07)


@pytest.mark.parametrize("recipe", options_of("recipe"))
def test_every_recipe_can_be_built(recipe):
    assert dry_run(settings_for(f"recipe={recipe}", "device=cpu")) > 0


@pytest.mark.parametrize("recipe", ["rainbow", "btr"])
def test_a_recipe_runs_and_resumes_exactly(recipe):
    tiny = ["schedule=smoke", "schedule.frames=600", "eval.every=0", "checkpoint.every=500"]
    tiny += ["env.screen_size=36", "agent.batch_size=4", "model.hidden=[16]", "log.every=100"]
    run = train(Path("run"), f"recipe={recipe}", *tiny, base=HARD[1:])
    assert len(column(run, "metrics", "grad_norm")) >= 2
    copy = resumed_copy(run)
    assert record(copy)["exact"]
    assert results(copy) == results(run)


def test_the_recipes_have_their_papers_settings():
    rainbow, der, btr = (settings_for(f"recipe={name}") for name in ("rainbow", "der", "btr"))
    assert (rainbow.schedule.warmup, rainbow.schedule.target_every) == (80_000, 32_000)
    assert (der.schedule.frames, der.schedule.update_every, der.agent.horizon) == (400_000, 4, 20)
    assert (btr.schedule.update_every, btr.schedule.target_every) == (256, 128_000)
    assert (btr.eval.episodes, btr.eval.frames) == (100, 0)
    for s in (rainbow, der, btr):
        assert (s.agent.noisy, s.agent.dueling, s.optim.clip_norm) == (True, True, 10)
    assert differences(settings_for("recipe=qr_dqn"), settings_for("recipe=iqn")).keys() == {
        "agent.head",
        "agent.quantiles",
        "optim.clip_norm",
        "schedule.warmup",
    }


def test_another_model_keeps_the_recipes_ingredients():
    s = settings_for("recipe=rainbow", "model=small")
    assert (s.agent.noisy, s.agent.dueling, s.model) == (True, True, settings_for().model)


def test_scheduled_values_follow_their_points():
    curves = ["agent.n_step=[[0,9],[1000,1]]", "agent.gamma=[[1000,0.5],[100%,1]]"]
    curves += ["optim.lr=[[0,0],[1000,0.01],[2000,0]]", "schedule.epsilon=[[0,0.2],[2000,0.6]]"]
    run = train(Path("run"), *curves, "log.every=500", "env.num_envs=2", base=FORK)
    assert column(run, "metrics", "n_step") == [5, 1, 1, 1]
    assert column(run, "metrics", "gamma") == [0.5, 0.5, 0.75, 1]
    assert column(run, "metrics", "lr") == pytest.approx([0.005, 0.01, 0.005, 0])
    assert column(run, "metrics", "epsilon") == pytest.approx([0.3, 0.4, 0.5, 0.6])


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("agent.munchausen=true", "agent.double=false"),
        ("recipe=btr agent.advantage_learning=0.5", "agent.advantage_learning=0"),
        ("agent.shared_bias=true", "softmax of agent.head=histogram"),
        ("recipe=rainbow agent.loss=mse", "loss of its own. Add agent.head=q"),
        ("loss.path=a:b agent.advantage_learning=0.5", "replaces the target"),
        ("recipe=double_dqn_tuned agent.head=c51", "cancels in the softmax"),
        ("agent.v_min=10", "must be below"),
        ("agent.head=iqn loss.path=a:b", "given Q-values"),
        ("model.spectral_norm=true", "residual blocks"),
        ("env=cartpole env.noop_max=30", "only on Atari"),
        ("agent.gamma=[[9,0.9],[1,0.5]]", "in order"),
    ],
)
def test_a_senseless_combination_is_refused_with_its_reason(overrides, reason):
    with pytest.raises(UsageError, match=reason):
        settings_for(*overrides.split())


@pytest.mark.parametrize(
    ("recipe", "outputs", "bound"),
    [("dqn", 4, (6 / (7744 + 512)) ** 0.5), ("rainbow", 4 * 51, (3**0.5 / 7744) ** 0.5)],
)
def test_dopamines_recipes_have_its_network_and_its_protocol(recipe, outputs, bound):
    s = settings_for(f"recipe=dopamine_{recipe}")
    assert (s.env.sticky_prob, s.env.noop_max, s.env.life_loss_terminal) == (0.25, 0, False)
    assert (s.schedule.warmup, s.schedule.target_every, s.agent.double) == (80_000, 32_000, False)
    network = make_network(TaskSpec((84, 84), 4, tuple("abcd")), s.model, s.agent, 0, "cpu")
    hidden = network.dense.trunk[0]
    assert hidden.in_features == 11 * 11 * 64  # with padding
    assert hidden.weight.abs().max().item() == pytest.approx(bound, rel=1e-3)
    assert not hidden.bias.any()
    assert network.dense.actions[-1].out_features == outputs

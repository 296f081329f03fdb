from types import SimpleNamespace

import numpy as np
import pytest
import torch

from ddqn_cli.config.fields import flatten
from ddqn_cli.runs.archive import read_archive, write_archive
from ddqn_cli.training import build
from ddqn_cli.training.calibration import Calibration
from ddqn_cli.training.runtime import Runtime
from ddqn_cli.types import Batch, TaskSpec
from tests.support import settings_for

TINY = [
    "model.convs=[[4,3,2]]",
    "model.hidden=[8]",
    "model.output_gain=1",
    "model.level_rows=false",
]
PLAIN = ["agent.head=q", "agent.loss=mse", "agent.advantage_learning=0"]


def make_engine(*overrides, seed=0, device="cpu", bf16=False):
    runtime = Runtime(device, "bf16" if bf16 else "fp32", threads=1)
    settings = settings_for(*TINY, *overrides, f"seed={seed}")
    return build.make_engine(settings, TaskSpec((7, 7), 4, tuple("abc")), runtime)


def make_batch(seed=0, size=16, **fixed):
    rng = np.random.default_rng(seed)
    columns = dict(
        zip(
            ("obs", "next_obs"), rng.integers(256, size=(2, size, 7, 7, 4), dtype="u1"), strict=True
        )
    )
    columns |= dict(
        zip(("reward", "discount", "weight"), rng.random((3, size), np.float32), strict=True)
    )
    columns |= {name: np.full(size, value, np.float32) for name, value in fixed.items()}
    return Batch(None, columns | {"action": rng.integers(3, size=size)})


def widen(engine, largest):
    calibration = Calibration(settings_for(), None, engine, None, print)
    calibration.after_updates(np.array([largest]))


def weights_of(network):
    return torch.cat([weight.detach().cpu().flatten() for weight in network.parameters()])


@pytest.mark.parametrize("double", [True, False])
def test_an_update_takes_the_right_network_for_each_part_of_the_target(double):
    engine, batch = make_engine(f"agent.double={double}", *PLAIN), make_batch()
    engine.learner.target.load_state_dict(make_engine(*PLAIN, seed=1).online.state_dict())
    given = SimpleNamespace(**batch.columns)
    q, next_online, next_target = (
        network(network.input(obs)).detach().numpy()
        for network, obs in (
            (engine.online, given.obs),
            (engine.online, given.next_obs),
            (engine.learner.target, given.next_obs),
        )
    )
    assert (next_online.argmax(1) != next_target.argmax(1)).any()
    choice, every = (next_online if double else next_target).argmax(1), np.arange(16)
    errors = q[every, given.action] - given.reward - given.discount * next_target[every, choice]

    target_before = weights_of(engine.learner.target)
    assert engine.update(batch, lr=0.1).per_transition[0].numpy() == pytest.approx(
        abs(errors), abs=1e-5
    )
    assert engine.pop_metrics()["loss"] == pytest.approx((given.weight * errors**2).mean(), 1e-4)
    assert torch.equal(weights_of(engine.learner.target), target_before)
    assert engine.pop_metrics() == {}


@pytest.mark.parametrize("keys", ["agent.dueling=true", "agent.dueling=false agent.noisy=true"])
def test_a_target_past_the_histograms_limit_widens_both_networks_alike(keys):
    engine, batch = make_engine(*keys.split(), "agent.advantage_learning=0"), make_batch()
    for _ in range(150):
        engine.update(make_batch(reward=20, discount=0), 0.05)
    engine.sync_target()
    obs = engine.online.input(batch.columns["obs"])
    before = engine.online(obs).detach()
    assert before.mean() == pytest.approx(20, rel=0.1)
    widen(engine, -60)
    for network in (engine.online, engine.learner.target):
        assert network.head.limit == 100
        assert network(obs).detach() == pytest.approx(before, rel=0.05)


def test_the_logged_norm_is_the_gradients_before_clipping():
    free, clipped = (make_engine("optim=sgd", f"optim.clip_norm={limit}") for limit in (0, 1e-3))
    before = weights_of(free.online)
    for engine in (free, clipped):
        engine.update(make_batch(), lr=1.0)
    step = (weights_of(free.online) - before).norm().item()
    assert clipped.pop_metrics()["grad_norm"] == pytest.approx(step, rel=1e-4)


def test_worked_polyak_steps():
    engine = make_engine("agent.target_tau=0.005")
    next(engine.online.parameters()).detach().fill_(1)
    target = next(engine.learner.target.parameters()).zero_()
    for expected in (0.005, 0.009975):
        engine.sync_target()
        assert target.max().item() == pytest.approx(expected)


def test_batch_norm_learns_its_statistics_in_updates_alone_and_passes_them_on():
    engine = make_engine("model.norm=batch")
    engine.update(make_batch(), lr=0.1)
    engine.online(engine.online.input(make_batch().columns["obs"]))
    engine.sync_target()
    online, target = engine.online.state_dict(), engine.learner.target.state_dict()
    assert {int(x) for name, x in online.items() if "num_batches" in name} == {1}
    assert all(torch.equal(online[name], target[name]) for name in online)


@pytest.mark.parametrize(("key", "order"), [("clip_norm", 2), ("clip_value", torch.inf)])
def test_gradients_are_clipped(key, order):
    engine = make_engine("optim=sgd", f"optim.{key}=0.01")
    before = weights_of(engine.online)
    engine.update(make_batch(), lr=1.0)
    assert (weights_of(engine.online) - before).norm(order) == pytest.approx(0.01, rel=1e-3)


@pytest.mark.parametrize(
    "name",
    [
        "DeepMindRMSprop",
        "Adam",
        "AdamW",
        "SGD",
        "RMSprop",
        "Adagrad",
        "Adadelta",
        "Adafactor",
        "Adamax",
        "ASGD",
        "NAdam",
        "RAdam",
        "Rprop",
    ],
)
def test_every_optimiser_goes_on_exactly_from_a_file(name, tmp_path):
    old, new = (make_engine(f"optim.name={name}", seed=seed) for seed in (0, 1))
    for seed in range(3):
        old.update(make_batch(seed), lr=0.01)
    write_archive(tmp_path / "state", "test", old.state_dict())
    new.load_state_dict(read_archive(tmp_path / "state", "test").content)
    before = weights_of(old.online)
    for engine in (old, new):
        for seed in range(3):
            engine.update(make_batch(seed), lr=0.01)
    assert torch.equal(weights_of(old.online), weights_of(new.online))
    assert not torch.equal(weights_of(old.online), before)
    assert old.pop_metrics() == new.pop_metrics()


@pytest.mark.parametrize(
    "overrides",
    [
        "optim.clip_norm=1 model.norm=batch",
        "recipe=double_dqn_tuned optim.clip_value=1",
        "recipe=rainbow",
        "recipe=qr_dqn",
        "recipe=btr",
    ],
)
def test_an_update_stays_on_its_device_and_reads_nothing_back(overrides):
    # A meta tensor has no values, so reading one fails, and so does mixing it with a real one.
    engine = make_engine(*overrides.split(), "agent.target_tau=0.5", device="meta")
    engine.load_state_dict(make_engine(*overrides.split(), device="meta").state_dict())
    assert engine.update(make_batch(), lr=0.1).per_transition[0].is_meta
    engine.sync_target()
    state = flatten(engine.state_dict())
    stray = [name for name, x in state.items() if isinstance(x, torch.Tensor) and not x.is_meta]
    assert all(name.endswith(".step") for name in stray)  # unfused Adam counts on the host


def test_weight_decay_spares_the_noise():
    engines = [make_engine("agent.noisy=true", f"optim.weight_decay={x}") for x in (0, 5)]
    for engine in engines:
        engine.update(make_batch(), lr=0.01)
    plain, decayed = (engine.online.state_dict() for engine in engines)
    untrained = make_engine("agent.noisy=true").online.state_dict()
    weights = [name for name in plain if name.endswith(("weight", "weight_sigma"))]
    assert not any(torch.equal(plain[name], untrained[name]) for name in weights)
    spared = [name for name in weights if torch.equal(plain[name], decayed[name])]
    assert spared == [name for name in weights if name.endswith("sigma")] != []


@pytest.mark.parametrize("head", ["q", "histogram", "c51", "qr", "iqn"])
def test_bf16_stays_close_to_fp32(head):
    engines = [make_engine(f"agent.head={head}", "optim=sgd", bf16=x) for x in (False, True)]
    first = weights_of(engines[0].online)
    errors = [engine.update(make_batch(), lr=0.01).per_transition[0] for engine in engines]
    torch.testing.assert_close(*errors, atol=0.03, rtol=0.03)
    assert not torch.equal(*errors)
    plain, fast = (weights_of(engine.online) - first for engine in engines)
    assert (fast - plain).norm() < 0.15 * plain.norm()


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", ["quick", "rainbow", "qr_dqn", "btr"])
def test_cuda_agrees_with_the_cpu(recipe):
    overrides = [f"recipe={recipe}", "optim=sgd"]
    engines = [make_engine(*overrides, device=device) for device in ("cpu", "cuda")]
    for engine in engines:
        for seed in range(3):
            engine.update(make_batch(seed), lr=0.01)
            engine.sync_target()
    torch.testing.assert_close(*(weights_of(each.online) for each in engines), atol=1e-3, rtol=0)


@pytest.mark.gpu
@pytest.mark.parametrize("overrides", ["model.norm=batch", "agent.head=c51", "agent.head=qr"])
def test_a_cuda_graph_agrees_with_the_eager_update(overrides):
    engines = [
        make_engine(overrides, "optim=sgd", f"cuda_graphs={graphs}", device="cuda")
        for graphs in (False, True)
    ]
    for seed in range(3):
        torch.testing.assert_close(*(each.update(make_batch(seed), lr=0.01) for each in engines))
        for engine in engines:
            engine.sync_target()
    torch.testing.assert_close(*(each.online.state_dict() for each in engines))

from types import SimpleNamespace

import pytest
import torch

from ddqn_cli.errors import UsageError
from ddqn_cli.replay import storage
from ddqn_cli.training import restore
from ddqn_cli.training.runtime import configured, training_runtime
from ddqn_cli.types import TaskSpec
from tests.support import settings_for


@pytest.fixture(autouse=True)
def _eight_cores_with_bf16(monkeypatch):
    for module in ("runtime", "restore"):
        monkeypatch.setattr(f"ddqn_cli.training.{module}.usable_cores", lambda: 8)
        monkeypatch.setattr(f"ddqn_cli.training.{module}.has_bf16", lambda: True)


@pytest.fixture
def _gpu(monkeypatch):
    for module in ("devices", "training.runtime", "training.restore"):
        monkeypatch.setattr(f"ddqn_cli.{module}.why_unusable", lambda name: None)


def runtime(overrides):
    return training_runtime(settings_for("device=cpu", *overrides.split()))


@pytest.mark.parametrize(
    ("overrides", "chosen"),
    [
        ("", ("bf16", 4, 0)),
        ("env=cartpole", ("fp32", 1, 0)),
        ("env.workers=auto precision=fp32", ("fp32", 4, 4)),
        ("env.workers=auto threads=1 env.num_envs=5", ("bf16", 1, 5)),
    ],
)
def test_what_auto_chooses(overrides, chosen):
    assert runtime(overrides)[1:] == chosen


@pytest.mark.parametrize(
    "key", ["loss.path", "transform.path", "aux.path", "model.path", "optim.name"]
)
@pytest.mark.parametrize(("task", "precision"), [("pong", "bf16"), ("cartpole", "fp32")])
def test_a_users_part_does_not_change_the_precision(key, task, precision):
    assert runtime(f"env={task} {key}=mine:Part").precision == precision


@pytest.mark.usefixtures("_gpu")
@pytest.mark.parametrize(
    ("overrides", "device"),
    [
        ("env=pong", "cuda"),
        ("env=cartpole", "cpu"),
        ("env=cartpole device=cuda", "cuda"),
        ("env=cartpole model.hidden=[2048]", "cuda"),
    ],
)
def test_a_small_network_without_convolutions_stays_on_the_cpu(overrides, device):
    assert training_runtime(settings_for(*overrides.split())).device == device


@pytest.mark.parametrize(
    ("key", "threads"), [("seed=0", 1), ("model.hidden=[512]", 4), ("threads=2", 2)]
)
def test_a_tiny_network_gets_one_thread_unless_more_are_asked_for(key, threads, monkeypatch):
    monkeypatch.setattr("ddqn_cli.training.runtime.usable_cores", lambda: 8)
    assert training_runtime(settings_for("env=cartpole", key)).threads == threads


@pytest.mark.usefixtures("_gpu")
@pytest.mark.parametrize(
    ("keys", "before", "change", "after"),
    [
        ("env=pong", "cpu bf16", "", "cpu bf16"),
        ("env=pong", "cpu bf16", "device=cpu", "cpu bf16"),
        ("env=pong", "cpu bf16", "device=cuda", "cuda fp32"),
        ("env=pong device=cpu", "cpu bf16", "device=auto", "cuda fp32"),
        ("env=pong loss.path=mine:loss", "cpu fp32", "", "cpu fp32"),
        ("env=cartpole", "cuda fp32", "", "cuda fp32"),
        ("env=cartpole", "cpu fp32", "buffer.store=device", "cuda fp32"),
    ],
)
def test_a_resume_keeps_what_auto_chose_but_takes_no_bf16_to_a_gpu(keys, before, change, after):
    device, precision = before.split()
    chosen = {"device": device, "precision": precision, "threads": 4, "workers": 0}
    record = SimpleNamespace(runtime=chosen, settings=settings_for(*keys.split()))
    resumed = restore._runtime(record, settings_for(*keys.split(), *change.split()))
    assert f"{resumed.device} {resumed.precision}" == after


def test_convolutions_avoid_nnpack_where_there_is_no_onednn(monkeypatch):
    def backend():
        batch, kernel = torch.zeros(16, 4, 12, 12), torch.zeros(2, 4, 3, 3)
        shape = ([1, 1], [0, 0], [1, 1], False, [0, 0], 1)
        return torch._C._select_conv_backend(batch, kernel, None, *shape).name

    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    if backend() != "NnpackSpatial":
        pytest.skip("this machine has no NNPACK")
    with configured(runtime(""), deterministic=False):
        assert backend() == "Slow2d"
    assert backend() == "NnpackSpatial"


def test_the_process_is_set_up_for_a_run_and_put_back_after():
    def switches():
        return torch.get_num_threads(), (torch.tensor(1e-30) * 1e-10).item() == 0

    before = switches()
    with configured(runtime("threads=3"), deterministic=False):
        assert switches() == (3, True)
    assert switches() == before


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("cuda_graphs=true", "needs a CUDA GPU"),
        ("cuda_graphs=true aux.path=mine:Aux", "cannot record aux.path"),
        ("buffer.store=device", "needs a GPU"),
        ("env.workers=2 env.render=true", "Add env.workers=0"),
        ("env.workers=-1", "from 0 to 1024"),
    ],
)
def test_a_fast_path_that_cannot_work_is_refused(overrides, message):
    with pytest.raises(UsageError, match=message):
        runtime(overrides)


@pytest.mark.parametrize(
    ("store", "side", "device", "kind"),
    [
        ("auto", 84, "cpu", "compressed"),
        ("auto", 42, "cpu", "plain"),
        ("auto", 84, "cuda", "compressed"),
        ("device", 42, "cuda", "device"),
        ("device", 84, "cuda", "compressed"),
    ],
)
def test_where_frames_are_kept(store, side, device, kind, monkeypatch):
    monkeypatch.setattr(storage, "has_device", lambda _: True)
    monkeypatch.setattr(storage, "gpu_memory_share", lambda _: 500e6)
    settings = settings_for(f"buffer.store={store}", "buffer.capacity=100k")
    assert storage.plan_store(settings, TaskSpec((side, side), 4, ()), device).kind == kind

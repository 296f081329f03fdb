import pytest
import torch

from ddqn_cli.errors import UsageError
from ddqn_cli.replay import storage
from ddqn_cli.training.runtime import configured, training_runtime
from ddqn_cli.types import TaskSpec
from tests.support import settings_for


@pytest.fixture(autouse=True)
def _eight_cores_with_bf16(monkeypatch):
    monkeypatch.setattr("ddqn_cli.training.runtime.usable_cores", lambda: 8)
    monkeypatch.setattr("ddqn_cli.training.runtime.has_bf16", lambda: True)


def runtime(overrides):
    return training_runtime(settings_for("device=cpu", *overrides.split()))


@pytest.mark.parametrize(
    ("overrides", "chosen"),
    [
        ("", ("bf16", 4, 0)),
        ("env=cartpole", ("fp32", 4, 0)),
        ("loss.path=mine:loss", ("fp32", 4, 0)),
        ("env.workers=auto precision=fp32", ("fp32", 4, 4)),
        ("env.workers=auto threads=1 env.num_envs=5", ("bf16", 1, 5)),
    ],
)
def test_what_auto_chooses(overrides, chosen):
    assert runtime(overrides)[1:] == chosen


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

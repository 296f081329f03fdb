"""GPUs that cannot be used, and memory that runs out."""

from pathlib import Path

import pytest
import torch

from ddqn_cli import devices
from ddqn_cli.agent.learner import Learner
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.commands import doctor
from tests.support import FORK, ddqn, record

BRIEF = [*FORK, "device=auto", "schedule.frames=240", "schedule.warmup=200", "run.dir=run"]


@pytest.fixture(autouse=True)
def _ask_anew():
    devices.why_unusable.cache_clear()
    yield
    devices.why_unusable.cache_clear()


def failing(error):
    def fail(*args, **kwargs):
        raise error

    return fail


def test_a_gpu_without_kernels_is_passed_over_with_the_reason(monkeypatch, capsys):
    monkeypatch.setattr(devices, "has_device", lambda name: True)
    with monkeypatch.context() as patch:
        patch.setattr(torch, "ones", failing(RuntimeError("CUDA error: no kernel image\nmore")))
        assert devices.wanted_device("auto") == "cpu"
    assert ddqn("train", *BRIEF, "model.hidden=[2048]") == 0
    assert record(Path("run"))["runtime"]["device"] == "cpu"
    assert "on the CPU. PyTorch" in (said := capsys.readouterr().err)
    assert "CUDA error: no kernel image. Install" in said
    assert ddqn("train", *BRIEF, "device=cuda", "run.dir=other") == 2


def test_a_card_that_pytorch_does_not_see_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(devices, "nvidia_card", lambda: "the T4 with driver 535")
    warning = devices.idle_gpu_warning("auto", "cpu")
    assert "needs a driver for CUDA 13.0, and cannot use the T4 with driver 535" in warning
    assert devices.idle_gpu_warning("cpu", "cpu") is None


@pytest.mark.parametrize(
    ("owner", "method", "error"),
    [
        (QNetwork, "to", torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")),
        (torch.optim.AdamW, "step", RuntimeError("CUDA error: out of memory")),
        (Learner, "update", RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")),
        (Learner, "update", MemoryError()),
    ],
)
def test_running_out_of_memory_is_a_message(owner, method, error, monkeypatch, capsys):
    monkeypatch.setattr(owner, method, failing(error))
    assert ddqn("train", *BRIEF) == 1
    assert "Memory ran out" in capsys.readouterr().err


def test_a_network_that_cannot_take_bf16_is_told_the_key(monkeypatch, capsys):
    Path("peeking.py").write_text(
        "import torch\n"
        "class Network(torch.nn.Linear):\n"
        "    def __init__(self, shape): super().__init__(shape[0], 4)\n"
        "    def forward(self, x): return torch.tensor(super().forward(x).detach().numpy())\n"
    )
    monkeypatch.syspath_prepend(".")
    assert ddqn("train", *BRIEF, "model.path=peeking:Network", "precision=bf16") == 1
    assert "Add precision=fp32." in capsys.readouterr().err


def test_a_gpu_that_fails_in_an_evaluation_is_a_message(straight, monkeypatch, capsys):
    monkeypatch.setattr(QNetwork, "predict", failing(RuntimeError("CUDA error: launch failure")))
    assert ddqn("evaluate", straight, "episodes=1") == 1
    assert "The GPU failed: CUDA error: launch failure" in capsys.readouterr().err


@pytest.mark.parametrize(("wrong", "status"), [("overlap=false", 0), ("", 1)])
def test_the_doctor_never_recommends_a_path_that_is_wrong(wrong, status, monkeypatch, capsys):
    def run_trial(keys, folder):
        is_wrong = " ".join(keys) == wrong
        steps = torch.tensor([-1.0 if is_wrong else 1.0])
        return doctor.Trial(
            9000 if is_wrong else 2000 if "env.workers=auto" in keys else 1000, steps, steps
        )

    monkeypatch.setattr(doctor, "run_trial", run_trial)
    monkeypatch.setattr(doctor, "resumes_exactly", lambda keys, folder: True)
    monkeypatch.setattr(doctor.hardware, "usable_cores", lambda: 2)
    monkeypatch.setattr(devices, "has_device", lambda name: name == "cpu")
    assert ddqn("doctor") == status
    said = capsys.readouterr().out
    assert said.count("WRONG") == 1
    assert "fastest settings here: env.workers=auto threads=1" in said


@pytest.mark.slow
def test_the_doctor_finds_that_the_defaults_work(capsys):
    assert ddqn("doctor") == 0
    said = capsys.readouterr().out
    assert "A resume with the defaults is exact." in said
    assert ("WRONG" in said, "FAILED" in said, list(Path().iterdir())) == (False, False, [])

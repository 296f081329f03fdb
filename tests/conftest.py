import gc
import shutil
import signal

import pytest
import torch
from hypothesis import settings

from ddqn_cli.commands import report as report_command
from tests.support import HARD, after_each_play, ddqn, train

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")
torch.set_num_threads(1)


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through all that PyTorch has imported


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def _work_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def stop_at():
    """Runs a command that gets SIGTERM in the pass that reaches a frame count."""

    def run(frames, *arguments):
        def signal_when_due(agent):
            if agent.frames + agent.settings.frames_per_step >= frames:
                signal.raise_signal(signal.SIGTERM)

        with after_each_play(signal_when_due):
            assert ddqn(*arguments) == 128 + signal.SIGTERM

    return run


@pytest.fixture(scope="session")
def straight(tmp_path_factory):
    """A finished run that nothing interrupted. Read it, and leave it as it is."""
    return train(tmp_path_factory.mktemp("straight") / "run", base=HARD)


@pytest.fixture(scope="session")
def _stopped(tmp_path_factory, stop_at):
    run = tmp_path_factory.mktemp("stopped") / "run"
    stop_at(1500, "train", *HARD, f"run.dir={run}")
    return run


@pytest.fixture
def stopped(_stopped, tmp_path):
    """A copy of `straight` as it was when stopped: checkpoints at 1008 and 1500 frames."""
    return shutil.copytree(_stopped, tmp_path / "stopped")


@pytest.fixture
def finished(straight, tmp_path):
    """A copy of `straight`: checkpoints at 1008 and 2004 frames."""
    return shutil.copytree(straight, tmp_path / "finished")


@pytest.fixture
def report(monkeypatch, capsys):
    """What a report says. It draws no figures, which take most of its time."""
    monkeypatch.setattr(report_command.plots, "plots", lambda study: [])

    def run(*folders):
        assert ddqn("report", *folders, "output=out") == 0
        return capsys.readouterr().out

    return run

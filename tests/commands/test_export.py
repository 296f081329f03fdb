import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from ddqn_cli import evaluate, load_policy
from tests.support import GYM, SMOKE, ddqn, slow, train

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
BRIEF = ["schedule.frames=480", "eval.every=0", "checkpoint.every=0", "agent.batch_size=4"]
IMPALA = "model=impala model.convs=[[4,3,2]] model.pool_size=4 env.screen_size=22 model.hidden=[8]"


def exported(run):
    assert ddqn("export", run, "output=to/p é.onnx", "trust=true") == 0
    assert [file.name for file in Path("to").iterdir()] == ["p é.onnx"]
    return onnxruntime.InferenceSession("to/p é.onnx")


@pytest.mark.parametrize(
    "keys",
    [
        "agent.head=c51 agent.noisy=true",
        *slow(
            "agent.head=qr model.norm=batch", f"agent.head=iqn {IMPALA} model.spectral_norm=true"
        ),
    ],
)
def test_every_head_gives_the_values_that_it_gave(keys):
    run = train(Path("run"), *BRIEF, *keys.split())
    session = exported(run)
    obs = np.random.default_rng(1).integers(256, size=(7, *session.get_inputs()[0].shape[1:]))
    action, values = session.run(["action", "q_values"], {"observation": obs.astype(np.uint8)})
    assert values == pytest.approx(load_policy(run).q_values(obs.astype(np.uint8)), abs=1e-4)
    assert action.tolist() == values.argmax(axis=1).tolist()


def test_a_users_task_and_network(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    run = train(
        Path("run"), *BRIEF, "env.id=tests.tasks:Noise", "model.path=network:Gated", base=GYM
    )
    assert ddqn("export", run, "output=p.onnx") == 2
    exported(run)
    Path("mine.onnx").write_text("mine")
    assert ddqn("export", run, "output=mine.onnx", "trust=true") == 2
    session, obs = exported(run), np.array([[1, -2, 3]], np.float32)
    (values,) = session.run(["q_values"], {"observation": obs})
    assert values == pytest.approx(load_policy(run, trust=True).q_values(obs), abs=1e-5)
    assert str(EXAMPLES).encode() not in Path("to/p é.onnx").read_bytes()


def test_gymnasiums_own_wrappers_give_the_score_of_evaluate():
    keys = ["env=ms_pacman", "env.noop_max=0", "env.max_episode_frames=3000", "schedule.frames=800"]
    run = train(Path("run"), *keys, "eval.every=0", base=SMOKE)
    about = exported(run).get_modelmeta().custom_metadata_map
    assert json.loads(about["action_meanings"])[:2] == ["NOOP", "UP"]
    assert json.loads(about["preprocessing"])["shape"] == [4, 42, 42]
    assert about["average_updates"] == "400"
    theirs = subprocess.check_output([sys.executable, EXAMPLES / "play_onnx.py", "to/p é.onnx"])
    (ours,) = evaluate(run, "episodes=1 epsilon=0 threads=1")["scores"]
    assert float(theirs) == ours > 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("", "Name the file to write"),
        ("output=p.pt", "ending in .onnx"),
        ("output=p.onnx outptu=x", "Did you mean output?"),
    ],
)
def test_a_mistake_writes_nothing(keys, message, straight, capsys):
    assert ddqn("export", straight, *keys.split()) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())

import itertools
import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from gymnasium import spaces

from ddqn_cli import evaluate, load_policy
from ddqn_cli.commands import onnx_encoding
from ddqn_cli.commands.onnx_interface import Interface
from ddqn_cli.errors import UsageError
from tests.support import GYM, SMOKE, ddqn, settings_for, slow, train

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
    action, values, played = session.run(None, {"observation": obs.astype(np.uint8)})
    assert values == pytest.approx(load_policy(run).q_values(obs.astype(np.uint8)), abs=1e-4)
    assert action.tolist() == played.tolist() == values.argmax(axis=1).tolist()


def test_a_users_task_and_network(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    run = train(
        Path("run"), *BRIEF, "env.id=tests.tasks:Noise", "model.path=network:Gated", base=GYM
    )
    assert ddqn("export", run, "output=p.onnx") == 2
    session, obs = exported(run), np.array([[1, -2, 3]], np.float32)
    (values,) = session.run(["q_values"], {"observation": obs})
    assert values == pytest.approx(load_policy(run, trust=True).q_values(obs), abs=1e-5)
    assert str(EXAMPLES).encode() not in Path("to/p é.onnx").read_bytes()


@pytest.mark.slow
def test_gymnasiums_own_wrappers_give_the_score_of_evaluate():
    keys = ["env=ms_pacman", "env.noop_max=0", "env.max_episode_frames=3000", "schedule.frames=800"]
    run = train(Path("run"), *keys, "eval.every=0", base=SMOKE)
    about = exported(run).get_modelmeta().custom_metadata_map
    assert json.loads(about["action_meanings"])[:2] == ["NOOP", "UP"]
    assert json.loads(about["preprocessing"])["shape"] == [4, 40, 40]
    assert about["average_updates"] == "400"
    theirs = subprocess.check_output([sys.executable, EXAMPLES / "play_onnx.py", "to/p é.onnx"])
    (ours,) = evaluate(run, "episodes=1 epsilon=0 threads=1")["scores"]
    assert float(theirs) == ours > 0


def box(shape, dtype=np.float32, low=0, high=1):
    return spaces.Box(low, high, shape, dtype)


def picture(*shape):
    return box(shape, np.uint8, high=255)


OBSERVATIONS = {
    "discrete": spaces.Discrete(5, start=-2),
    "digits": spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[0, -1], [5, 7]]),
    "far": box((2, 2), np.float64, 1e9, 1e9 + 1),
    "scalar": box(()),
    "rgb": picture(50, 37, 3),
    "planes_first": picture(3, 36, 20),
    "wide": picture(17, 90),
    "stack": picture(2, 24, 40, 3),
    "planes": picture(5, 20, 20),
    "depth": box((40, 48, 1), np.uint16, high=60_000),
    "fractions": box((3, 48, 40), low=-1),
    "grid": spaces.MultiBinary((2, 5, 5)),
    "tuple": spaces.Tuple([spaces.Discrete(3), box((2,), np.int32, high=9), spaces.MultiBinary(2)]),
    "cameras": spaces.Dict(
        left=picture(20, 24, 3), right=picture(1, 32, 32), map=box((3, 3, 2)), note=spaces.Text(3)
    ),
    "stock": spaces.Dict(
        stock=box((2,), high=60),
        arriving=box((2, 2), high=16),
        weekday=spaces.Discrete(7),
        action=spaces.Tuple([spaces.Discrete(2), spaces.Dict(cat=box((1,), np.float64))]),
        q_values=box((1,)),
        val_0=box((1,), bool),
    ),
    "cockpit": spaces.Dict(
        view=picture(20, 24, 3), gear=spaces.Discrete(2), action_mask=spaces.MultiBinary(5)
    ),
    "twice": spaces.Dict({"a.b": box((1,)), "a": spaces.Dict(b=box((1,)))}),
}
ACTIONS = {
    "discrete": spaces.Discrete(3, start=-1),
    "digits": spaces.MultiDiscrete([2, 3], start=[1, -1]),
    "switches": spaces.MultiBinary((2, 1)),
    "box": box((2,), np.int16, -1, 1),
    "nested": spaces.Dict(lot=spaces.Tuple([spaces.Discrete(2), box((1,), np.uint8)])),
    "mixed": spaces.OneOf([spaces.Discrete(2), spaces.MultiBinary(2)]),
}


class Drawn(gymnasium.Env):
    """It shows draws from its space. With `in_parts`, `info` has a mask for each choice."""

    def __init__(self, shows, takes="discrete", in_parts=False, api_key=None):
        self.observation_space, self.action_space = OBSERVATIONS[shows], ACTIONS[takes]
        self.info = {"action_mask": ([1, 0], np.array([0, 1, 1], np.int8))} if in_parts else {}

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), self.info

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, self.info


def drawn(shows, *keys):
    """The keys of a task, and of a run that makes a few updates on it."""
    task = [f"env.id={__name__}:Drawn", f"env.kwargs.shows={shows}", "env.max_episode_frames=9"]
    return (*GYM, *BRIEF, *task, "model.hidden=[8]", "env.single_instance=false", *keys)


ENCODINGS = [
    *sorted(OBSERVATIONS.keys() - {"twice", "cockpit"}),
    "rgb env.view=planes",
    "rgb env.view=grid",
    "rgb env.view=vector",
    "rgb env.screen_size=[60,28]",
    "rgb env.scale_free=false",
    "fractions env.scale_free=false",
    "cameras env.view=vector",
    "cameras env.view=grid",
]


@pytest.mark.slow
@pytest.mark.parametrize(("keys", "takes"), list(zip(ENCODINGS, itertools.cycle(ACTIONS))))
def test_every_encoding_passes_the_exports_own_check(keys, takes):
    run = train(Path("run"), base=drawn(*keys.split(), f"env.kwargs.takes={takes}"))
    assert exported(run).get_outputs()[0].name == "action"


@pytest.mark.parametrize("keys", ENCODINGS)
def test_the_graph_encodes_an_observation_as_a_run_does(keys):
    shows, *more = keys.split()
    interface = Interface(settings_for(*drawn(shows, *more)).env)
    (space := OBSERVATIONS[shows]).seed(0)
    batch = [space.sample() for _ in range(3)]
    entries = [onnx_encoding.entries_of(obs) for obs in batch]
    inputs = {at: torch.tensor(np.array([x[at] for x in entries])) for at in interface.inputs}
    real = interface.adapter.task.unpack(interface.adapter.frames(batch)[0])
    for encode, frames in zip(interface.encoders, real, strict=True):
        error = np.abs(encode(inputs).double().numpy().reshape(frames.shape) - frames)
        if "scale_free" in keys:  # OpenCV rounds bytes in fixed point
            assert error.max() <= 1
            assert error.mean() < 0.2
        else:
            assert np.quantile(error, 0.999) <= (0.02 if shows == "depth" else 1e-6)


@pytest.mark.parametrize(
    ("takes", "last"),
    [
        ("discrete", {"task_action": 1}),
        ("digits", {"task_action": [2, 1]}),
        ("switches", {"task_action": [[1], [1]]}),
        ("box", {"task_action": [1, 1]}),
        ("nested", {"task_action.lot.0": 1, "task_action.lot.1": [1]}),
        ("mixed", {}),
    ],
)
def test_each_kind_of_action_has_its_outputs(takes, last):
    interface = Interface(settings_for(*drawn("tuple", f"env.kwargs.takes={takes}")).env)
    decoders = zip(interface.outputs[2:], interface.decoders.values(), strict=True)
    action = torch.tensor([len(interface.choices.names) - 1])
    assert {name: decode(action)[0].tolist() for name, decode in decoders} == last
    assert [x.name for x in interface.inputs.values()] == [f"observation.{i}" for i in range(3)]


def test_a_dict_is_fed_by_its_names_and_nothing_impossible_is_taken():
    keys = ["env.kwargs.takes=digits", "env.kwargs.in_parts=true", "env.kwargs.api_key=hunter2"]
    run = train(Path("run"), base=drawn("stock", *keys))
    session, policy = exported(run), load_policy(run, trust=True)
    obs, info = Drawn("stock", "digits", in_parts=True).reset(seed=1)
    feed = {name: obs[name] for name in ("weekday", "stock", "arriving", "val_0")}
    feed |= {"action.0": obs["action"][0], "action.1.cat": obs["action"][1]["cat"]}
    feed |= {"observation.q_values": obs["q_values"]}
    feed |= {f"action_mask.{i}": np.array(x, bool) for i, x in enumerate(info["action_mask"])}

    def answer(**changes):
        inputs = {name: np.array([x]) for name, x in (feed | changes).items()}
        return [x[0] for x in session.run(["q_values", "task_action"], inputs)]

    values, action = answer()
    assert np.isfinite(values).tolist() == [False, True, True, False, False, False]
    assert values == pytest.approx(policy.q_values(obs, info["action_mask"]), abs=1e-5)
    assert action.tolist() == policy.act(obs, info["action_mask"]).tolist()
    for mistake in ({"weekday": 7}, {"weekday": -1}, {"stock": np.float32([1, np.nan])}):
        with pytest.raises(Exception, match=r"invalid index|out of data bounds"):
            answer(**mistake)
    assert b"hunter2" not in Path("to/p é.onnx").read_bytes()


def test_a_stack_of_pictures_numbers_and_masks_is_what_gymnasiums_wrapper_gives():
    run = train(Path("run"), base=drawn("cockpit", "env.kwargs.takes=digits"))
    session, policy = exported(run), load_policy(run, trust=True)
    task = gymnasium.wrappers.FrameStackObservation(Drawn("cockpit", "digits"), 4)
    stack, _ = task.reset(seed=0)
    for _ in range(6):
        obs, feed = {k: x[-1] for k, x in stack.items()}, {k: x[None] for k, x in stack.items()}
        values, (action,) = session.run(["q_values", "task_action"], feed)
        assert values[0] == pytest.approx(policy.q_values(obs), abs=1e-3)
        assert action.tolist() == policy.act(obs).tolist()
        stack, *_ = task.step(action)
    with pytest.raises(Exception, match=r"invalid index|out of data bounds"):
        session.run(None, feed | {"action_mask": feed["action_mask"] - 1})

    onnx.checker.check_model(model := onnx.load("to/p é.onnx"), full_check=True)
    model.doc_string = "Mine now."
    onnx.save(model, "to/p é.onnx")
    assert ddqn("export", run, "output=to/p é.onnx", "trust=true") == 2
    assert onnx.load("to/p é.onnx").doc_string == "Mine now."


@pytest.mark.slow
def test_an_encoding_that_differs_from_the_real_one_is_not_saved(monkeypatch, capsys):
    run = train(Path("run"), base=drawn("rgb"))
    monkeypatch.setattr(onnx_encoding, "_LUMA", (0.114, 0.587, 0.299))
    assert ddqn("export", run, "output=p.onnx", "trust=true") == 1
    assert "observations differ" in capsys.readouterr().err
    assert not Path("p.onnx").exists()


def test_two_entries_with_one_name_are_refused():
    with pytest.raises(UsageError, match=r"both be the input a\.b"):
        Interface(settings_for(*drawn("twice")).env)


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

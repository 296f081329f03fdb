"""A game as a task: what is stored, what is learned, and what is refused."""

import json
import runpy
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

import ddqn_cli
from ddqn_cli.envs.batch import EnvBatch, Lane
from ddqn_cli.envs.factory import make_env, task_spec
from ddqn_cli.training import build
from ddqn_cli.training.runtime import Runtime
from tests.support import column, ddqn, results, resumed_copy, settings_for, slow, train

NIM, AGAIN = "env.id=tests.two_players:Nim", "env.id=tests.two_players:Again"
SHORT = ["threads=1", "device=cpu", "schedule.frames=640", "schedule.warmup=320"]
SHORT += ["env.num_envs=8", "agent.batch_size=16", "eval.episodes=4", "eval.every=50%"]
SHORT += ["checkpoint.every=50%"]
LEARNS = ["threads=1", "schedule.frames=16k", "schedule.target_every=320", "eval.every=0"]


def test_the_recipe_and_the_model_follow_from_the_spaces():
    small, large = settings_for("env=tictactoe"), settings_for("env=connect_four")
    assert (small.model.convs, small.env.view) == ((), "vector")
    assert large.model.per_move
    assert large.schedule.frames > small.schedule.frames
    assert small.eval.opponent == large.eval.opponent == ("random", "search:2")
    by_path = settings_for("env.id=pettingzoo.classic.connect_four.connect_four:env")
    assert by_path.model_dump(exclude={"env"}) == large.model_dump(exclude={"env"})
    assert settings_for("env=tictactoe", "recipe=classic").agent.horizon == 5


@pytest.mark.parametrize(
    ("task", "shown"),
    [("env=tictactoe", False), (NIM, True), ("env.id=tests.two_players:Unfair", True)],
)
def test_the_seat_is_shown_unless_the_board_is_the_movers_own(task, shown):
    assert settings_for(task).env.show_seat is shown


def test_a_return_changes_sign_only_where_the_turn_passes():
    keys = ["env.kwargs.heap=5", "env.num_envs=1", "agent.n_step=3", "agent.cut_returns=false"]
    settings, runtime = settings_for(AGAIN, *keys), Runtime("cpu", "fp32", 1)
    with closing(Lane(make_env(settings.env), settings.env)) as lane:
        envs = EnvBatch([lane], np.random.default_rng(0))
        replay = build.make_replay(
            settings, build.make_engine(settings, lane.task, runtime), runtime
        )
        # The first takes 1. The second takes 2 and 1. The first takes the last, and loses.
        for action in [0, 1, 0, 0] * 2:
            replay.add(envs.step_wait(np.array([action]))[0])
    batch = replay.sample(200, n_step=3, gamma=0.5, beta=1).columns
    heaps = batch["obs"][:, :6, 0].argmax(axis=1).tolist()
    found = dict(zip(heaps, zip(batch["reward"], batch["discount"], strict=True), strict=True))
    assert found == {5: (0, 0.125), 4: (0.25, 0), 2: (0.5, 0), 1: (-1, 0)}
    batch = replay.sample(200, n_step=1, gamma=0.5, beta=1).columns
    heaps = batch["obs"][:, :6, 0].argmax(axis=1).tolist()
    assert dict(zip(heaps, batch["discount"], strict=True)) == {5: -0.5, 4: 0.5, 2: -0.5, 1: 0}


def best_value(heap, gamma):
    """Of `Again`, for the mover."""
    one = -1 if heap == 1 else -gamma * best_value(heap - 1, gamma)
    return max(one, -1 if heap <= 2 else gamma * best_value(heap - 2, gamma))


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        "agent.head=q",
        "agent.head=histogram agent.advantage_learning=0.6",
        "agent.head=q agent.advantage_learning=0.5 agent.n_step=4",
        "agent.head=c51",
        "agent.head=qr",
        "agent.head=iqn",
        "agent.munchausen=true agent.double=false",
    ],
)
def test_the_values_of_a_game_with_extra_turns_are_learned(keys, tmp_path):
    run = train(tmp_path / "run", AGAIN, "agent.gamma=0.9", *keys.split(), base=LEARNS)
    policy = ddqn_cli.load_policy(run, trust=True)
    for heap, seat in [(7, 0), (6, 1), (5, 0), (4, 1), (3, 0), (2, 1), (1, 0)]:
        obs = {"observation": heap, "seat": seat, "action_mask": np.array([1, heap > 1])}
        assert policy.q_values(obs).max() == pytest.approx(best_value(heap, 0.9), abs=0.1)


@pytest.mark.parametrize("keys", ["env=tictactoe", *slow("env=connect_four env.workers=1")])
def test_a_resume_is_exact_and_self_play_shows_no_score(keys, tmp_path, capsys):
    run = train(tmp_path / "run", *keys.split(), base=SHORT)
    copy = resumed_copy(run)
    assert results(copy) == results(run)
    assert set(column(run, "episodes", "score")) == {0}
    assert not column(run, "metrics", "score_mean")
    assert "against search:2: " in capsys.readouterr().out
    ratings = [json.loads((x / "curves/rating.json").read_text())["points"] for x in (run, copy)]
    assert ratings[0] == ratings[1]
    assert [point["frames"] for point in ratings[0]] == [320, 640]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (f"{NIM} env.kwargs.players=3", "has 3"),
        (f"{NIM} env.kwargs.loser_gets=0", "needs their sum to be 0"),
        ("env.id=tests.two_players:Lopsided", "action_spaces differ"),
        ("env.id=classic/rps-v2", "move at once"),
        ("env.id=pettingzoo.classic.rps.rps:parallel_env", "move at once"),
        ("env.id=classic/tictactoo-v3", "Cannot make"),
        (f"{NIM} env.frame_stack=2", "would mix the players' turns"),
        (f"{NIM} env.self_play=false", "is a PettingZoo game"),
        (f"{NIM} eval.opponent=search:0", "depth from 1"),
        (f"{NIM} eval.opponent=nobody", "no such run"),
        ("env.id=tests.two_players:Locked eval.opponent=search:1", "copy.deepcopy"),
        (f"{NIM} eval.baseline=tests.two_players:take_two", "for one player"),
        (f"{NIM} agent.memory=true", "both players"),
        ("env=cartpole eval.opponent=random", "is for two-player games"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(keys, words, capsys):
    assert ddqn("train", *SHORT, *keys.split(), "run.dir=run") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert not Path("run").exists()


def test_a_game_that_cannot_be_copied_meets_no_search():
    assert settings_for("env.id=tests.two_players:Locked").eval.opponent == ("random",)


def test_the_moves_of_a_board_share_their_layer():
    settings = settings_for("env=connect_four", "model.convs=[[4,1,1]]")
    network = build.make_network(task_spec(settings.env), settings.model, settings.agent, 0, "cpu")
    for weight in network.dense.whole.parameters():
        weight.detach().zero_()
    obs = np.random.default_rng(0).integers(2, size=(1, 6, 7, 2, 1)).astype(np.float32)
    q, shifted = (network(network.input(np.roll(obs, by, axis=2))) for by in (0, 2))
    assert q.std() > 0
    torch.testing.assert_close(shifted, q.roll(2, dims=1))


@pytest.mark.slow
def test_an_export_takes_the_games_own_observation(tmp_path):
    import onnxruntime

    run = train(tmp_path / "run", "env=connect_four", base=SHORT)
    assert ddqn("export", run, "output=four.onnx") == 0
    board = np.random.default_rng(0).integers(2, size=(1, 6, 7, 2), dtype=np.int8)
    feed = {"observation": board, "action_mask": np.array([[0, 1, 1, 0, 1, 1, 1]], np.int8)}
    (values,) = onnxruntime.InferenceSession("four.onnx").run(["q_values"], feed)
    np.testing.assert_allclose(values, ddqn_cli.load_policy(run).q_values(feed), atol=1e-4)


@pytest.mark.slow
def test_tic_tac_toe_cannot_be_beaten(tmp_path):
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/measure_games.py"))
    run = train(tmp_path / "run", base=["env=tictactoe", "threads=1", "eval.every=0"])
    assert min(script["lines"](run)) == 0

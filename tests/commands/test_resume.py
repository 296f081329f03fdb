import errno
import os
import shutil
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ddqn_cli import files
from ddqn_cli.envs.atari import AtariEnv
from ddqn_cli.runs.checkpoint import read_checkpoint
from ddqn_cli.runs.directory import read_record, write_record
from tests.support import HARD, column, contents, ddqn, network, record, results, slow, train


def test_a_stopped_and_moved_run_ends_as_the_straight_one(stopped, straight):
    assert record(stopped)["status"] == "stopped"
    moved = stopped.rename("moved, é")
    assert ddqn("resume", moved) == 0
    assert results(moved) == results(straight)
    assert record(moved)["exact"]
    assert column(moved, "metrics", "seconds") == sorted(column(moved, "metrics", "seconds"))


@pytest.mark.parametrize(
    "overrides",
    [
        "recipe=double_dqn_tuned schedule=smoke env.screen_size=36 eval.every=0 env=qbert",
        "model.norm=batch agent.target_tau=0.1 eval.every=1episodes checkpoint.every=2episodes",
    ],
)
def test_other_parts_resume_exactly_too(overrides, stop_at):
    overrides = [*overrides.split(), "env.max_episode_frames=300", "schedule.frames=1200"]
    stop_at(700, "train", *HARD, *overrides, "run.dir=run")
    assert ddqn("resume", "run") == 0
    assert results(Path("run")) == results(train(Path("whole"), *overrides, base=HARD))


@pytest.mark.parametrize("frames", [2004, *slow(1008)])
def test_an_evaluation_that_is_cut_short_is_redone_first(frames, stop_at, straight):
    stop_at(frames, "train", *HARD, "run.dir=run")
    run = Path("run")
    assert frames not in column(run, "evaluations", "frames")
    assert ddqn("resume", run) == 0
    assert results(run) == results(straight)


def test_a_longer_budget_follows_the_longer_schedule_and_is_recorded(finished, capsys):
    assert ddqn("resume", finished, "schedule.frames=3k", "agent.gamma=0.99") == 0
    # Up to 2,004 frames the rate fell over the first budget, and from there over the second.
    rates = dict(
        zip(*(column(finished, "metrics", name) for name in ("frames", "lr")), strict=True)
    )
    assert [rates[1008], rates[2208], rates[3000]] == pytest.approx(
        [1.5e-3 * (1 - 0.9 * share) for share in (1008 / 2000, 2208 / 3000, 1)]
    )
    assert "learning rate 0.000598 to 0.00015" in capsys.readouterr().out
    assert record(finished)["resumes"][0]["changes"] == {
        "schedule.frames": {"from": 2000, "to": 3000}
    }
    assert "frames: 3000" in (finished / "config.yaml").read_text()


def test_a_run_extended_in_its_warm_up_equals_the_one_that_had_that_budget(stop_at):
    stop_at(100, "train", *HARD, "schedule.frames=1000", "eval.every=50%", "run.dir=run")
    assert ddqn("resume", "run", "schedule.frames=1400") == 0
    whole = train(Path("whole"), "schedule.frames=1400", "eval.every=50%", base=HARD)
    assert results(Path("run")) == results(whole)
    assert (record(whole)["settings"]["eval"]["every"], record(whole)["shares"]["eval.every"]) == (
        700,
        "50%",
    )


def test_what_a_user_has_put_into_a_run_is_kept(stopped, straight):
    theirs = {
        name: name.encode()
        for name in [
            "weights/9999.safetensors",
            "replay/mine.safetensors",
            "replay/7-0.safetensors",
            "checkpoints/1008/notes.txt",
            "checkpoints/5/notes.txt",
            "checkpoints/6/state.safetensors",
            "tensorboard/events.out.tfevents.1.laptop",
        ]
    }
    theirs["weights/8888.safetensors"] = (stopped / "weights/best.safetensors").read_bytes()
    theirs["weights/2004.safetensors.partial"] = b"mine"
    other = train(Path("other"), "schedule.frames=2100", "eval.every=100%", base=HARD)
    theirs["weights/2100.safetensors"] = (other / "weights/2100.safetensors").read_bytes()
    notes = {
        "config.yaml": b"# mine\n" + (stopped / "config.yaml").read_bytes(),
        "evaluations.csv": (stopped / "evaluations.csv").read_bytes().replace(b"\n", b",mine\n"),
    }
    best = (other / "weights/best.safetensors").read_bytes()
    in_the_way = notes | {"weights/best.safetensors": best, "weights/2004.safetensors": b"mine too"}
    for name, content in (theirs | in_the_way).items():
        (stopped / name).parent.mkdir(exist_ok=True)
        (stopped / name).write_bytes(content)
    assert ddqn("resume", stopped) == 0
    assert theirs.items() <= contents(stopped).items()
    assert set(contents(stopped / "damaged").values()) == set(in_the_way.values())
    assert not (stopped / "checkpoints/1008/state.safetensors").exists()
    assert network(stopped) == network(straight)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("optim.lr=0.5", "cannot change optim.lr"),
        ("env=breakout", "cannot change env.game"),
        ("recipe=dqn", "cannot change recipe"),
        ("eval.env.sticky_prob=0", "cannot change eval.env.sticky_prob"),
        ("schedule.frame=9k", "Did you mean schedule.frames?"),
        ("schedule.frames=500", "already played"),
        ("device=cuda:99", "no such GPU"),
    ],
)
def test_a_refused_override_changes_nothing(typed, message, stopped, capsys):
    before = contents(stopped)
    assert ddqn("resume", stopped, typed) == 2
    assert message in capsys.readouterr().err
    assert contents(stopped) == before


def test_an_older_checkpoint_branches_into_a_folder_that_stands_alone(finished, straight, stop_at):
    stop_at(1100, "resume", finished / "checkpoints/1008")
    assert contents(finished) == contents(straight)
    shutil.rmtree(finished)
    branch = finished.with_name("finished-from-1008")
    assert ddqn("resume", branch) == 0
    assert results(branch) == results(straight)


def test_tables_board_and_weights_go_back_to_the_checkpoint(finished, straight, stop_at):
    shutil.rmtree(finished / "checkpoints/2004")
    stop_at(1020, "resume", finished, "log.every=100")
    assert column(finished, "evaluations", "frames") == [1008]
    assert network(finished, "best") == network(straight, 1008)
    assert not (finished / "weights/2004.safetensors").exists()

    assert ddqn("resume", finished) == 0
    board = EventAccumulator(str(finished / "tensorboard")).Reload()
    for table, name in (("metrics", "epsilon"), ("episodes", "score"), ("evaluations", "mean")):
        events = board.Scalars(f"{table}/{name}")
        assert [event.step for event in events] == column(finished, table, "frames")
        assert [event.value for event in events] == pytest.approx(column(finished, table, name))


def test_without_a_saved_replay_a_resume_refills_before_it_learns(stop_at, capsys):
    stop_at(1008 - 12, "train", *HARD, "checkpoint.replay=false", "run.dir=run")
    run = Path("run")
    assert not (run / "replay").exists()
    assert ddqn("resume", run) == 0
    assert "not exact" in capsys.readouterr().err
    assert not record(run)["exact"]
    assert column(run, "metrics", "updates")[4:7] == [19, 19, 19]  # 400 frames without one
    assert column(run, "metrics", "updates")[-1] == 38
    assert column(run, "metrics", "epsilon")[5] == 0.01


def test_auto_keeps_its_choice_where_it_can_and_says_so_where_it_cannot(
    stop_at, monkeypatch, capsys
):
    monkeypatch.setattr("ddqn_cli.training.runtime.usable_cores", lambda: 1)
    monkeypatch.setattr("ddqn_cli.training.runtime.has_bf16", lambda: False)
    stop_at(100, "train", "recipe=smoke", "run.dir=run")
    monkeypatch.setattr("ddqn_cli.training.runtime.has_bf16", lambda: True)
    monkeypatch.setattr("ddqn_cli.training.runtime.usable_cores", lambda: 2)
    stop_at(200, "resume", "run")
    assert record(Path("run"))["runtime"]["threads"] == 1
    assert "not exact" not in capsys.readouterr().err

    elsewhere = read_record(Path("run"))
    elsewhere.runtime["device"] = "cuda:99"
    write_record(Path("run"), elsewhere)
    stop_at(300, "resume", "run", "precision=bf16")
    assert record(Path("run"))["runtime"]["device"] != "cuda:99"
    assert "not exact: precision was fp32 and is now bf16" in capsys.readouterr().err


def test_games_that_do_not_repeat_start_afresh_and_say_so(stopped, stop_at, monkeypatch, capsys):
    resize = AtariEnv._frame
    monkeypatch.setattr(AtariEnv, "_frame", lambda *arguments: resize(*arguments) + 1)
    stop_at(0, "resume", stopped, "checkpoint.keep=9")
    assert "new episodes begin" in capsys.readouterr().err
    assert ddqn("resume", stopped) == 0
    assert "not exact" not in capsys.readouterr().err
    assert not record(stopped)["exact"]


@pytest.mark.parametrize(
    "name", ["state.safetensors", *slow("1800-0.safetensors", "latest", "run.json")]
)
def test_a_full_disk_leaves_the_last_checkpoint_whole(name, stopped, straight, monkeypatch, capsys):
    rename, full = files.rename, []

    def fill_up(source, target):
        far_enough = column(stopped, "metrics", "frames")[-1] >= 1800
        if full or (far_enough and target.name.startswith(name)):
            full.append(True)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(files, "rename", fill_up)
        assert ddqn("resume", stopped, "checkpoint.every=900") == 1
    assert "The disk is full" in capsys.readouterr().err
    read_checkpoint(stopped / "checkpoints/1500").verify_replay()
    assert ddqn("resume", stopped, "checkpoint.every=1000") == 0
    assert network(stopped) == network(straight)
    assert results(stopped)["metrics"] == results(straight)["metrics"]


@pytest.mark.gpu
def test_a_run_moves_between_gpu_and_cpu(stopped, stop_at):
    stop_at(1700, "resume", stopped, "device=cuda")
    assert ddqn("resume", stopped, "device=cpu") == 0
    assert record(stopped)["status"] == "finished"


@pytest.mark.gpu
@pytest.mark.parametrize("path", ["buffer.store=plain", "buffer.store=device", "cuda_graphs=true"])
def test_a_deterministic_gpu_run_resumes_exactly(stop_at, path):
    on_gpu = [*HARD, "device=cuda", "deterministic=true", path]
    stop_at(1500, "train", *on_gpu, "run.dir=run")
    assert ddqn("resume", "run") == 0
    assert results(Path("run")) == results(train(Path("whole"), base=on_gpu))

import csv
import shutil
from pathlib import Path

import pytest

from ddqn_cli import evaluate
from ddqn_cli.commands.evaluator import WeightsEvaluator
from ddqn_cli.reports.reading import read_runs
from tests.support import FORK, HARD, ddqn, results, spawn, train

FEW = ["episodes=2", "threads=1"]


def test_each_point_is_what_its_weights_score_alone(finished):
    points = evaluate(finished, [*FEW, "weights=all"])["points"]
    assert [point["frames"] for point in points] == [1008, 2004]
    alone = evaluate(finished / "weights/1008.safetensors", FEW)
    assert (points[0]["scores"], points[0]["value_estimate"]) == (
        alone["scores"],
        alone["value_estimate"],
    )
    with (finished / "curves/episodes=2,seed=0.csv").open() as file:
        assert [float(row["mean"]) for row in csv.DictReader(file)] == [p["mean"] for p in points]


def test_only_new_or_changed_weights_are_played_again(finished, monkeypatch, capsys):
    first = evaluate(finished, [*FEW, "weights=all"])
    played, play = [], WeightsEvaluator.play
    monkeypatch.setattr(
        WeightsEvaluator, "play", lambda *args: played.append(args[1].frames) or play(*args)
    )
    assert (evaluate(finished, [*FEW, "weights=all"]), played) == (first, [])
    assert ddqn("resume", finished, "schedule.frames=2100") == 0
    (finished / "weights/50.safetensors").write_text("junk")
    (finished / "weights/1008.safetensors").unlink()  # its point stays
    assert len(evaluate(finished, [*FEW, "weights=all"])["points"]) == 3
    assert played == [2100]
    assert "50.safetensors is damaged" in capsys.readouterr().err


@pytest.mark.slow
def test_a_follower_sees_a_live_run_to_its_end_and_changes_nothing(straight):
    process = spawn("train", *HARD, "run.dir=live")
    followed = evaluate("live", [*FEW, "follow=true"])["points"]
    assert process.wait() == 0, process.communicate()[0]
    assert results(Path("live")) == results(straight)
    assert followed == evaluate(shutil.copytree(straight, "copy"), [*FEW, "weights=all"])["points"]


def test_a_report_takes_the_curve_of_a_run_without_evaluations():
    run = train(Path("run"), "eval.every=0", base=FORK)
    evaluate(run, "weights=all trust=true epsilon=1")
    assert read_runs([run])[0][0].scored_by == "training"
    points = evaluate(run, "weights=all trust=true")["points"]
    ((read,), _) = read_runs([run])
    assert (read.scored_by, read.score) == ("curve", points[-1]["mean"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("weights=all video=v.mp4", "Leave one of them out"),
        ("q_values=true", "Add video="),
        ("weights=first", "weights=first: expected 'latest'"),
        ("env.workers=2 video=a.gif", "Leave out env.workers"),
    ],
)
def test_what_does_not_go_together_is_refused(keys, message, straight, capsys):
    assert ddqn("evaluate", straight, *keys.split()) == 2
    assert message in capsys.readouterr().err


def test_notes_in_a_curves_table_are_not_overwritten(finished, capsys):
    evaluate(finished, [*FEW, "weights=all"])
    with (finished / "curves/episodes=2,seed=0.csv").open("a") as file:
        file.write("mine\n")
    assert ddqn("evaluate", finished, *FEW, "weights=all") == 2
    assert "would overwrite" in capsys.readouterr().err

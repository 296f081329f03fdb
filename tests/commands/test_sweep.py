from pathlib import Path

from tests.support import HARD, SMOKE, ddqn, record, results


def test_a_job_equals_the_lone_run_even_in_a_sweep_that_was_stopped(straight, stop_at, capsys):
    folder = Path("a sweep, é=${x}")
    sweep = ["train", "seed=1,0", "--multirun", *HARD, f"run.dir={folder}"]
    stop_at(500, *sweep)
    assert "To continue the whole sweep" in capsys.readouterr().out
    assert not (folder / "seed=0").exists()
    assert ddqn(*sweep) == 0
    assert record(folder / "seed=1")["status"] == "finished"
    assert results(folder / "seed=0") == results(straight)


def test_a_failed_job_is_reported_and_the_others_go_on(capsys):
    short = ["schedule.frames=800", "eval.every=0", "optim=sgd", "env=ALE/Pong-v5,Boxing"]
    assert ddqn("train", *SMOKE, *short, "optim.lr=1e30,0.001", "-m") == 1
    (folder,) = Path("outputs").iterdir()
    assert "Job env=pong,optim.lr=1e+30 failed: Training diverged" in capsys.readouterr().err
    assert record(folder / "env=boxing,optim.lr=0.001")["status"] == "finished"

import shutil
from pathlib import Path

import pytest

from tests.support import SMOKE, column, contents, ddqn, network, results, rows

SEQUENCE = ["sequence", "pong@600", "breakout@1000", *SMOKE, "eval.episodes=1"]
RUNS = ("1-pong", "2-breakout")


def test_each_task_has_its_budget_and_exploration_and_all_are_scored_after_each(capsys):
    assert ddqn(*SEQUENCE, "schedule.update_every=0", "run.dir=chain") == 0
    first, second = (Path("chain", name) for name in RUNS)
    found = [list(row.values())[:4] for row in rows(Path("chain"), "sequence")]
    assert found == [
        *(["1", "pong", "600", task] for task in ("pong", "breakout")),
        *(["2", "breakout", "1600", task] for task in ("pong", "breakout")),
    ]
    assert network(second) == network(first)
    assert column(second, "metrics", "epsilon")[0] == 1
    assert column(second, "metrics", "buffer_size")[0] == 200 / 4
    assert "2 breakout" in capsys.readouterr().out


def test_typed_again_it_continues_exactly_and_then_changes_nothing(stop_at, capsys):
    command = [*SEQUENCE, "keep_replay=true"]
    assert ddqn(*command, "run.dir=whole") == 0
    assert column(Path("whole", RUNS[1]), "metrics", "buffer_size")[0] >= (600 + 200) / 4
    stop_at(800, *command, "run.dir=chain")
    assert "ddqn sequence pong@600" in capsys.readouterr().out
    moved = Path("chain").rename("moved")
    assert ddqn(*command, "run.dir=moved") == 0
    assert rows(moved, "sequence") == rows(Path("whole"), "sequence")
    assert results(moved / RUNS[1]) == results(Path("whole", RUNS[1]))

    before = contents(moved)
    assert ddqn(*command, "run.dir=moved") == 0
    assert ddqn(*SEQUENCE, "run.dir=moved") == 2
    assert contents(moved) == before


@pytest.mark.slow
def test_noise_starts_afresh_and_a_run_that_is_made_again_is_scored_again(stop_at):
    command = [
        "sequence",
        "pong@600",
        *SMOKE,
        "agent.noisy=true",
        "eval.episodes=1",
        "run.dir=chain",
    ]
    assert ddqn(*command, "breakout@480") == 0
    shutil.rmtree(Path("chain", RUNS[1]))
    stop_at(8, *command, "breakout@440")  # in warm-up, so nothing is learned
    first, second = (network(Path("chain", name)) for name in RUNS)
    assert ddqn(*command, "breakout@440") == 0
    assert column(Path("chain"), "sequence", "frames") == [600, 600, 1040, 1040]
    assert [first[name] != second[name] for name in first] == ["sigma" in name for name in first]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("pong", "two tasks or more"),
        ("cartpole Acrobot-v1", "other observations"),
        ("pong breakout env.full_action_space=false", "other actions"),
        ("pong brekout", "Did you mean breakout"),
        ("pong@soon breakout", "schedule.frames"),
    ],
)
def test_a_chain_that_cannot_run_is_refused_before_it_begins(words, message, capsys):
    assert ddqn("sequence", *words.split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("outputs").exists()


def test_a_users_table_is_not_overwritten(capsys):
    Path("sequence.csv").write_text("mine")
    assert ddqn(*SEQUENCE, "run.dir=.") == 2
    assert "would overwrite sequence.csv" in capsys.readouterr().err

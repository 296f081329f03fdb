import re
import shutil
from pathlib import Path

import pytest

from ddqn_cli.reports.reading import find_runs
from ddqn_cli.runs.directory import locked
from ddqn_cli.runs.metrics import COLUMNS
from tests.reports.support import made_up, points, sheet
from tests.support import column, contents, ddqn


def test_a_real_run_gets_tables_figures_and_a_page_that_needs_nothing_else(finished, capsys):
    before = contents(finished)
    assert ddqn("report", finished, "output=a report, é=1") == 0
    folder = Path("a report, é=1")
    (row,) = sheet("report", folder)
    assert float(row["score"]) == column(finished, "evaluations", "mean")[-1]
    assert (row["ci_low"], row["published_dqn"], row["published_double_dqn"]) == (
        "",
        "19.5",
        "20.9",
    )
    for name in ("frames", "time", "evaluations", "values", "scores", "profile", "iqm"):
        assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (folder / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    page = (folder / "report.html").read_text()
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 8
    said = capsys.readouterr().out
    assert "One seed allows no interval" in said
    assert "Dopamine's curves begin at 1M frames" in said
    assert contents(finished) == before


def test_a_sweep_is_grouped_ranked_and_explained(report):
    normalized = {"pong": (0, 1), "breakout": (2, 4)}
    for double, gain in (("true", 1), ("false", 0)):
        for game, seeds in normalized.items():
            for seed, share in enumerate(seeds):
                keys = [f"env={game}", f"agent.double={double}", f"seed={seed}"]
                made_up(f"s/{','.join(keys)}", points(game, share + gain), *keys)
    made_up("s/unscored", None, "agent.n_step=1", status="failed")
    for table in Path("s/unscored").glob("*.csv"):
        table.write_text(table.read_text().partition("\n")[0])
    assert "Not comparable" not in report("s", "s/env=pong,agent.double=true,seed=0")

    best, other = sheet("iqm")
    assert (best["agent.double"], other["rank"], other["runs"]) == ("true", "2", "4")
    assert [float(other[key]) for key in ("iqm", "ci_low", "ci_high")] == pytest.approx(
        [1.5, 1, 2.5]
    )
    effect = sheet("effects")[-1]
    assert [effect[key] for key in ("game", "value", "against")] == ["all games", "true", "false"]
    assert float(effect["difference"]) == pytest.approx(1)
    assert [(row["game"], row["seeds"]) for row in sheet("report")[::2]] == [
        ("breakout", "2"),
        ("pong", "2"),
    ]


def test_an_effect_is_taken_only_where_the_other_keys_match(report):
    for step, size, score in ((1, 32, 0), (3, 32, 1), (3, 64, 20)):
        made_up(f"s/{step}-{size}", score, f"agent.n_step={step}", f"agent.batch_size={size}")
    report("s")
    effects = {row["key"]: float(row["difference"]) for row in sheet("effects")}
    assert effects == {"agent.n_step": 1, "agent.batch_size": 19}


@pytest.mark.parametrize(
    ("first", "second", "labels"),
    [
        ("model=small", "model=nature", {"model=small", "model=nature"}),
        ("recipe=dqn", "recipe=rainbow", {"recipe=dqn", "recipe=rainbow"}),
        ("", "schedule.frames=2M", {"schedule.frames=1.5M", "schedule.frames=2M"}),
        ("threads=1", "threads=2", {"threads=1", "threads=2"}),
        ("threads=1", "threads=2 seed=1 log.every=5k", {"recipe=quick"}),
        (
            "",
            "agent.n_step=1 optim.lr=0.1",
            {"agent.n_step=5 optim.lr=0.0015", "agent.n_step=1 optim.lr=0.1"},
        ),
    ],
)
def test_a_label_has_what_was_chosen_and_not_what_follows(first, second, labels, report):
    report(made_up("a", 1, *first.split()), made_up("b", 2, *second.split()))
    assert {row["setting"] for row in sheet("report")} == labels


@pytest.mark.parametrize(
    ("keys", "fields", "note"),
    [
        (["eval.env.sticky_prob=0.25"], {}, "the protocols differ, in env.sticky_prob"),
        (["schedule.frames=2M"], {}, "the budgets differ"),
        ([], {}, "Left out, as another run has the same settings and seed: b"),
        (["seed=1"], {"code": {"m:Net": "2"}}, "The code of m:Net changed"),
        (["seed=1"], {"status": "running"}, "b (killed at 1.5M frames)"),
        (["seed=1"], {"hardware": {"cpu": "other"}}, "Times do not compare"),
        (["env=breakout", "agent.n_step=1"], {}, "Left out of the IQM"),
    ],
)
def test_what_does_not_compare_is_said(keys, fields, note, report):
    code = {"code": {"m:Net": "1"}}
    assert note in report(made_up("a", 1, **code), made_up("b", 2, *keys, **code | fields))
    assert note in Path("out/report.html").read_text()


def test_a_live_run_may_have_half_a_row_and_no_evaluation(report):
    run = made_up("live", None, status="running")
    (run / "evaluations.csv").write_text(",".join(COLUMNS["evaluations"]) + "\n")
    with (run / "episodes.csv").open("a") as file:
        file.write("1600000,-2")
    with locked(run):
        assert "live (running at 1.5M frames)" in report(run)
    assert [(row["score"], row["scored_by"]) for row in sheet("runs")] == [("2.5", "training")]


@pytest.mark.parametrize("name", ["run.json", "episodes.csv", "evaluations.csv"])
@pytest.mark.parametrize("content", [None, b"", b"\xff\x00junk"])
def test_a_damaged_run_is_named_and_skipped(name, content, report):
    made_up("s/good", 1)
    (made_up("s/bad", 2, "seed=1") / "config.yaml").touch()
    file = Path("s/bad", name)
    file.unlink() if content is None else file.write_bytes(content)
    assert f"Skipped bad: {file}" in report("s")
    assert [row["run"] for row in sheet("runs")] == ["good"]


def test_a_table_that_a_spreadsheet_saved_again_reads_the_same(report):
    before = report(run := made_up("run", 1))
    for file in run.glob("*.csv"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().strip().replace(b"\n", b"\r\n"))
    assert report(run) == before


def test_names_stay_text():
    for name, text in (("<script>", "'$\\x$<b>'"), ("=1+1", "'=1+1'")):
        made_up(f"s/{name}", -1, f"optim.kwargs.x={text}")
    assert ddqn("report", "s", "output=out") == 0
    page = Path("out/report.html").read_text()
    assert ("&lt;script&gt;" in page, "<script" in page, "<b>" in page) == (True, False, False)
    assert [(row["run"], row["score"]) for row in sheet("runs")] == [
        ("<script>", "-1.0"),
        ("'=1+1", "-1.0"),
    ]
    assert sheet("effects")[0]["value"] == "'=1+1"


def test_mistakes_and_other_peoples_files(report, capsys):
    Path("out").mkdir()
    for words, message in {"": "Which runs?", "nowhere": "not a folder", "out": "no run"}.items():
        assert ddqn("report", *words.split()) == 2
        assert message in capsys.readouterr().err
    Path("out/runs.csv").write_text("mine")
    assert ddqn("report", made_up("run", 1), "output=out") == 2
    assert contents(Path("out")) == {"runs.csv": b"mine"}
    shutil.rmtree("out")
    report("run")
    assert "Wrote" in report("run")


def test_a_run_inside_another_is_found_and_a_damaged_record_is_no_run(finished, straight):
    shutil.copytree(straight, finished / "again")
    (finished / "damaged").mkdir()
    (finished / "damaged/run.json").touch()
    assert find_runs([finished]) == [finished, finished / "again"]


def test_a_report_replaces_only_what_a_report_wrote(report, capsys):
    made_up("run", 1)
    Path("out").mkdir()
    theirs = {"report.html": b"mine", "scores.png": b"mine too"}
    for name, content in theirs.items():
        Path("out", name).write_bytes(content)
    assert ddqn("report", "run", "output=out") == 2
    assert contents(Path("out")) == theirs

    Path("out/report.html").unlink()
    report("run")
    report("run")
    assert Path("out/scores.png").read_bytes() == b"mine too"
    Path("out/runs.csv").write_text("with my notes")
    assert ddqn("report", "run", "output=out") == 2
    assert (
        "out/runs.csv, which it did not write or which has been edited" in capsys.readouterr().err
    )


def test_an_effect_names_what_changed_with_its_key_and_has_the_plain_run_as_its_baseline(report):
    report(made_up("a", 1, "loss.path=null"), made_up("b", 3, "loss.path=mine:loss"))
    (effect,) = sheet("effects")
    assert [effect[key] for key in ("value", "against", "difference", "matched")] == [
        "mine:loss",
        "null",
        "2.0",
        "false",
    ]
    assert effect["also_differs"] == "agent.advantage_learning agent.head"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("schedule.frames=1M", "schedule.frames=2M"),
        ("model=nature", "model=small"),
        ("recipe=dqn", "recipe=rainbow"),
        ("recipe=quick", "recipe=mine.yaml"),
        ("agent.head=q agent.advantage_learning=0", "loss.path=mine:loss"),
    ],
)
def test_what_is_a_part_of_a_key_leaves_its_effect_matched(first, second, report):
    Path("mine.yaml").write_text("defaults: [quick, _self_]\nagent.gamma: 0.5")
    report(made_up("a", 1, *first.split()), made_up("b", 3, *second.split()))
    effect = sheet("effects")[0]
    assert (effect["matched"], effect["difference"]) == ("true", "2.0")


def test_a_run_without_an_update_gets_no_rank_and_small_scores_keep_their_digits(report):
    made_up("s/trained", 0.0062)
    made_up("s/untrained", 5, "schedule.update_every=0")
    said = report("s")
    assert "Ended before any update, and left out of the ranking: untrained." in said
    assert " 0.0062 " in said
    assert [row["score"] for row in sheet("report")] == ["0.0062"]
    assert [row["untrained"] for row in sheet("runs")] == ["false", "true"]

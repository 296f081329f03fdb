"""Labels, baselines, aggregates, published curves and the paper's table."""

import shutil
import subprocess
from pathlib import Path

import pytest

from ddqn_cli.config.games import suites
from tests.reports.support import made_up, points, sheet
from tests.support import ddqn

AWKWARD = r'[*] 50% R&D_#1 $x^2$ {\input{a}} ~ <b>|--"é' + "\u03b1\u6f22"


def two_methods(label="Ours"):
    for game, shares in {"pong": (0.2, 0.4), "breakout": (1.0, 3.0)}.items():
        for seed, share in enumerate(shares):
            keys = [f"env={game}", f"seed={seed}", "schedule.frames=2M"]
            made_up(f"s/{game}{seed}", points(game, share), *keys, label="Plain")
            made_up(
                f"s/{game}{seed}+", points(game, share + 0.3), *keys, "agent.n_step=9", label=label
            )


def aggregates(setting):
    rows = (row for row in sheet("aggregates") if row["setting"] == setting)
    return {row["aggregate"]: float(row["value"]) for row in rows}


def test_the_aggregates_and_the_table_of_two_methods(report):
    two_methods()
    said = report("s")
    expected = {"IQM": 1.0, "median": 1.45, "mean": 1.45, "optimality gap": 0.2}
    assert aggregates("Ours") == pytest.approx(expected | {"improvement": 0.875})
    assert "another protocol, with env.sticky_prob=0.25 env.noop_max=0" in said
    header, _, _, pong, iqm, *_ = Path("out/scores.md").read_text("utf-8").splitlines()
    assert (
        header == "| Game | Random | Human | Dopamine's DQN | Dopamine's Rainbow | Plain | Ours |"
    )
    assert pong == "| pong | -20.7 | 14.6 | -19.1 | -20.6 | -10.1 ± 4.99 | **0.48 ± 4.99** |"
    assert iqm.startswith("| IQM |")

    report("s", "baseline=Ours", "published=iqn")
    assert aggregates("Plain")["improvement"] == pytest.approx(0.125)
    assert sheet("effects")[0]["against"] == "9"
    assert "| Dopamine's IQN | Ours | Plain |" in Path("out/scores.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("key", "message"), [("baseline=plain", "Did you mean Plain?"), ("published=ppo", "qr_dqn")]
)
def test_an_unknown_name_is_refused(key, message, capsys):
    assert ddqn("report", made_up("run", 1, label="Plain"), key) == 2
    assert message in capsys.readouterr().err


def test_a_label_covers_its_unlabelled_seeds_and_never_pools_other_settings(report):
    made_up("s/a", 1, label="A")
    made_up("s/b", 2, "seed=1")
    made_up("s/c", 3, "agent.n_step=1", label="A")
    report("s")
    found = {row["setting"]: row["seeds"] for row in sheet("report")}
    assert found == {"A (agent.n_step=1)": "1", "A (agent.n_step=5)": "2"}


def test_atari5_estimates_the_median_with_its_caveat(report):
    for game in suites()["atari5"]:
        made_up(f"s/{game}", points(game, 0.99), f"env={game}")
    assert "it is an extrapolation" in report("s")
    # The weights sum to 0.9653.
    expected = (100**0.9653 - 1) / 100
    assert aggregates("recipe=quick")["57-game median by atari5"] == pytest.approx(expected)


def test_labels_stay_text_in_markdown_and_latex(report):
    two_methods(AWKWARD)
    report("s")
    header = Path("out/scores.md").read_text("utf-8").splitlines()[0]
    assert r"\[\*\] 50% R\&D\_\#1 \$x^2\$ {\\input{a}} \~ \<b\>\|--" in header
    source = Path("out/scores.tex").read_text("utf-8")
    assert r"50\% R\&D\_\#1" in source
    assert r"\input" not in source


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(report):
    two_methods(AWKWARD)
    report("s")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "scores.tex"]
    done = subprocess.run(command, cwd="out", capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout


def test_two_ideas_are_each_compared_with_the_plain_run_and_a_number_has_one_spelling(report):
    made_up("s/plain", 0)
    made_up("s/rule", 10, "explore.path=a:Rule")
    for seed, weight in enumerate(("1", "1.0")):
        made_up(f"s/aux{seed}", 2, "aux.path=a:Aux", f"aux.kwargs.weight={weight}", f"seed={seed}")
    report("s")
    effects = {row["key"]: float(row["difference"]) for row in sheet("effects")}
    assert (effects["aux.path"], effects["explore.path"], len(sheet("report"))) == (2, 10, 3)


def test_a_score_that_a_cap_ended_is_marked_wherever_it_appears(report):
    for step, cells in ((1, {"capped": 2, "stuck": 1}), (3, None)):
        made_up(f"s/pong{step}", points("pong", 0.5), f"agent.n_step={step}")
        keys = ["env=double_dunk", f"agent.n_step={step}"]
        made_up(f"s/dunk{step}", -10 if cells else -20, *keys, cells=cells)
    said = report("s")
    for text in (said, Path("out/report.html").read_text()):
        for figure in ("-10.0", "390.9%", "220.5%"):
            assert text.count(figure) == text.count(f"{figure} *") > 0
        assert ("50.0% *" in text, "-20.0 *" in text, "A figure with *" in text) == (
            False,
            False,
            True,
        )
    assert r"**-10.0 \***" in Path("out/scores.md").read_text("utf-8")
    assert r"220.5\% {*}" in Path("out/scores.tex").read_text("utf-8")
    capped = {
        name: "".join(row["capped"] for row in sheet(name))
        for name in ("report", "iqm", "aggregates", "effects", "runs")
    }
    assert capped == {
        "report": "2000",
        "iqm": "20",
        "aggregates": "222200002",
        "effects": "202",
        "runs": "2000",
    }
    assert (sheet("runs")[0]["stuck"], sheet("report")[0]["score"]) == ("1", "-10.0")


def test_logged_info_stands_beside_the_score(report):
    for seed, cost in enumerate((1, 4, "nan")):
        made_up(f"s/{seed}", 1, f"seed={seed}", cells={"info.cost": cost})
    assert "info.cost" in report("s")
    assert [row["info.cost"] for row in sheet("report")] == ["2.5"]
    assert [row["info.cost"] for row in sheet("runs")] == ["1.0", "4.0", ""]


def test_a_secret_is_in_no_file_of_a_report(report):
    for number in (1, 2):
        key = f"optim.kwargs.api_key=hunter{number}"
        made_up(f"s/{key}", 1, key)
    assert "hunter" not in report("s")
    assert not [file for file in Path("out").iterdir() if b"hunter" in file.read_bytes()]


def test_another_mode_of_a_game_gets_no_share_of_the_human_score(report):
    report(made_up("a", 14.6), made_up("b", 14.6, "env.mode=1"))
    assert ([row["human_normalized"] for row in sheet("runs")], sheet("iqm")) == (["1.0", ""], [])

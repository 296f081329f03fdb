"""What a run keeps of the command, the versions and the user's code behind it."""

import platform
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from ddqn_cli.config.overrides import portable_command
from tests.reports.support import sheet
from tests.support import FORK, contents, ddqn, record, train

BRIEF = [*FORK, "schedule.frames=240", "schedule.warmup=200"]
IDEA = "def scale(batch):\n    from .helpers import factor\n    return batch\n"


@pytest.fixture
def project(monkeypatch):
    Path("lab").mkdir()
    Path("lab/idea.py").write_text(IDEA)
    Path("lab/helpers.py").write_text("import json, constants\nfactor = 1\n")
    Path("constants.py").write_text("A = 1\n")
    Path("unused.py").write_text("")
    monkeypatch.syspath_prepend(Path.cwd())
    yield "transform.path=lab.idea:scale"
    forget()


def forget():
    for name in ("lab", "lab.idea", "lab.helpers", "lab.front", "constants"):
        sys.modules.pop(name, None)


def test_a_run_keeps_its_command_its_code_and_the_commit(project):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in ("init -q", "add .", "commit -qm first"):
        subprocess.run([*git, *words.split()], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    run = train(Path("runs/one").absolute(), project, base=BRIEF)
    saved = record(run)
    assert saved["command"].endswith(f"schedule.warmup=200 {project}")
    assert (saved["python"], saved["commits"]["lab"]) == (platform.python_version(), commit)
    assert datetime.fromisoformat(saved["started"]).tzinfo
    copies = contents(run / "code/0")
    assert copies.keys() == {"constants.py", "lab/helpers.py", "lab/idea.py", "tests/tasks.py"}
    assert copies["lab/idea.py"] == IDEA.encode()
    assert not any(str(Path.cwd()).encode() in content for content in contents(run).values())


def test_an_edited_helper_is_other_code(project, report, capsys):
    old = train(Path("s/old"), project, base=BRIEF)
    forget()
    Path("constants.py").write_text("A = 22\n")
    train(Path("s/new"), project, "seed=1", base=BRIEF)
    assert "The code of constants.py changed between runs" in report("s")
    assert [row["seeds"] for row in sheet("report")] == ["1", "1"]
    assert "<td>python</td>" in Path("out/report.html").read_text()

    assert ddqn("resume", old, "schedule.frames=280", "trust=true") == 0
    assert "the code of constants.py has changed" in capsys.readouterr().err
    copies = [(old / f"code/{frames}/constants.py").read_text() for frames in (0, 240)]
    assert copies == ["A = 1\n", "A = 22\n"]
    assert ddqn("resume", "s/new", "schedule.frames=280", "trust=true") == 0
    report("s")
    assert [row["seeds"] for row in sheet("report")] == ["1", "1"]


def test_a_module_that_only_hands_on_a_part_counts_too(project):
    Path("lab/front.py").write_text("from lab.idea import scale\n")
    run = train(Path("run"), "transform.path=lab.front:scale", base=BRIEF)
    assert "lab/front.py" in record(run)["code"]


def test_every_absolute_path_in_a_command_becomes_relative():
    here = Path.cwd()
    words = [f"{here / 'a=1'}", f'env.rom="{here / "a b"}"', f"x=[{here / 'a'},{here / 'b'}]"]
    assert portable_command(words) == """ddqn a=1 'env.rom="a b"' 'x=[a,b]'"""


def test_a_finished_run_takes_a_new_label(finished):
    assert ddqn("resume", finished, "run.label=Mine, 2 (é)") == 0
    assert record(finished)["label"] == "Mine, 2 (é)"

import re
import runpy
from pathlib import Path

import pytest

from ddqn_cli.config.compose import composer
from ddqn_cli.config.fields import keys_of
from ddqn_cli.config.keys import RESUMABLE
from ddqn_cli.config.options import EvaluateSettings
from ddqn_cli.config.settings import Settings
from ddqn_cli.reports import csv_files
from ddqn_cli.runs.metrics import COLUMNS

DOCS = Path(__file__).parents[1] / "docs"


def test_the_tables_of_keys_are_what_the_source_gives():
    rewritten = runpy.run_path(str(DOCS.parent / "scripts/write_settings.py"))["rewritten"]
    page = (DOCS / "settings.md").read_text()
    assert page == rewritten(page), "run: python scripts/write_settings.py"
    keys = [*keys_of(Settings), *keys_of(EvaluateSettings)]
    assert re.findall(r"^\| `(\S+)`[^|]*\|(?:.*\|){2}$", page, re.M) == keys


@pytest.mark.parametrize("name", ["results.md", "performance.md", "logs.md", "tune.md"])
def test_the_tables_of_scores_and_speeds_are_what_their_files_give(name):
    rewritten = runpy.run_path(str(DOCS.parent / "scripts/write_results.py"))["rewritten"]
    page = (DOCS / name).read_text()
    emptied = re.sub(r"(?<=-->\n\n)(\|.*\n)+", "", page)
    assert emptied != page == rewritten(emptied), "run: python scripts/write_results.py"


@pytest.mark.parametrize(("page", "tables"), [("formats", COLUMNS), ("reports", csv_files.COLUMNS)])
def test_every_column_is_described(page, tables):
    text = (DOCS / f"{page}.md").read_text()
    assert [name for names in tables.values() for name in names if f"`{name}`" not in text] == []


def test_the_example_file_works():
    (example,) = re.findall(r"```yaml\n(.*?)```", (DOCS / "settings.md").read_text(), re.S)
    Path("patient.yaml").write_text(example)
    with composer([], config_name="patient.yaml") as config:
        settings = config.job().settings
    assert (settings.agent.gamma, settings.agent.dueling) == (((0, 0.997),), True)


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, (page.name, name)


def test_the_page_on_resuming_lists_exactly_the_keys_that_may_change():
    section = (DOCS / "resume.md").read_text().partition("## What a resume may change")[2]
    table = "".join(re.findall(r"^\|.*", section.partition("\n## ")[0], re.M))
    assert set(re.findall(r"`(\S+)`", table)) == set(RESUMABLE)

import re
from pathlib import Path

from ddqn_cli.reports.papers import final_score
from tests.reports.support import made_up


def test_a_short_run_of_a_papers_recipe_stands_beside_its_final_score(report):
    made_up("runs/paper", 12, "env=alien", "recipe=dqn", "schedule.frames=2M")
    made_up("runs/default", 50, "env=alien")
    table = report("runs").partition("published final score:\n")[2].partition("\n\n")[0]
    assert re.search(r"12.0 +2M +DQN \(Mnih et al. 2015\) +1,620 +200M$", table)
    assert len(table.splitlines()) == 2
    assert "Mnih et al. 2015" in Path("out/report.html").read_text()


def test_other_recipes_get_dopamines_agent_of_their_name_or_none():
    assert final_score("dopamine_rainbow", "pong")[::2] == ("Dopamine's Rainbow", 199e6)
    assert final_score("btr", "pong") is final_score(None, "pong") is None

import re
from pathlib import Path

from ddqn_cli.reports import plots
from ddqn_cli.reports.papers import final_score
from ddqn_cli.reports.reading import read_runs
from ddqn_cli.reports.study import Study
from tests.reports.support import made_up, sheet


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


def test_dopamines_dqn_is_set_beside_the_agent_with_adam_and_averaged_as_that_is(report):
    run = made_up("runs/adam", 12, "env=breakout", "recipe=dopamine_dqn", "schedule.frames=2400k")
    said = report("runs")
    assert re.search(r"Dopamine's DQN with Adam +186.1 +199M", said)
    assert "Rainbow" not in said
    # Its episodes of 1, 2, 3 and 4 points end at 0.6M, 1.2M, 1.8M and 2.4M frames.
    assert re.search(r" 2M +2.5 +6.52\n", said)
    assert float(sheet("runs")[0]["last_million"]) == 2.5
    study = Study(*read_runs([run]), published=["dqn_adam"])
    figure = next(figure for name, _, figure in plots._figures(study) if name == "millions")
    ours, theirs = (line.get_xydata().tolist() for line in figure.axes[0].lines)
    assert (ours, theirs[:2]) == ([[1e6, 1], [2e6, 2.5]], [[1e6, 1.79], [2e6, 6.52]])

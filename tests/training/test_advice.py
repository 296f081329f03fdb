import pytest

from tests.support import FORK, ddqn

BRIEF = [*FORK, "schedule.frames=160", "schedule.warmup=0", "eval.every=0"]


@pytest.mark.parametrize(
    ("doubtful", "advice", "remedy"),
    [
        ("schedule.epsilon.frames=1M", "ends before exploration", "schedule.epsilon.frames=10%"),
        ("schedule.epsilon.start=0 schedule.epsilon.end=0", "Nothing explores", "agent.noisy=true"),
        ("agent.head=c51 agent.v_min=-9 agent.v_max=0.5", "outside C51's range", "agent.v_max=9"),
    ],
)
def test_doubtful_settings_train_with_a_warning_that_its_remedy_ends(
    doubtful, advice, remedy, capsys
):
    assert ddqn("train", *BRIEF, *doubtful.split(), "run.dir=doubtful") == 0
    assert advice in capsys.readouterr().err
    assert ddqn("train", *BRIEF, *doubtful.split(), remedy, "run.dir=mended") == 0
    assert advice not in capsys.readouterr().err

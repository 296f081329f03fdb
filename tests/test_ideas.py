"""The seams for a transform, an auxiliary loss, a rule, a sampler, an optimiser and callbacks."""

from pathlib import Path

import pytest

from tests.support import GYM, column, ddqn, network, results, resumed_copy, rows, train

BRIEF = [*GYM, "env.id=CartPole-v1", "schedule.frames=800", "schedule.warmup=200"]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("transform.path=tests.ideas:forgets_to_return", "It returned NoneType"),
        ("transform.path=tests.ideas:halves", "It returned {'obs': [32, 4]"),
        ("aux.path=tests.ideas:for_each_feature", "It returned [64, 128]"),
        ("explore.path=tests.ideas:off_by_one", "a legal action's number for each of the 8"),
        ("buffer.path=tests.ideas:Everywhere", "slots that were added and not yet removed"),
        ("optim.name=tests.ideas:Idle", "subclass of torch.optim.Optimizer"),
        ("transform.path=tests.ideas:Idle", "must name a function of (batch)"),
        ("transform.path=tests.ideas:Rule", "must name a function of (batch)"),
        ("aux.kwargs.weight=1", "aux.path names none"),
        ("callback.path=[tests.ideas:Rows] callback.kwargs.file=a", "where NAME is Rows"),
    ],
)
def test_a_mistake_is_named(key, message, capsys):
    assert ddqn("train", *BRIEF, *key.split()) == 2
    assert message in capsys.readouterr().err


def test_an_auxiliary_loss_trains_the_network_beside_a_loss_of_ones_own():
    own = ["loss.path=docs.examples.loss:AdvantageLearning"]
    run = train(Path("run"), *own, "aux.path=tests.ideas:shrinks_features", base=BRIEF)
    first, *_, last = column(run, "metrics", "aux.loss")
    assert last < 0.9 * first


def test_unusual_state_and_global_random_numbers_resume_exactly():
    keys = ["optim.name=tests.ideas:Counting", "explore.path=tests.ideas:Moody"]
    run = train(Path("run"), *keys, base=BRIEF)
    assert results(resumed_copy(run)) == results(run)
    assert network(run, "400") != network(run, "800")


def test_an_import_path_in_a_run_needs_trust(capsys):
    run = train(Path("run"), "optim.name=tests.ideas:Counting", base=BRIEF)
    assert ddqn("resume", run, "schedule.frames=900") == 2
    assert "trust=true" in capsys.readouterr().err


def test_several_callbacks_get_their_own_arguments_and_each_row_of_metrics():
    keys = [
        "callback.path=[tests.ideas:Idle,tests/ideas.py:Rows]",
        "callback.kwargs.Rows.file=seen",
    ]
    run = train(Path("run"), *keys, base=BRIEF)
    expected = [f"{row['frames']} {row['loss']}" for row in rows(run, "metrics")]
    assert (run / "seen").read_text().splitlines() == expected
    assert column(run, "metrics", "callback.idle") == [1] * 4


def test_a_hook_on_the_network_is_called_from_one_thread():
    keys = ["callback.path=tests.ideas:Hooked", "overlap=true", "threads=2"]
    assert column(train(Path("run"), *keys, base=BRIEF), "metrics", "callback.threads")[-1] == 1

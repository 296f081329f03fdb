from pathlib import Path

import pytest

from ddqn_cli.commands.train import continued_settings
from ddqn_cli.config.budgets import outgrows_values
from ddqn_cli.config.settings import differences
from ddqn_cli.errors import UsageError
from ddqn_cli.runs.directory import RunRecord
from tests.reports.support import job_for
from tests.support import settings_for


def following(*overrides):
    s = settings_for(*overrides)
    learning = s.optim.lr[0][1], s.optim.weight_decay, s.agent.advantage_learning
    return s.buffer.capacity, s.schedule.target_every, s.agent.average_updates, *learning


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ("500k", (500_000, 1280, 400, 1.5e-3, 0.1, 0.6)),
        ("2M", (500_000, 1280, 400, 1.5e-3, 0.1, 0.6)),
        ("2000ksteps", (2_000_000, 5120, 1600, 7.5e-4, 0.05, 0.8)),
        ("10M", (2_500_000, 6400, 2000, 6.7e-4, 0.045, 0.82)),
        ("200M", (2_500_000, 6400, 2000, 6.7e-4, 0.045, 0.82)),
    ],
)
def test_the_default_follows_its_budget(frames, expected):
    assert following(f"schedule.frames={frames}") == expected


def test_what_the_user_chose_is_kept():
    assert following("schedule.frames=8M", "optim.lr=1.5e-3", "buffer.capacity=1M") == (
        (1_000_000, 5120, 1600, 1.5e-3, 0.05, 0.8)
    )
    assert following("schedule.frames=8M", "optim=adam")[3:5] == following("optim=adam")[3:5]
    assert following("schedule.frames=8M", "agent.munchausen=true", "agent.double=false")[5] == 0


@pytest.mark.parametrize("choice", ["recipe=strong", "recipe=dqn", "env=cartpole"])
def test_other_recipes_keep_their_values(choice):
    assert following(choice, "schedule.frames=8M") == following(choice, "schedule.frames=1M")


@pytest.mark.parametrize(
    ("base", "keys"),
    [
        ("quick", ["schedule.frames=10M"]),
        ("strong", ["schedule.frames=10M"]),
        ("classic", ["env.id=Pendulum-v1"]),
    ],
)
def test_a_recipe_that_builds_on_a_default_is_fitted_like_it(base, keys):
    Path(f"on_{base}.yaml").write_text(f"defaults: [{base}, _self_]\nagent: {{batch_size: 48}}\n")
    shipped, own = (settings_for(f"recipe={name}", *keys) for name in (base, f"on_{base}.yaml"))
    assert list(differences(shipped, own)) == ["agent.batch_size"]


def test_a_group_that_such_a_recipe_lists_is_not_fitted():
    Path("listing.yaml").write_text("defaults: [classic, /buffer/prioritized, _self_]\n")
    s = settings_for("recipe=listing.yaml", "env.id=Pendulum-v1")
    assert (s.buffer.sampler, s.agent.random_hold) == ("prioritized", 1)


def test_an_extended_run_keeps_its_values_and_can_be_typed_again():
    def continued(saved, *keys, extends):
        record = RunRecord(settings=saved, recipe="quick", typed={"schedule.frames": None})
        return continued_settings(Path("run"), record, job_for(*keys), extends)

    extended = continued(settings_for("schedule.frames=2M"), "schedule.frames=4M", extends=True)
    assert (extended.schedule.frames, extended.buffer.capacity) == (4_000_000, 500_000)
    assert continued(extended, "schedule.frames=4M", extends=False) == extended
    assert outgrows_values(settings_for("schedule.frames=2M"), extended)
    assert not outgrows_values(extended, extended)
    with pytest.raises(UsageError, match=r"optim\.lr is"):
        continued(extended, "schedule.frames=4M", "optim.lr=1e-4", extends=True)


def test_a_budget_that_is_no_length_is_refused_by_name():
    with pytest.raises(UsageError, match=r"schedule\.frames"):
        settings_for("schedule.frames=long")

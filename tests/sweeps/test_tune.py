import shutil
from pathlib import Path

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from ddqn_cli.config.compose import composer
from ddqn_cli.runs.directory import read_record
from ddqn_cli.sweeps import space, tune
from ddqn_cli.sweeps.trials import FAILED
from ddqn_cli.sweeps.tune import _verdict
from tests.support import GYM, contents, ddqn, network, record, settings_for, train

SMALL = [x for x in GYM if not x.startswith(("eval.every", "checkpoint"))]
SMALL += ["schedule.frames=320", "schedule.warmup=64", "checkpoint.every=0", "model.hidden=[8]"]
BANDIT = [*SMALL, "env.id=tests.rules:Bandit"]
SEARCH = ["tune", *BANDIT, "env.kwargs.pay=range(1,10)", "tune.trials=3", "tune.seeds=2"]


COMPARABLE = tune._comparable


@pytest.fixture(scope="module", autouse=True)
def _trials_may_differ_in_pay():
    """So that each trial's score is known beforehand."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tune, "_comparable", lambda job, default: job)
        yield


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned") / "search"
    assert ddqn(*SEARCH, f"run.dir={folder}") == 0
    return folder


def reached(folder):
    return {run.parent.name: record(run.parent)["frames"] for run in folder.glob("*/run.json")}


def test_poor_trials_stop_early_and_the_winner_is_a_whole_run(tuned):
    frames = reached(tuned / "trials")
    from_worst = sorted(frames, key=lambda name: (name != "default", name))
    assert [frames[name] for name in from_worst] == [320, 128, 192, 320]
    winner = from_worst[-1]
    assert set(reached(tuned / "check")) == {
        *(f"{x}seed={n}" for x in ("", f"{winner},") for n in "12")
    }

    with composer([], config_name=str(tuned / "best.yaml")) as config:
        assert config.job().settings == settings_for(*BANDIT, winner)
    alone = train(Path("alone"), "--config-name", tuned / "best.yaml", base=[])
    assert network(alone) == network(tuned / "trials" / winner)


@pytest.mark.slow
def test_a_stopped_search_goes_on_to_the_same_end(tuned, stop_at, capsys):
    stop_at(160, *SEARCH, "run.dir=search")
    assert "To continue the whole sweep:\n  ddqn tune " in capsys.readouterr().out
    assert ddqn(*SEARCH, "run.dir=search") == 0
    said = capsys.readouterr().out
    assert "The gain is real." in said
    assert "Job seed=1 has finished" in said
    assert "ddqn resume" not in said  # which would take a trial out of the search
    assert reached(Path("search/trials")) == reached(tuned / "trials")
    assert Path("search/best.yaml").read_text() == (tuned / "best.yaml").read_text()


def test_typed_again_it_trains_nothing_and_mixes_in_no_other_search(tuned, capsys):
    before = contents(copy := shutil.copytree(tuned, Path("copy")))
    assert ddqn(*SEARCH, "run.dir=copy") == 0
    assert ddqn(*SEARCH, "optim.lr=0.1", "run.dir=copy") == 2
    assert "a search with other settings: optim.lr" in capsys.readouterr().err
    assert ddqn("resume", copy) == 2
    assert "typed again" in capsys.readouterr().err
    assert contents(copy) == before
    (copy / "best.yaml").write_text("seed: 4\n")
    assert ddqn(*SEARCH, "run.dir=copy") == 2
    assert (copy / "best.yaml").read_text() == "seed: 4\n"


@pytest.mark.slow
def test_a_trial_that_diverges_loses_and_another_failure_ends_the_search(capsys):
    keys = ["optim=sgd", "agent.head=q", "optim.clip_norm=0", "env.kwargs.pay=1", "tune.trials=2"]
    assert ddqn("tune", *BANDIT, *keys, "optim.lr=1e20,1e21", "run.dir=a") == 0
    said = capsys.readouterr().out
    assert "failed" in said
    assert "No trial beat the default." in said
    assert ddqn("tune", *BANDIT, *keys, "optim.lr=1e20", "agent.n_step=1,2", "run.dir=c") == 1
    assert "Every trial diverged" in capsys.readouterr().err
    assert ddqn("tune", *BANDIT, "env.kwargs.pay=10,11", "tune.trials=2", "run.dir=b") == 1
    assert not Path("b/best.yaml").exists()


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("seed=0,1", "compared on one seed"),
        ("env.kwargs.pay=1,2", "cannot differ in env.kwargs"),
        ("eval.epsilon=0,0.1", "cannot differ in eval.epsilon"),
        ("eval.every=0", "needs each trial's evaluation score"),
        ("schedule.max_seconds=9", "after equal frames"),
        ("agent.gamma=0.9,2", "agent.gamma=2"),
        ("optim.lr=tag(log,interval(0,1))", "cannot be searched"),
        ("tune.trials=1", "tune.trials=1"),
        ("tune.trails=3", "Did you mean tune.trials?"),
    ],
)
def test_a_mistake_is_refused_before_a_folder_is_made(key, message, capsys, monkeypatch):
    monkeypatch.setattr(tune, "_comparable", COMPARABLE)
    assert ddqn("tune", *BANDIT, key, "run.dir=search") == 2
    assert message in capsys.readouterr().err
    assert not Path("search").exists()


def test_later_waves_lean_towards_good_scores_and_stay_in_their_ranges():
    typed = ["a=interval(0,1)", "b=int(interval(1,3))", "c=range(0,1,0.25)", "d=[1,2],[3]"]
    sampler = space.Sampler(space.typed_in(OverridesParser.create().parse_overrides(typed)), 0)
    trials = []
    while len(trials) < 40:
        wave = [dict(x.split("=") for x in each) for each in sampler.ask(len(trials), 40)]
        sampler.tell([-abs(float(each["a"]) - 0.9) for each in wave])
        trials += wave
    assert sum(float(each["a"]) for each in trials[20:]) / 20 > 0.65  # by chance, 0.5 +- 0.065
    assert {each["b"] for each in trials} == {"1", "2", "3"}
    assert {float(each["c"]) for each in trials} == {0, 0.25, 0.5, 0.75}
    assert {each["d"] for each in trials} == {"[1,2]", "[3]"}


def test_the_built_in_search_begins_with_single_changes_and_spares_typed_keys():
    default = settings_for(*BANDIT, "agent.gamma=0.99", "agent.n_step=4", "optim.lr=0.01")
    fixed = ["agent.random_hold", "schedule.target_every"]
    wave = space.Sampler(space.built_in(default, fixed), 0).ask(0, 8)
    singles = ["agent.gamma=0.96", "agent.n_step=2", "agent.n_step=8", "optim.lr=0.02"]
    assert wave[:6] == [(), *((x,) for x in singles), ("schedule.update_every=8",)]
    assert not [x for trial in wave for x in trial if x.startswith(tuple(fixed))]


@pytest.mark.parametrize(
    ("tuned_scores", "is_kept", "verdict"),
    [
        ([12, 22, 33], True, "The gain is real"),
        ([19, 15, 30], True, "may be chance"),
        ([9, 21, 29], False, "did not hold"),
        ([50, FAILED, 50], False, "diverged 1 time"),
    ],
)
def test_the_verdict_rests_on_paired_seeds(tuned_scores, is_kept, verdict):
    kept, text = _verdict(("a=1",), tuned_scores, [10, 20, 30])
    assert bool(kept) == is_kept
    assert verdict in text


@pytest.mark.slow
def test_side_by_side_the_search_is_the_same(tuned, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    assert ddqn(*SEARCH, "launcher=joblib", "run.dir=search") == 0
    assert reached(Path("search/trials")) == reached(tuned / "trials")
    assert read_record(Path("search/check/seed=1")).label == "default"

"""Searches. Optuna's plugin is no dependency, so its tests run only where it is installed."""

import importlib.util
from pathlib import Path

import pytest
import yaml
from omegaconf import OmegaConf

from ddqn_cli.config import hydra_keys
from ddqn_cli.errors import UsageError
from ddqn_cli.sweeps.task import SweepTask
from tests.support import FORK, ddqn, record

SEARCH = ["train", *FORK, "schedule.frames=400", "schedule.warmup=200", "-m", "run.dir=s"]
SEARCH += ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=3"]
needs_optuna = pytest.mark.skipif(
    not importlib.util.find_spec("hydra_plugins.hydra_optuna_sweeper"), reason="needs the plugin"
)


def hydra_with(**sweeper):
    return OmegaConf.create({"launcher": {"_target_": "a.BasicLauncher"}, "sweeper": sweeper})


def test_a_trial_is_named_after_the_keys_that_a_plugin_drew_too():
    task = SweepTask(Path("s"), ("seed",), ("threads",), True, "basic", {}, print)
    assert task.name_of(["optim.lr=0.5", "threads=1", "seed=2"]) == "seed=2,optim.lr=0.5"


@pytest.mark.parametrize(
    ("keys", "override"),
    [
        ({"direction": "minimize"}, "direction=maximize"),
        ({"optim": {"maximize": False}}, "optim.maximize=true"),
        ({"ax_config": {"experiment": {"minimize": True}}}, "ax_config.experiment.minimize=false"),
        ({"sampler": {"seed": None}}, "sampler.seed=0"),
    ],
)
def test_a_plugin_maximises_and_repeats_itself_unless_it_is_told_otherwise(keys, override):
    override = f"hydra.sweeper.{override}"
    assert hydra_keys.search_defaults(hydra_with(**keys), []) == [override]
    assert hydra_keys.search_defaults(hydra_with(**keys), [override.partition("=")[0]]) == []


@pytest.mark.parametrize("key", ["storage", "search_space"])
def test_a_key_that_cannot_work_is_refused(key, monkeypatch):
    monkeypatch.setattr(hydra_keys.importlib.metadata, "version", lambda _: "2.10.1")
    with pytest.raises(UsageError, match=f"hydra.sweeper.{key}"):
        hydra_keys.check_plugins(hydra_with(**{key: "x"}))


@needs_optuna
def test_a_space_in_a_function_gives_a_job_for_each_trial_and_an_edited_result_is_kept():
    Path("space.py").write_text("def lr(_, trial): trial.suggest_float('optim.lr', 1e-4, 1e-2)")
    assert ddqn(*SEARCH, "hydra.sweeper.custom_search_space=space.lr") == 0
    runs = [record(file.parent) for file in Path("s").glob("optim.lr=*/run.json")]
    results = Path("s/optimization_results.yaml")
    assert len({str(run["settings"]["optim"]["lr"]) for run in runs}) == 3
    assert yaml.safe_load(results.read_text())["best_value"] == max(run["score"] for run in runs)

    results.write_text(edited := results.read_text() + "# mine\n")
    for _ in range(2):
        assert ddqn(*SEARCH, "hydra.sweeper.custom_search_space=space.lr") == 0
    assert len(list(Path("s").glob("*/run.json"))) == 3
    assert [file.read_text() for file in Path("s").glob("*.yaml-*")] == [edited]


@needs_optuna
def test_failed_trials_do_not_end_a_search(capsys):
    assert ddqn(*SEARCH, "optim=sgd", "optim.lr=interval(1e29,1e30)", "seed=range(2000000000)") == 1
    assert "3 of 3 jobs did not finish" in capsys.readouterr().err

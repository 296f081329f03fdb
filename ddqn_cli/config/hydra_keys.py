"""Hydra's own keys. Each one is either honoured or refused, whether it is typed or in a file."""

import importlib.metadata
import re
from collections.abc import Collection, Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf

from ddqn_cli.errors import UsageError

LAUNCHERS = {"BasicLauncher": "basic", "JoblibLauncher": "joblib", "SlurmLauncher": "submitit"}
_SEARCH_DEFAULTS = {
    # Optuna, Ax and Nevergrad would minimise the score.
    "direction": "maximize",
    "ax_config.experiment.minimize": "false",
    "optim.maximize": "true",
    "max_failure_rate": "1",  # one trial that diverges must not end the search
    "sampler.seed": "0",  # so that the same command continues it
}
_ALWAYS = re.compile(r"hydra\.(mode|searchpath)")
_IN_SWEEPS = re.compile(r"hydra[./](launcher|sweeper|job\.env_set)\b")
_FOLDERS = re.compile(r"hydra\.(run|sweep)\.")
# These values ask for what ddqn does anyway.
_AS_IT_IS = {
    "hydra.job.chdir": (False,),
    "hydra.output_subdir": (None,),
    "hydra/launcher": ("basic",),
    "hydra/sweeper": ("basic",),
    "hydra/hydra_logging": ("none", "disabled"),
    "hydra/job_logging": ("none", "disabled"),
    "hydra/callbacks": (None,),
    **dict.fromkeys(["hydra/output", "hydra/help", "hydra/hydra_help", "hydra/env"], ("default",)),
}


def launcher_class(hydra: DictConfig) -> str:
    return hydra.launcher._target_.rpartition(".")[2]


def check_plugins(hydra: DictConfig) -> None:
    """Refuse a launcher, or a key of a search plugin, that would give wrong results or none."""
    if (launcher := launcher_class(hydra)) not in LAUNCHERS:
        raise UsageError(
            f"{launcher} would give no job its share of the cores, the memory and the GPUs. "
            "Use launcher=joblib or launcher=slurm."
        )
    if hydra.sweeper.get("search_space"):
        raise UsageError(
            "hydra.sweeper.search_space cannot hold keys with dots. Give the space in "
            "hydra.sweeper.params, or on the command line."
        )
    if hydra.sweeper.get("storage") and _major("optuna") < 3 and _major("sqlalchemy") >= 2:
        raise UsageError(
            "hydra.sweeper.storage: Optuna 2, which Hydra's plugin needs, cannot use SQLAlchemy 2. "
            "Leave the key out. To continue a search, repeat its command with the same run.dir."
        )


def _major(package: str) -> int:
    return int(importlib.metadata.version(package).partition(".")[0])


def search_defaults(hydra: DictConfig, given: Collection[str]) -> list[str]:
    """Overrides for those keys of the chosen plugin that the user has left alone."""
    return [
        f"hydra.sweeper.{key}={value}"
        for key, value in _SEARCH_DEFAULTS.items()
        if OmegaConf.select(hydra.sweeper, key, default=...) is not ...
        and f"hydra.sweeper.{key}" not in given
    ]


def check_hydra_keys(given: Mapping[str, Any], is_sweep: bool) -> None:
    for key, value in given.items():
        if not re.match(r"hydra[./]", key) or _ALWAYS.match(key) or value in _AS_IT_IS.get(key, ()):
            continue
        if _FOLDERS.match(key):
            raise UsageError(f"{key}={value} has no effect here. Use run.dir, for a sweep too.")
        if not _IN_SWEEPS.match(key):
            raise UsageError(f"{key}={value} has no effect on ddqn. Leave it out.")
        if not is_sweep:
            raise UsageError(f"{key}={value} is for the jobs of a sweep. Add --multirun.")

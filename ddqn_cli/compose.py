"""Overrides in, settings out: all that is asked of Hydra."""

import copy
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import IntervalSweep, Override
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ddqn_cli import extras, user_configs
from ddqn_cli import overrides as typed
from ddqn_cli.checks import parse_settings
from ddqn_cli.config import Settings
from ddqn_cli.errors import UsageError, did_you_mean
from ddqn_cli.fitting import fit_to_task
from ddqn_cli.games import all_games
from ddqn_cli.schema import unknown_key
from ddqn_cli.spelling import TRAIN_KEYS

CONFIGS = "ddqn_cli.configs"
_MOST_JOBS = 10_000


class Job(NamedTuple):
    """A run that is asked for."""

    settings: Settings
    folder: Path | None
    recipe: str | None
    typed: dict[str, str | None]  # the keys that the command named, and each group's option


class Plan(NamedTuple):
    """A sweep that is asked for."""

    jobs: dict[str, Job]  # by name; of a search, only two corners of its space
    swept: tuple[str, ...]
    searches: bool  # a plugin chooses the jobs as it goes
    most_at_once: int
    launcher: str  # basic, joblib, submitit or other
    launcher_keys: dict[str, Any]
    earlier_names: dict[str, str]  # of the jobs whose folders were made under another


class Composer:
    """The `train` config, with a user's overrides on top. Use it through `composer`."""

    def __init__(self, hydra: Hydra, settings_file: Path | None, overrides: Sequence[str]) -> None:
        self._hydra, self._name = hydra, "train"
        keys = dict(map(typed.split, overrides))
        self._typed, trust = list(keys), keys.get("trust", "").lower() == "true"
        self._repeats_run = bool(settings_file and user_configs.belongs_to_run(settings_file))
        if settings_file:
            self._name = user_configs.PRIMARY
            choices = user_configs.store_primary(settings_file, keys, trust)
            overrides = [*(f"{group}={option}" for group, option in choices.items()), *overrides]
        options = hydra.config_loader.get_group_options("env")
        overrides = typed.with_task(overrides)
        self._overrides = [
            typed.for_hydra(self._with_recipe_files(text, trust), options) for text in overrides
        ]
        self._parsed = [typed.parse(each, hydra.config_loader) for each in self._overrides]

    def _with_recipe_files(self, override: str, trust: bool) -> str:
        key, value = typed.split(override)
        if key != "recipe" or not value.lower().endswith(user_configs.SUFFIXES):
            return override
        names = []
        for word in [value] if Path(value).is_file() else value.split(","):
            taken = self._hydra.config_loader.get_group_options("recipe")
            if (file := Path(word).expanduser()).is_file():
                names.append(user_configs.store_recipe(file, taken, trust))
            elif word in (file.stem, file.name) and file.stem in taken:
                names.append(file.stem)
            else:
                raise UsageError(f"recipe={word}: there is no such file.")
        return f"recipe={','.join(names)}"

    def job(self, view: str | None = None) -> Job:
        """`view` is the kind of observation, if the caller knows it without making the task."""
        for override in self._parsed:
            if override.key_or_group in ("launcher", "hydra/launcher"):
                raise UsageError(f"{override.input_line} runs the jobs of a sweep. Add --multirun.")
            if override.is_sweep_override():
                raise UsageError(
                    f"{override.input_line} gives several values. Add --multirun to run each; "
                    "a number is written without commas, and a list in square brackets."
                )
        return self._job(self._overrides, view)

    def _job(self, overrides: Sequence[str], view: str | None = None) -> Job:
        config = self._compose(typed.with_implied(overrides), RunMode.RUN)
        with self._blaming():
            job = _job_of(config, config.hydra.runtime.choices, overrides, view)
        return job._replace(recipe=None) if self._repeats_run else job

    def _compose(self, overrides: Sequence[str], mode: RunMode) -> DictConfig:
        with self._blaming(), _explained():
            return self._hydra.compose_config(self._name, list(overrides), mode)

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            raise UsageError(f"{error}{user_configs.blame(f'{error} ', self._typed)}") from None

    def plan(self) -> Plan:
        """Making the jobs checks them."""
        hydra = self._compose(self._overrides, RunMode.MULTIRUN).hydra
        listed = (f"{key}={values}" for key, values in (hydra.sweeper.get("params") or {}).items())
        given = [*(typed.parse(each, self._hydra.config_loader) for each in listed), *self._parsed]
        given = list({override.key_or_group: override for override in given}.values())
        swept = tuple(each.key_or_group for each in given if each.is_sweep_override())
        searches = not hydra.sweeper._target_.endswith(".BasicSweeper")
        grid = _corners(given) if searches else _grid(given)
        jobs = {typed.name_for(overrides, swept): self._job(overrides) for overrides in grid}
        if searches and not all(job.settings.eval.every.length for job in jobs.values()):
            raise UsageError("A search needs each job's evaluation score. Set eval.every above 0.")
        if "direction" in hydra.sweeper and "hydra.sweeper.direction" not in self._typed:
            self._overrides.append("hydra.sweeper.direction=maximize")  # Optuna's is to minimise
        launcher = re.search("basic|joblib|submitit|$", hydra.launcher._target_)
        assert launcher is not None
        keys = {str(key): value for key, value in hydra.launcher.items_ex(resolve=False)}
        at_once = hydra.sweeper.get("n_jobs", _MOST_JOBS) if searches else len(jobs)
        return Plan(jobs, swept, searches, at_once, launcher[0] or "other", keys, {})

    def sweep(
        self, folder: Path, task: Callable[[DictConfig], object], launcher_keys: Mapping[str, Any]
    ) -> None:
        """Hand the sweep to Hydra's sweeper and launcher. The task makes each job's folder."""
        overrides = [*self._overrides, f"hydra.sweep.dir={typed.literal(folder)}"]
        overrides += ["hydra.sweep.subdir=.", "hydra.mode=MULTIRUN", "hydra.job.chdir=false"]
        overrides += [f"hydra.launcher.{key}={value}" for key, value in launcher_keys.items()]
        self._hydra.multirun(self._name, task, overrides, with_log_configuration=False)

    def show_config(self, kind: str, package: str | None, resolve: bool) -> None:
        """Without the keys that are swept."""
        fixed = [str(each.input_line) for each in self._parsed if not each.is_sweep_override()]
        self._job(fixed)
        self._hydra.show_cfg(self._name, typed.with_implied(fixed), kind, package, resolve)

    def show_info(self, kind: str) -> None:
        with _explained():
            self._hydra.show_info(kind, self._name, self._overrides)


def _grid(overrides: Sequence[Override]) -> list[list[str]]:
    count = 1
    for each in overrides:
        if each.is_interval_sweep():
            raise UsageError(f"{each.input_line} needs a search plugin. List the values instead.")
        values = each.sweep_iterator() if each.is_sweep_override() else [None]
        count *= len(list(zip(values, range(_MOST_JOBS + 1), strict=False)))
    if not 0 < count <= _MOST_JOBS:
        raise UsageError(f"A sweep has from 1 to {_MOST_JOBS:,} jobs. Change the values it lists.")
    with _explained():
        (grid,) = BasicSweeper.split_arguments(list(overrides), max_batch_size=None)
    return grid


def _corners(overrides: Sequence[Override]) -> list[list[str]]:
    """The jobs with the first and with the last value of every key."""

    def ends(override: Override) -> list[str]:
        if isinstance(span := override.value(), IntervalSweep):
            values = [f"{span.start:.12g}", f"{span.end:.12g}"]
        elif override.is_sweep_override():
            values = list(override.sweep_string_iterator())
        else:
            return [str(override.input_line)] * 2
        return [f"{override.get_key_element()}={value}" for value in (values[0], values[-1])]

    return [[ends(override)[end] for override in overrides] for end in (0, 1)]


@contextmanager
def composer(
    overrides: Sequence[str], config_dir: str | None = None, config_name: str = "train"
) -> Iterator[Composer]:
    folder = None if config_dir is None else Path(config_dir).expanduser()
    if folder and not folder.is_dir():
        raise UsageError(f"--config-dir {config_dir} is not a folder.")
    file = None
    if config_name != "train":
        wanted = (folder or Path()) / Path(config_name).expanduser()
        if (file := user_configs.find_yaml(wanted)) is None:
            raise UsageError(f"--config-name: there is no .yaml or .yml file {wanted}.")
    search_path = create_config_search_path(f"pkg://{CONFIGS}")
    if folder:
        # Ahead of ours, or a user's file would silently lose to a shipped one of the same name.
        SourcesRegistry.instance().register(user_configs.UserSource)
        place = f"user://{folder.absolute()}"
        search_path.prepend("command-line", place, SearchPathQuery(provider="main"))

    hydra, store = GlobalHydra.instance(), ConfigStore.instance()
    callers, hydra.hydra = hydra.hydra, None  # a program that calls us may use Hydra itself
    stored = store.repo
    store.repo = {key: copy.copy(entry) for key, entry in stored.items()}
    user_configs.FilesRead().clear()
    try:
        for game in all_games():
            store.store(group="env", name=game, node={"game": game})
        yield Composer(Hydra.create_main_hydra2("ddqn", search_path), file, overrides)
    finally:
        hydra.hydra, store.repo = callers, stored


def launched_job(config: DictConfig) -> Job:
    """The job that a launcher is calling its task for. Only now is it known what its keys imply."""
    hydra = HydraConfig.get()
    for key, value in typed.implied(dict(map(typed.split, hydra.overrides.task))).items():
        OmegaConf.update(config, key, value, merge=False, force_add=True)
    return _job_of(config, hydra.runtime.choices, hydra.overrides.task)


def _job_of(
    config: DictConfig,
    choices: Mapping[str, str | None],
    overrides: Sequence[str],
    view: str | None = None,
) -> Job:
    with _explained():
        ours = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        raw: Any = OmegaConf.to_container(ours, resolve=True, throw_on_missing=True)
    run = raw.pop("run", None) or {}
    if not isinstance(run, dict) or run.keys() - {"dir"}:
        raise UsageError("The only setting under run is run.dir.")
    raw.pop("trust", None)  # never saved, or a downloaded run could vouch for itself
    settings = parse_settings(fit_to_task(raw, view))
    init = {key: _relative(path) for key, path in settings.init if isinstance(path, str)}
    settings = settings.model_copy(update={"init": settings.init.model_copy(update=init)})
    keys = (typed.split(override)[0] for override in overrides)
    return Job(
        settings=settings,
        folder=None if run.get("dir") is None else Path(str(run["dir"])),
        recipe=choices.get("recipe"),
        typed={key: choices.get(key) for key in keys if not re.match("hydra|launcher|run", key)},
    )


def _relative(path: str) -> str:
    """A run folder holds no absolute path, unless it leads to another drive of Windows."""
    return os.path.relpath(path) if Path(path).drive in ("", Path.cwd().drive) else path


@contextmanager
def _explained() -> Iterator[None]:
    """Hydra's and OmegaConf's complaints about settings, as short messages."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        if group == "hydra/launcher" and re.match("joblib|submitit", name):
            extras.require("joblib" if name == "joblib" else "slurm", "That launcher")
        if (group, name) == ("hydra/sweeper", "optuna"):
            raise UsageError(
                "That needs Hydra's plugin: pip install hydra-optuna-sweeper"
            ) from None
        if options := [option for option in error.options or () if not option.startswith("_")]:
            choices = (
                "See `ddqn list games`" if group == "env" else f"Choices: {', '.join(options)}"
            )
            hint = did_you_mean(name, options)
            raise UsageError(f"There is no {group} called {name}.{hint} {choices}.") from None
        raise UsageError(
            f"There is no config {error.missing_cfg_file}. Your own files stand in the folder "
            "given by --config-dir."
        ) from None
    except RecursionError:
        raise UsageError(
            "A config lists itself in its defaults. Give it a name of its own."
        ) from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        if key := re.match(r"Could not override '([^']*)'", str(error)):
            raise UsageError(unknown_key(key[1], TRAIN_KEYS)) from None
        cause = f": {error.__cause__}" if error.__cause__ else ""
        text = re.sub(r"\n\s+(reference|object)_type=.*", "", f"{error}{cause}")
        raise UsageError(f"The settings cannot be read. {text.strip()}") from None

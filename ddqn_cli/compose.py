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
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ddqn_cli import overrides as typed
from ddqn_cli.config import Settings, parse_settings
from ddqn_cli.errors import UsageError, did_you_mean
from ddqn_cli.fitting import fit_to_task
from ddqn_cli.games import all_games
from ddqn_cli.schema import keys_of, unknown_key

CONFIGS = "ddqn_cli.configs"
TRAIN_KEYS = [*keys_of(Settings), "run.dir", "trust", *typed.GROUPS]


class Job(NamedTuple):
    """A run that is asked for."""

    settings: Settings
    folder: Path | None
    recipe: str | None


class Composer:
    """The `train` config, with a user's overrides on top. Use it through `composer`."""

    def __init__(self, hydra: Hydra, config_name: str, overrides: Sequence[str]) -> None:
        self._hydra, self._name = hydra, config_name
        options = hydra.config_loader.get_group_options("env")
        overrides = typed.with_implied(typed.with_task(overrides))
        self._overrides = [typed.for_hydra(text, options) for text in overrides]
        self._parsed = [_parse(override, hydra.config_loader) for override in self._overrides]

    def job(self, view: str | None = None) -> Job:
        """`view` is the kind of observation, if the caller knows it without making the task."""
        for override in self._parsed:
            if override.is_sweep_override():
                raise UsageError(
                    f"{override.input_line} gives several values. Add --multirun to run each; "
                    "a number is written without commas, and a list in square brackets."
                )
        return self._job(self._overrides, view)

    def _job(self, overrides: Sequence[str], view: str | None = None) -> Job:
        with _explained():
            config = self._hydra.compose_config(self._name, list(overrides), RunMode.RUN)
        return job_of(config, config.hydra.runtime.choices.get("recipe"), view)

    def swept_keys(self) -> list[str]:
        return [each.key_or_group for each in self._parsed if each.is_sweep_override()]

    def sweep_jobs(self) -> list[Job]:
        """Every job of a grid. Making them checks them."""
        with _explained():
            (grid,) = BasicSweeper.split_arguments(self._parsed, max_batch_size=None)
        return [self._job(overrides) for overrides in grid]

    def sweep(self, folder: Path, subfolder: str, task: Callable[[DictConfig], object]) -> None:
        """Hand the grid to Hydra's launcher. `subfolder` is an interpolation."""
        places = [f"hydra.sweep.dir={typed.literal(folder)}", f"hydra.sweep.subdir='{subfolder}'"]
        overrides = [*self._overrides, *places, "hydra.mode=MULTIRUN", "hydra.job.chdir=false"]
        self._hydra.multirun(self._name, task, overrides, with_log_configuration=False)

    def show_config(self, kind: str, package: str | None, resolve: bool) -> None:
        self.job()
        self._hydra.show_cfg(self._name, self._overrides, kind, package, resolve)

    def show_info(self, kind: str) -> None:
        with _explained():
            self._hydra.show_info(kind, self._name, self._overrides)


@contextmanager
def composer(
    overrides: Sequence[str], config_dir: str | None = None, config_name: str = "train"
) -> Iterator[Composer]:
    for game in all_games():
        ConfigStore.instance().store(group="env", name=game, node={"game": game})
    search_path = create_config_search_path(f"pkg://{CONFIGS}")
    if config_dir is not None:
        if not Path(config_dir).is_dir():
            raise UsageError(f"--config-dir {config_dir} is not a folder.")
        # Ahead of ours, or a user's file would silently lose to a shipped one of the same name.
        place = f"file://{Path(config_dir).absolute()}"
        search_path.prepend("command-line", place, SearchPathQuery(provider="main"))
    hydra = GlobalHydra.instance()
    callers, hydra.hydra = hydra.hydra, None  # a program that calls us may use Hydra itself
    try:
        yield Composer(Hydra.create_main_hydra2("ddqn", search_path), config_name, overrides)
    finally:
        hydra.hydra = callers


def job_of(config: DictConfig, recipe: str | None, view: str | None = None) -> Job:
    with _explained():
        ours = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        raw: Any = OmegaConf.to_container(ours, resolve=True, throw_on_missing=True)
    if isinstance(raw.get("recipe"), dict):
        raise UsageError(
            f"The first line of recipe/{recipe}.yaml must be `# @package _global_`, with nothing "
            "before it: save the file as UTF-8 without a byte-order mark."
        )
    run = raw.pop("run", None) or {}
    if not isinstance(run, dict) or run.keys() - {"dir"}:
        raise UsageError("The only setting under run is run.dir.")
    raw.pop("trust", None)  # never saved, or a downloaded run could vouch for itself
    settings = parse_settings(fit_to_task(raw, view))
    init = {key: _relative(path) for key, path in settings.init if isinstance(path, str)}
    settings = settings.model_copy(update={"init": settings.init.model_copy(update=init)})
    return Job(settings, None if run.get("dir") is None else Path(str(run["dir"])), recipe)


def _relative(path: str) -> str:
    """A run folder holds no absolute path, unless it leads to another drive of Windows."""
    return os.path.relpath(path) if Path(path).drive in ("", Path.cwd().drive) else path


def read_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    """The value of each typed key, for the commands that start from saved settings."""
    values: dict[str, Any] = {}
    for override in typed.with_implied(overrides):
        key, text = typed.split(override)
        if key in typed.PATH_KEYS:
            values[key] = typed.typed_path(key, text)
        elif key == "env":
            values["env.game"] = text
        elif (parsed := _parse(override)).is_sweep_override():
            raise UsageError(f"{override} gives several values, and only `ddqn train` sweeps.")
        else:
            values[key] = parsed.value()
    return values


def pop_switch(values: dict[str, Any], key: str) -> bool:
    """Take out a key that is the command's own, and not a setting of the run."""
    if not isinstance(value := values.pop(key, False), bool):
        raise UsageError(f"{key}={value}: expected true or false.")
    return value


def applied(values: Mapping[str, Any], tree: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `tree` with each dotted key set."""
    result = copy.deepcopy(dict(tree))
    for key, value in values.items():
        *parents, last = key.split(".")
        node = result
        for parent in parents:
            node = node.setdefault(parent, {})
            if not isinstance(node, dict):
                raise UsageError(f"There is no setting called {key}: {parent} has no keys.")
        node[last] = value
    return result


def _parse(override: str, loader: ConfigLoader | None = None) -> Override:
    try:
        return OverridesParser.create(loader).parse_overrides([override])[0]
    except OverrideParseException:
        raise UsageError(
            f"Cannot read {override}. Write key=value without spaces, lists as [1,2], and text "
            "with unusual characters in quotes that the shell passes on: key='\"a b\"'."
        ) from None


@contextmanager
def _explained() -> Iterator[None]:
    """Hydra's and OmegaConf's complaints about settings, as short messages."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        if options := [option for option in error.options or () if not option.startswith("_")]:
            choices = (
                "See `ddqn list games`" if group == "env" else f"Choices: {', '.join(options)}"
            )
            hint = did_you_mean(name, options)
            raise UsageError(f"There is no {group} called {name}.{hint} {choices}.") from None
        raise UsageError(
            f"There is no config {error.missing_cfg_file}. Your own files end in .yaml, and stand "
            "in the folder given by --config-dir."
        ) from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        if key := re.match(r"Could not override '([^']*)'", str(error)):
            raise UsageError(unknown_key(key[1], TRAIN_KEYS)) from None
        cause = f": {error.__cause__}" if error.__cause__ else ""
        text = re.sub(r"\n\s+(reference|object)_type=.*", "", f"{error}{cause}")
        raise UsageError(f"The settings cannot be read. {text.strip()}") from None

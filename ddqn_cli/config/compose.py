"""Overrides in, settings out: all that is asked of Hydra."""

import copy
import functools
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigNode, ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from ddqn_cli.config import overrides as typed
from ddqn_cli.config import yaml_files
from ddqn_cli.config.games import all_games, suites
from ddqn_cli.config.hydra_keys import (
    LAUNCHERS,
    check_hydra_keys,
    check_plugins,
    launcher_class,
    search_defaults,
)
from ddqn_cli.config.interpolations import check_hydras_own
from ddqn_cli.config.jobs import Job, JobMaker, explained
from ddqn_cli.config.presets import CONFIGS
from ddqn_cli.errors import UsageError
from ddqn_cli.plugins import load

_MOST_JOBS = 10_000
_LARGEST_ARRAY = 1000  # that Slurm takes, unless its administrator allows more


class Plan(NamedTuple):
    """A sweep that is asked for."""

    jobs: dict[str, Job]  # by name; of a search, only two corners of its space
    swept: tuple[str, ...]
    fixed: tuple[str, ...]  # the other keys of the command
    searches: bool  # a plugin chooses the jobs as it goes
    most_at_once: int
    launcher: str  # basic, joblib or submitit
    launcher_keys: dict[str, Any]
    folders: dict[str, str]  # of the jobs whose folder is not named after the swept keys alone
    grid: list[list[str]]  # each job's overrides
    is_quiet: bool = False  # only each job's end is told, and the rest is in its train.log


class Composer:
    """The `train` config, with a user's overrides on top. Use it through `composer`."""

    def __init__(
        self, hydra: Hydra, settings_file: Path | None, overrides: Sequence[str], command: str
    ) -> None:
        self._hydra, self._name, self._command = hydra, "train", command
        keys = dict(map(typed.split, overrides))
        self._typed, trust = list(keys), keys.get("trust", "").lower() == "true"
        if settings_file:
            self._name = yaml_files.PRIMARY
            choices = yaml_files.store_primary(settings_file, keys, trust)
            overrides = [*(f"{group}={option}" for group, option in choices.items()), *overrides]
        options = hydra.config_loader.get_group_options("env")
        overrides = typed.with_task(overrides)
        task = dict(map(typed.split, overrides)).get("env")
        self._suite = task if task in suites() and task not in options else None
        self._overrides = [
            typed.for_hydra(self._with_recipe_files(text, trust), options) for text in overrides
        ]
        self._parsed = [typed.parse(each, hydra.config_loader) for each in self._overrides]

    def _with_recipe_files(self, override: str, trust: bool) -> str:
        key, value = typed.split(override)
        if key != "recipe" or not value.lower().endswith(yaml_files.SUFFIXES):
            return override
        names = []
        for word in [value] if Path(value).is_file() else value.split(","):
            taken = self._hydra.config_loader.get_group_options("recipe")
            file = Path(word).expanduser()
            if file.is_file():
                names.append(yaml_files.store_recipe(file, taken, trust))
            elif word in (file.stem, file.name) and file.stem in taken:
                names.append(file.stem)
            else:
                raise UsageError(f"recipe={word}: there is no such file.")
        return f"recipe={','.join(names)}"

    def asks_for_sweep(self) -> bool:
        """Whether `hydra.mode` stands for --multirun."""
        sources = self._hydra.config_loader.get_sources()
        has_files = yaml_files.FilesRead().values or any(s.scheme() == "user" for s in sources)
        if not (has_files or "hydra.mode" in self._typed):
            return False
        return self._compose(self._overrides).hydra.mode == RunMode.MULTIRUN

    def job(self, spaces: tuple[Any, Any] | None = None) -> Job:
        """`spaces` are those of observations and actions, if the caller has no task to make."""
        if self._suite:
            raise UsageError(f"env={self._suite} is a suite of games. Add --multirun to run each.")
        for override in self._parsed:
            if override.key_or_group in ("launcher", "hydra/launcher"):
                raise UsageError(f"{override.input_line} runs the jobs of a sweep. Add --multirun.")
            if override.is_sweep_override():
                raise UsageError(
                    f"{override.input_line} gives several values. Add --multirun to run each; "
                    "a number is written without commas, and a list in square brackets."
                )
        maker = JobMaker(self._hydra.config_loader, self._name, spaces=spaces)
        with self._with_source_hint():
            given = maker.given(self._overrides)
            if given.get("hydra.mode") == RunMode.MULTIRUN.name:
                raise UsageError(
                    "hydra.mode=MULTIRUN asks for a sweep, which only `ddqn train` runs."
                )
            check_hydra_keys(given, is_sweep=False)
            return maker.job(self._overrides)._replace(command=self._command)

    def variants(self, swept: Sequence[str]) -> Callable[[Sequence[str]], Job]:
        """What makes the job with further overrides of the `swept` keys, as Hydra takes them."""
        maker = JobMaker(self._hydra.config_loader, self._name, swept)
        return lambda more: maker.job([*self._overrides, *more])

    def _compose(self, overrides: Sequence[str]) -> DictConfig:
        """The config of a sweep as a whole."""
        with self._with_source_hint(), explained():
            config = self._hydra.compose_config(self._name, list(overrides), RunMode.MULTIRUN)
            return check_hydras_own(config)

    @contextmanager
    def _with_source_hint(self) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            raise UsageError(f"{error}{yaml_files.source_hint(f'{error} ', self._typed)}") from None

    def plan(self) -> Plan:
        """Making the jobs checks them."""
        hydra = self._compose(self._overrides).hydra
        check_plugins(hydra)
        params = dict(hydra.sweeper.get("params") or {})
        if str(params.get("env")) in suites():
            params["env"] = ",".join(suites()[params["env"]])
        listed = (f"{key}={values}" for key, values in params.items())
        given = [*(typed.parse(each, self._hydra.config_loader) for each in listed), *self._parsed]
        given = list({override.key_or_group: override for override in given}.values())
        swept = tuple(each.key_or_group for each in given if each.is_sweep_override())
        fixed = tuple(typed.split(str(x.input_line))[0] for x in given if not x.is_sweep_override())
        searches = not hydra.sweeper._target_.endswith(".BasicSweeper")
        grid = corners(given) if searches else _grid(given)
        maker = JobMaker(self._hydra.config_loader, self._name, swept)
        with self._with_source_hint():
            check_hydra_keys(chosen := maker.given(grid[0]), is_sweep=True)
            jobs = {typed.name_for(each, swept): maker.job(each) for each in grid}
        command = f"{self._command} --multirun"
        jobs = {name: job._replace(command=command) for name, job in jobs.items()}
        if searches and not all(job.settings.eval.every.length for job in jobs.values()):
            raise UsageError("A search needs each job's evaluation score. Set eval.every above 0.")
        if space := hydra.sweeper.get("custom_search_space"):
            load(space, "hydra.sweeper.custom_search_space")  # also from the working directory
        self._overrides += search_defaults(hydra, chosen)
        launcher = LAUNCHERS[launcher_class(hydra)]
        keys = {str(key): value for key, value in hydra.launcher.items_ex(resolve=False)}
        at_once = hydra.sweeper.get("n_jobs", _MOST_JOBS) if searches else len(jobs)
        return Plan(jobs, swept, fixed, searches, at_once, launcher, keys, {}, grid)

    def sweep(
        self,
        plan: Plan,
        folder: Path,
        task: Callable[[DictConfig], object],
        launcher_keys: Mapping[str, Any],
    ) -> None:
        """Hand the jobs to Hydra's launcher. The task makes each job's folder."""
        overrides = [*self._overrides, f"hydra.sweep.dir={typed.literal(folder)}"]
        overrides += ["hydra.sweep.subdir=.", "hydra.mode=MULTIRUN", "hydra.job.chdir=false"]
        overrides += [f"hydra.launcher.{key}={value}" for key, value in launcher_keys.items()]
        if plan.searches:
            self._hydra.multirun(self._name, task, overrides, with_log_configuration=False)
            return
        # Hydra's own sweeper would compose every job again before it starts the first.
        config = self._compose(overrides)
        context = HydraContext(self._hydra.config_loader, Callbacks(config))
        launcher = Plugins.instance().instantiate_launcher(
            config=config, hydra_context=context, task_function=task
        )
        grid = [[x for x in each if not re.match(r"\+*hydra[./]", x)] for each in plan.grid]
        most = _LARGEST_ARRAY if plan.launcher == "submitit" else len(grid)
        size = config.hydra.sweeper.max_batch_size or most
        for first in range(0, len(grid), size):
            for result in launcher.launch(grid[first : first + size], first):
                _ = result.return_value  # raises what the task raised

    def show_config(self, kind: str, package: str | None, resolve: bool) -> None:
        """The values in force, without the keys that are swept."""
        fixed = [str(each.input_line) for each in self._parsed if not each.is_sweep_override()]
        maker = JobMaker(self._hydra.config_loader, self._name)
        with self._with_source_hint():
            check_hydra_keys(maker.given(fixed), is_sweep=True)
            maker.job(fixed)
        derived = [f"{key}={json.dumps(value)}" for key, value in maker.derived(fixed).items()]
        self._hydra.show_cfg(self._name, [*fixed, *derived], kind, package, resolve)

    def show_info(self, kind: str) -> None:
        with explained():
            self._hydra.show_info(kind, self._name, self._overrides)


def _count(override: Override) -> int:
    """How many values it gives. A range is not unrolled, since it may have any length."""
    span = override.value()
    if not isinstance(span, RangeSweep):
        return len(list(override.sweep_iterator())) if override.is_sweep_override() else 1
    try:
        return max(0, math.ceil(((span.stop or 0) - (span.start or 0)) / span.step))
    except (ArithmeticError, ValueError):
        raise UsageError(f"{override.input_line} has no end. Change its step or stop.") from None


def _grid(overrides: Sequence[Override]) -> list[list[str]]:
    if interval := next((each for each in overrides if each.is_interval_sweep()), None):
        raise UsageError(f"{interval.input_line} needs a search plugin. List the values instead.")
    if not 0 < math.prod(map(_count, overrides)) <= _MOST_JOBS:
        raise UsageError(f"A sweep has from 1 to {_MOST_JOBS:,} jobs. Change the values it lists.")
    with explained():
        (grid,) = BasicSweeper.split_arguments(list(overrides), max_batch_size=None)
    return grid


def corners(overrides: Sequence[Override]) -> list[list[str]]:
    """The jobs with the first and with the last value of every key."""

    def ends(override: Override) -> list[str]:
        span = override.value()
        if isinstance(span, IntervalSweep):
            values = [f"{span.start:.12g}", f"{span.end:.12g}"]
        elif not (count := _count(override)):
            raise UsageError(f"{override.input_line} has no value to search.")
        elif isinstance(span, RangeSweep):
            if span.shuffle and count > _MOST_JOBS:  # the plugin would list them all
                raise UsageError(f"{override.input_line} is too long to shuffle. Leave that out.")
            values = [str(round((span.start or 0) + span.step * x, 12)) for x in (0, count - 1)]
        elif override.is_sweep_override():
            values = list(override.sweep_string_iterator())
        else:
            return [str(override.input_line)] * 2
        return [f"{override.get_key_element()}={value}" for value in (values[0], values[-1])]

    return [[ends(override)[end] for override in overrides] for end in (0, 1)]


class _Games(dict[str, ConfigNode]):
    def __deepcopy__(self, memo: object) -> "_Games":
        return self  # Hydra copies its whole store for each composition, and each node it takes


@functools.cache
def _games() -> _Games:
    nodes = {f"{game}.yaml": OmegaConf.create({"game": game}) for game in all_games()}
    return _Games({name: ConfigNode(name, x, "env", None, None) for name, x in nodes.items()})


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
        if (file := yaml_files.find_yaml(wanted)) is None:
            raise UsageError(f"--config-name: there is no .yaml or .yml file {wanted}.")
    search_path = create_config_search_path(f"pkg://{CONFIGS}")
    if folder:
        # Ahead of ours, or a user's file would silently lose to a shipped one of the same name.
        SourcesRegistry.instance().register(yaml_files.UserSource)
        place = f"user://{folder.absolute()}"
        search_path.prepend("command-line", place, SearchPathQuery(provider="main"))

    flags = [f"--config-dir={folder}"] * bool(folder) + [f"--config-name={config_name}"] * bool(
        file
    )
    command = typed.portable_command(["train", *flags, *overrides])
    hydra, store = GlobalHydra.instance(), ConfigStore.instance()
    callers, hydra.hydra = hydra.hydra, None  # a program that calls us may use Hydra itself
    stored = store.repo
    store.repo = {key: copy.copy(entry) for key, entry in stored.items()}
    yaml_files.FilesRead().clear()
    try:
        store.repo["env"] = _games()
        yield Composer(Hydra.create_main_hydra2("ddqn", search_path), file, overrides, command)
    finally:
        hydra.hydra, store.repo = callers, stored


def launched_overrides() -> list[str]:
    """Those of the job that a launcher is calling its task for, in whichever process that is."""
    overrides: Any = OmegaConf.to_container(HydraConfig.get().overrides.task, resolve=False)
    return overrides


def launched_job() -> Job:
    name = HydraConfig.get().job.config_name or "train"
    job = JobMaker(GlobalHydra.instance().config_loader(), name).job(launched_overrides())
    return job._replace(command=typed.portable_command(["train", *launched_overrides()]))

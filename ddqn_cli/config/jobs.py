"""A job's settings: Hydra's composition, what the user's keys imply, and what fits the task."""

import functools
import json
import re
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from hydra.core.config_loader import ConfigLoader
from hydra.core.default_element import ResultDefault
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ddqn_cli.config import overrides as typed
from ddqn_cli.config.arguments import as_meant
from ddqn_cli.config.auto import Fitter, Recipe, for_data
from ddqn_cli.config.checks import check_updates, implied, parse_settings
from ddqn_cli.config.fields import applied, flatten, keys_of, unknown_key
from ddqn_cli.config.games import all_games
from ddqn_cli.config.interpolations import check_hydras_own, limited, resolved
from ddqn_cli.config.keys import typable_keys
from ddqn_cli.config.settings import Settings, refuse_reward_keys
from ddqn_cli.config.yaml_files import FilesRead
from ddqn_cli.errors import UsageError, did_you_mean, require_extra

Values = dict[str, Any]  # by dotted key
_SETTINGS = frozenset(keys_of(Settings))
_LONGEST_LABEL = 100
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?")


class Job(NamedTuple):
    """A run that is asked for."""

    settings: Settings
    folder: Path | None
    recipe: str | None
    typed: dict[str, str | None]  # the keys that the command named, and each group's option
    given: list[str]  # the settings that the user chose, by typing them or in files
    label: str | None = None
    command: str = ""  # that asked for it


class _Composition(NamedTuple):
    tree: dict[str, Any]  # with each ${...} filled in, but for arguments' variables
    written: Values  # with none filled in
    references: str  # the text of each value that has a ${...}
    choices: dict[str, str | None]  # each group's option
    files: list[Values]  # what each of the user's files gives, in the order in which they count
    recipe: Recipe


class JobMaker:
    """Hydra takes a tenth of a second to compose. So a sweep composes once for each choice of
    groups, and the values of its other `swept` keys are set in copies of that.
    """

    def __init__(
        self,
        loader: ConfigLoader,
        name: str,
        swept: Collection[str] = (),
        spaces: tuple[Any, Any] | None = None,
    ) -> None:
        """`spaces` are those of observations and actions, where there is no task to make."""
        self._loader, self._name, self._swept = loader, name, swept
        self._has_task, self._fitter = spaces is None, Fitter(spaces)
        self._compose = functools.cache(self._compose_anew)
        self._plain = functools.cache(self._as_plain)
        self._sections: dict[str, Any] = {}
        self._value = functools.cache(self._parse_value)

    def job(self, overrides: Sequence[str]) -> Job:
        raw, choices, given, _ = self._fitted(overrides)
        run = raw.pop("run", None) or {}
        if not isinstance(run, dict) or run.keys() - {"dir", "label"}:
            raise UsageError("The only settings under run are run.dir and run.label.")
        raw.pop("trust", None)  # never saved, or a downloaded run could vouch for itself
        settings = parse_settings(raw, self._sections)
        if self._has_task:
            check_updates(settings)
        if not FilesRead().repeats_run:
            refuse_reward_keys(settings.eval.env, "eval.env")
        if init := {
            key: typed.relative_path(path) for key, path in settings.init if isinstance(path, str)
        }:
            settings = settings.model_copy(update={"init": settings.init.model_copy(update=init)})
        if paths := [typed.relative_path(str(Path(x).expanduser())) for x in settings.data.paths]:
            data = settings.data.model_copy(update={"path": (*paths,) if paths[1:] else paths[0]})
            settings = settings.model_copy(update={"data": data})
        if settings.env.rom:
            env = settings.env.model_copy(update={"rom": typed.relative_path(settings.env.rom)})
            settings = settings.model_copy(update={"env": env})
        keys = [typed.split(override)[0] for override in overrides]
        return Job(
            settings=settings,
            folder=None if run.get("dir") is None else Path(str(run["dir"])),
            recipe=None if FilesRead().repeats_run else choices.get("recipe"),
            typed={
                key: choices.get(key) for key in keys if not re.match("hydra|launcher|run", key)
            },
            given=[key for key in given if not re.match(r"(hydra|run|trust)\b", key)],
            label=checked_label(run.get("label")),
        )

    def derived(self, overrides: Sequence[str]) -> Values:
        """The values that follow from the user's keys and from the task."""
        return self._fitted(overrides)[3]

    def given(self, overrides: Sequence[str]) -> Values:
        """What the user has typed or written, and each group's option."""
        composition, _ = self._compose_with(overrides)
        layers = [*composition.files, self._typed_values(overrides, composition.choices)]
        return {key: x for layer in layers for key, x in layer.items()} | composition.choices

    def _fitted(
        self, overrides: Sequence[str]
    ) -> tuple[dict[str, Any], dict[str, str | None], Values, Values]:
        """All values, the groups' options, and the values that were given and that were derived."""
        composition, own = self._compose_with(overrides)
        layers = [*composition.files, self._typed_values(overrides, composition.choices)]
        given = {key: value for layer in layers for key, value in layer.items()}
        derived = _implied(layers, ChainMap(own, composition.written))
        typed_keys = layers[-1].keys()
        spellings = {key: x for key, x in FilesRead().spellings.items() if key not in typed_keys}
        raw = as_meant(applied(own | derived, composition.tree), spellings)
        derived |= for_data(raw, given)
        raw = applied(derived, raw)
        chosen = [*given, *derived]
        derived |= self._fitter.choices(raw, chosen, composition.choices, composition.recipe)
        is_open = "recipe" not in dict(map(typed.split, overrides))
        is_open &= composition.choices.get("recipe") == "classic"  # as `env=gym` has it
        if is_open and (recipe := self._fitter.recipe_for(raw)):
            raw, choices, given, derived = self._fitted([*overrides, f"recipe={recipe}"])
            return raw, choices, given, {"recipe": recipe} | derived
        return applied(derived, raw), composition.choices, given, derived

    def _compose_with(self, overrides: Sequence[str]) -> tuple[_Composition, Values]:
        """A composition, and the values that are still to be set in it."""
        plain = {text: pair for text in overrides if (pair := self._plain(text))}
        composition = self._compose(tuple(text for text in overrides if text not in plain))
        for text, (key, _) in list(plain.items()):
            if _is_referred_to(key, composition.references):
                del plain[text]
        composition = self._compose(tuple(text for text in overrides if text not in plain))
        own = dict(plain.values())
        if "env.game" in own and "env" in self._swept:
            choices = composition.choices | {"env": own["env.game"]}
            composition = composition._replace(choices=choices)
        return composition, own

    def _as_plain(self, override: str) -> tuple[str, Any] | None:
        """The key and value that a swept override sets, if that is all that it does."""
        key, text = typed.split(override)
        if key not in self._swept or re.search(r"[{\\?]", text) or override.startswith("~"):
            return None
        if key == "env":
            users = (source for source in self._loader.get_sources() if source.scheme() == "user")
            is_stock = text in all_games() and not any(s.is_config(f"env/{text}") for s in users)
            return ("env.game", text) if is_stock else None
        is_setting = override.startswith("++") if typed.OPEN_ENDED.match(key) else key in _SETTINGS
        return (key, self._value(override)) if is_setting else None

    def _typed_values(self, overrides: Sequence[str], groups: Collection[str]) -> Values:
        values: Values = {}
        for override in overrides:
            key, value = typed.split(override)[0], self._value(override)
            if isinstance(value, dict) and not key.endswith(typed.WHOLE):
                values |= flatten(value, f"{key}.")
            elif key not in groups:
                values[key] = value
        return values

    def _parse_value(self, override: str) -> Any:
        text = typed.split(override)[1]
        if _NUMBER.fullmatch(text):  # Hydra's parser takes a millisecond for each of 10,000 seeds
            return json.loads(text)
        return typed.parse(override, self._loader).value()

    def _compose_anew(self, overrides: tuple[str, ...]) -> _Composition:
        arguments = self._name, list(overrides), RunMode.RUN
        with explained():
            config = check_hydras_own(self._loader.load_configuration(*arguments))
            ours = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
            written: Any = OmegaConf.to_container(ours)
            tree = resolved(ours)
            choices = dict(config.hydra.runtime.choices)
            files, recipe = [], Recipe(choices.get("recipe"))
            if values := FilesRead().values:
                entries = self._loader.compute_defaults_list(*arguments).defaults
                files = [values[each.config_path] for each in entries if each.config_path in values]
                recipe = _built_on(recipe, entries, values)
        references = " ".join(str(x) for x in flatten(written).values() if "${" in str(x))
        return _Composition(tree, flatten(written), references, choices, files, recipe)


def _built_on(chosen: Recipe, entries: Sequence[ResultDefault], own: Collection[str]) -> Recipe:
    """By the configs that make up a composition, of which some are the user's `own`."""
    shipped = [str(x.config_path).partition("/") for x in entries if x.config_path not in own]
    names = [name for group, _, name in shipped if group == "recipe"]
    listed = [str(x.config_path).partition("/")[0] for x in entries if x.parent in own]
    return Recipe(names[-1] if names else chosen.name, listed)


def checked_label(label: object) -> str | None:
    text = " ".join(str(label).split())
    if len(text) > _LONGEST_LABEL:
        raise UsageError(f"run.label has {len(text)} characters. The limit is {_LONGEST_LABEL}.")
    return None if label is None or text in ("", "null") else text


@functools.cache
def _is_referred_to(key: str, references: str) -> bool:
    """Whether a ${...} may name the key, or a section that holds it."""
    *sections, name = map(re.escape, key.split("."))
    ends = [rf"\b{section}\b(?!\.)" for section in sections]
    return bool(re.search("|".join([rf"\b{name}\b", *ends]), references))


def _implied(layers: Sequence[Values], in_force: Mapping[str, Any]) -> Values:
    """What the user's keys imply. It yields to later layers, and ends with the key's own value."""
    found: Values = {}
    for layer in layers:
        standing = {key: value for key, value in layer.items() if in_force.get(key) == value}
        found |= implied(standing)
        found = {key: value for key, value in found.items() if key not in layer}
    return found


@contextmanager
def explained() -> Iterator[None]:
    """Hydra's and OmegaConf's complaints about settings, as short messages."""
    try:
        with limited():
            yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        if group == "hydra/launcher" and re.match("joblib|submitit", name):
            require_extra("joblib" if name == "joblib" else "slurm", "That launcher")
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
            raise UsageError(unknown_key(key[1], typable_keys("Settings"))) from None
        cause = f": {error.__cause__}" if error.__cause__ else ""
        text = re.sub(r"\n\s+(reference|object)_type=.*", "", f"{error}{cause}")
        raise UsageError(f"The settings cannot be read. {text.strip()}") from None

"""Users' YAML files, read as people save them, and put where Hydra finds them."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.core.config_store import ConfigStore
from hydra.core.singleton import Singleton
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ddqn_cli.config.checks import parse_settings
from ddqn_cli.config.fields import applied, flatten, is_argument, keys_of, leaves, new_keys
from ddqn_cli.config.games import is_atari_id
from ddqn_cli.config.overrides import GROUPS, PATH_KEYS, WHOLE, for_log, uninterpolated
from ddqn_cli.config.secrets import needs_trust
from ddqn_cli.config.settings import Settings
from ddqn_cli.config.yaml_limits import DEEPEST, check_limits
from ddqn_cli.errors import UsageError
from ddqn_cli.plugins import check_trusted, refers_to_variable

SUFFIXES = (".yaml", ".yml")
PRIMARY = "own_settings"  # the name under which Hydra knows a file given by --config-name
_LARGEST_FILE = 100_000
_GROUPS = (*GROUPS, "launcher")
_KEYS = keys_of(Settings)
_SECTIONS = {key.rpartition(".")[0] for key in _KEYS} | {"eval.env", "run", "launcher"}
_SECTIONS |= {"hydra", "hydra.job", "hydra.job.env_set", "hydra.run", "hydra.sweep"}
_SECTIONS |= {"hydra.launcher", "hydra.sweeper", "hydra.sweeper.params"}
_TEXT_KEYS = {*PATH_KEYS, *_GROUPS, "run.label", "env.id", "env.number_argument", "log.info"}
_NOT_DECIMAL = re.compile(r"0[0-7]*[1-7][0-7]+|[1-9]\d*(:[0-5]?\d)+")  # octal, and base 60
# What a group that is chosen on the command line takes from a file. Other groups take all.
_OF_TASK = ("game", "id", "kwargs", "options", "number_argument", "wrappers", "action_mask", "view")
_CHOSEN_WITH = {"env": _OF_TASK, "buffer": ("sampler",)}


class FilesRead(metaclass=Singleton):
    """Each file as it first was. Hydra sends its singletons along to wherever a job is composed."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.repeats_run = False  # the primary file is a run's config.yaml
        self.texts: dict[Path, str] = {}
        self.keys: dict[Path, set[str]] = {}
        self.values: dict[str, dict[str, Any]] = {}  # by Hydra's name for a file, and dotted key
        self.spellings: dict[str, tuple[Any, str]] = {}  # of arguments, as in `as_meant`


class UserSource(FileConfigSource):
    """The folder of --config-dir."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def is_config(self, config_path: str) -> bool:
        return find_yaml(Path(self.path, config_path)) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        file, group = find_yaml(Path(self.path, config_path)), config_path.rpartition("/")[0]
        assert file is not None
        header = self._get_header_dict(_text_of(file))
        if group == "recipe":
            header["package"] = "_global_"
        within = "" if header["package"] == "_global_" else group.replace("/", ".")
        content, choices = _read(file, within)
        _refuse_choices(file, choices)
        _note_values(config_path, content, within)
        source = f"{self.scheme()}://{self.path}"
        return ConfigResult(self.provider, source, OmegaConf.create(content), header)


def find_yaml(path: Path) -> Path | None:
    """The file that `path` means, with or without its suffix."""
    named = path.suffix.lower() in SUFFIXES
    candidates = [path] if named else [Path(f"{path}{suffix}") for suffix in SUFFIXES]
    return next((file for file in candidates if file in FilesRead().texts or file.is_file()), None)


def belongs_to_run(file: Path) -> bool:
    return file.name == "config.yaml" and file.with_name("run.json").exists()


def store_recipe(file: Path, taken: Collection[str], trust: bool) -> str:
    """Make a lone file a recipe, and return the name that it has."""
    name = re.sub(r"\W+", "_", file.stem, flags=re.ASCII)
    while name in taken:
        name = f"own_{name}"
    content, choices = _read_lone(file, trust)
    _refuse_choices(file, choices)
    ConfigStore.instance().store(name, content, group="recipe", package="_global_")
    _note_values(f"recipe/{name}", content)
    return name


def store_primary(file: Path, typed: Mapping[str, str], trust: bool) -> dict[str, str]:
    """Make a file the config PRIMARY, below the typed groups. Returns the choices that it makes."""
    content, choices = _read_lone(file, trust)
    defaults = ["train"]
    listed = content.pop("defaults", [])
    for entry in listed if isinstance(listed, list) else [listed]:  # Hydra's way to choose
        if isinstance(entry, dict) and (group := _group_of(entry)) in _GROUPS:
            choices[group] = str(*entry.values())
        elif entry not in ("train", "_self_"):
            defaults.append(entry)
    env = content.get("env")
    if not belongs_to_run(file):
        choices = for_log(dict(leaves(content)) | choices | dict(typed)) | choices
    if isinstance(env, dict) and is_atari_id(str(env.get("id"))) and "game" not in env:
        choices["env"] = env.pop("id")
    elif isinstance(env, dict) and env.get("id") and "game" not in env:
        choices.setdefault("env", "gym")
    if belongs_to_run(file):
        FilesRead().repeats_run = True
        _check_repeat(file, content, typed)
        if "model" in typed:
            del content["env"]["screen_size"]  # it came with the run's model
    for group in set(typed) & set(_GROUPS):
        choices.pop(group, None)
        section = content.get(group)
        if isinstance(section, dict):
            for key in _CHOSEN_WITH.get(group, tuple(section)):
                section.pop(key, None)
    ConfigStore.instance().store(PRIMARY, {"defaults": [*defaults, "_self_"]} | content)
    _note_values(PRIMARY, content)
    return choices


def _note_values(name: str, content: dict[str, Any], within: str = "") -> None:
    settings = {key: value for key, value in content.items() if key != "defaults"}
    FilesRead().values[name] = dict(leaves(settings, f"{within}." if within else "", WHOLE))


def _group_of(entry: dict[str, Any]) -> str:
    return " ".join(map(str, entry)).removeprefix("override ").lstrip("/")


def _check_repeat(file: Path, content: dict[str, Any], typed: Mapping[str, str]) -> None:
    if "recipe" in typed:
        raise UsageError(f"{file} sets every key, so recipe= would change nothing. Leave one out.")
    if "env" in typed and content["env"]["id"]:
        raise UsageError(
            f"{file} has the model and the observations of {content['env']['id']}, which env= "
            "would not change. For a task like it, set env.id; for another, leave the file out."
        )


def source_hint(message: str, typed: Iterable[str]) -> str:
    """A line that names the user's files which a complaint about settings may concern."""

    def concerns(keys: Iterable[str]) -> bool:
        return any(re.search(rf"(?<![\w.]){re.escape(key)}(=|:|\.\s)", message) for key in keys)

    files = [file for file, keys in FilesRead().keys.items() if concerns(keys - set(typed))]
    if not files and not concerns(typed):
        files = list(FilesRead().keys)
    return f"\nSee {', '.join(map(str, files))}." if files else ""


def _read_lone(file: Path, trust: bool) -> tuple[dict[str, Any], dict[str, str]]:
    content, choices = _read(file)
    if not belongs_to_run(file):
        return content, choices
    # A run folder may have been downloaded: it holds plain settings, and no orders for Hydra.
    check_trusted(needs_trust(parse_settings(content | choices)), file, trust)
    return _plain(content), {}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    is_text = isinstance(value, str) and not refers_to_variable(value)
    return uninterpolated(value) if is_text else value


def _text_of(file: Path) -> str:
    if file not in (texts := FilesRead().texts):
        if file.stat().st_size > _LARGEST_FILE:
            raise UsageError(f"{file} is over {_LARGEST_FILE:,} bytes: too much for settings.")
        try:
            texts[file] = file.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    return texts[file]


def _read(file: Path, within: str = "") -> tuple[dict[str, Any], dict[str, str]]:
    """The settings in a file, which stand under the key `within`, and the groups it chooses."""
    values: dict[str, Any] = {}
    prefix, content = f"{within}." if within else "", _load(file)
    spelled = yaml.load(_text_of(file), yaml.BaseLoader)  # every value as text
    words = flatten(spelled) if isinstance(spelled, dict) else {}
    for key, value in flatten(content).items():
        if is_argument(prefix + key) and isinstance(value, int | float) and key in words:
            FilesRead().spellings[prefix + key] = value, words[key]
    for key, value in leaves(content, whole=WHOLE):
        if key in values:
            raise UsageError(f"{file} sets {key} twice. Remove one.")
        is_text = prefix + key in _TEXT_KEYS and value is not None
        values[key] = words.get(key, value) if is_text else value
        if prefix + key == "hydra.mode" and isinstance(value, str):
            values[key] = value.upper()
        if key.count(".") >= DEEPEST:
            raise UsageError(f"{file} nests a key more than {DEEPEST} deep, the limit. Flatten it.")
    # A section whose keys are all commented out changes nothing.
    values = {key: x for key, x in values.items() if x is not None or prefix + key not in _SECTIONS}
    choices = {}
    if not within:
        choices = {key: values.pop(key) for key in _GROUPS if isinstance(values.get(key), str)}
        added_since = new_keys(Settings)
        if set(_KEYS) - added_since.keys() - {"eval.env"} <= values.keys():  # a run's, or a copy
            values = added_since | values
    keys = [f"{within}.{key}".lstrip(".") for key in values]
    FilesRead().keys[file] = {k.rsplit(".", n)[0] for k in keys for n in range(k.count(".") + 1)}
    return applied(values, {}), choices


def _load(file: Path) -> Any:
    text = _text_of(file)
    if not text.strip():
        raise UsageError(f"{file} is empty. Write settings as `key: value`.")
    try:
        check_limits(text)
        for token in (each for each in yaml.scan(text) if isinstance(each, yaml.ScalarToken)):
            if token.plain and _NOT_DECIMAL.fullmatch(token.value):
                raise UsageError(
                    f"{file}, line {token.start_mark.line + 1}: YAML would read {token.value} as "
                    f"{yaml.safe_load(token.value)}. Write a plain number, or put it in quotes."
                )
        written = OmegaConf.to_container(OmegaConf.create(text))
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError, ValueError) as error:
        raise UsageError(f"{file} cannot be read as YAML settings: {_cause(error)}") from None
    if not isinstance(written, dict):
        raise UsageError(f"{file} holds a list. Write settings as `key: value`.")
    return written


def _cause(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}."
    return str(error).partition("\n")[0] or "write them as `key: value`."


def _refuse_choices(file: Path, choices: dict[str, str]) -> None:
    for group, option in choices.items():
        entry = option if group == "recipe" else f"/{group}/{option}"
        raise UsageError(
            f"{file} has `{group}: {option}`, but a recipe chooses in its first lines, as in "
            f"`defaults: [{entry}, _self_]`. Or give this file with --config-name."
        )

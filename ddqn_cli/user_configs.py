"""Users' YAML files, read as people save them, and put where Hydra finds them."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, ClassVar

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.core.config_store import ConfigStore
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ddqn_cli.config import parse_settings
from ddqn_cli.custom import check_trusted
from ddqn_cli.errors import UsageError
from ddqn_cli.overrides import GROUPS, uninterpolated
from ddqn_cli.schema import flatten

SUFFIXES = (".yaml", ".yml")
PRIMARY = "own_settings"  # the name under which Hydra knows a file given by --config-name
_LARGEST_FILE = 100_000
# What a group that is chosen on the command line takes from a file. Other groups take all.
_CHOSEN_WITH = {"env": ("game", "id", "kwargs", "view"), "buffer": ("sampler",)}


class UserSource(FileConfigSource):
    """The folder of --config-dir. Hydra makes the instances, so the class keeps what was read."""

    keys_read: ClassVar[dict[Path, set[str]]] = {}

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
        content = _read(file, within="" if header["package"] == "_global_" else group)
        if group == "recipe":
            _check_recipe(file, content)
        source = f"{self.scheme()}://{self.path}"
        return ConfigResult(self.provider, source, OmegaConf.create(content), header)


def find_yaml(path: Path) -> Path | None:
    """The file that `path` means, with or without its suffix."""
    candidates = [path] if path.suffix in SUFFIXES else [Path(f"{path}{end}") for end in SUFFIXES]
    return next((file for file in candidates if file.is_file()), None)


def store_recipe(file: Path, taken: Collection[str], trust: bool) -> str:
    """Make a lone file a recipe, and return the name that it has."""
    name = re.sub(r"\W+", "_", file.stem, flags=re.ASCII)
    while name in taken:
        name = f"own_{name}"
    _check_recipe(file, content := _read_lone(file, trust))
    ConfigStore.instance().store(name, content, group="recipe", package="_global_")
    return name


def store_primary(file: Path, typed: Collection[str], trust: bool) -> dict[str, str]:
    """Make a file the config PRIMARY, below the typed groups. Returns the choices that it makes."""
    content = _read_lone(file, trust)
    choices = {key: content.pop(key) for key in GROUPS if isinstance(content.get(key), str)}
    if isinstance(env := content.get("env"), dict) and env.get("id") and "game" not in env:
        choices["env"] = "gym"
    for group in set(typed) & set(GROUPS):
        choices.pop(group, None)
        if isinstance(section := content.get(group), dict):
            for key in _CHOSEN_WITH.get(group, tuple(section)):
                section.pop(key, None)
    ConfigStore.instance().store(PRIMARY, {"defaults": ["train", "_self_"]} | content)
    return choices


def blame(message: str, typed: Iterable[str]) -> str:
    """A line that names the user's files which a complaint about settings may concern."""

    def concerns(keys: Iterable[str]) -> bool:
        return any(re.search(rf"(?<![\w.]){re.escape(key)}(=|:|\.\s)", message) for key in keys)

    files = [file for file, keys in UserSource.keys_read.items() if concerns(keys - set(typed))]
    if not files and not concerns(typed):
        files = list(UserSource.keys_read)
    return f"\nSee {', '.join(map(str, files))}." if files else ""


def _read_lone(file: Path, trust: bool) -> dict[str, Any]:
    content = _read(file)
    if not (file.name == "config.yaml" and file.with_name("run.json").exists()):
        return content
    # A run folder may have been downloaded: it holds plain settings, and no orders for Hydra.
    check_trusted(parse_settings(content).imports, file, trust)
    return _plain(content)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return uninterpolated(value) if isinstance(value, str) else value


def _text_of(file: Path) -> str:
    if file.stat().st_size > _LARGEST_FILE:
        raise UsageError(f"{file} is over {_LARGEST_FILE:,} bytes, which no file of settings is.")
    try:
        return file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def _read(file: Path, within: str = "") -> dict[str, Any]:
    """The settings in a file, which stand under the key `within`. A dotted key is nested."""
    try:
        written = OmegaConf.create(_text_of(file))
        if not isinstance(written, DictConfig):
            raise UsageError(f"{file} holds a list. Write settings as `key: value`.")
        nested = OmegaConf.create()
        for key, value in dict(OmegaConf.to_container(written) or {}).items():  # type: ignore[arg-type]
            if value is not None or within or key not in (*GROUPS, "agent", "eval"):
                OmegaConf.update(nested, str(key), value)
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError, ValueError) as error:
        raise UsageError(f"{file} cannot be read as YAML settings: {_cause(error)}") from None
    content: Any = OmegaConf.to_container(nested)
    leaves = flatten(content, f"{within}." if within else "")
    UserSource.keys_read[file] = {
        key.rsplit(".", cut)[0] for key in leaves for cut in range(key.count(".") + 1)
    }
    return content


def _cause(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}."
    return str(error).partition("\n")[0] or "write them as `key: value`."


def _check_recipe(file: Path, content: dict[str, Any]) -> None:
    for group in GROUPS:
        if isinstance(option := content.get(group), str):
            entry = option if group == "recipe" else f"/{group}/{option}"
            raise UsageError(
                f"{file} has `{group}: {option}`, but a recipe chooses in its first lines, as in "
                f"`defaults: [{entry}, _self_]`. Or give this file with --config-name."
            )

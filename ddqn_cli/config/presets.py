"""The YAML files that are shipped in `configs/`."""

import functools
import importlib.resources
from importlib.resources.abc import Traversable
from typing import Any

import yaml

CONFIGS = "ddqn_cli.configs"


def shipped(name: str) -> Traversable:
    """A file or a folder, such as `model/mlp.yaml`."""
    return importlib.resources.files(CONFIGS).joinpath(*name.split("/"))


@functools.cache
def values_of(option: str) -> dict[str, Any]:
    """What one file sets, such as `model/mlp`, without what it inherits."""
    values: dict[str, Any] = yaml.safe_load(shipped(f"{option}.yaml").read_bytes())
    return values


def options_of(group: str) -> dict[str, Traversable]:
    """The file of each option of a group."""
    return {
        file.name.removesuffix(".yaml"): file
        for file in shipped(group).iterdir()
        if file.name.endswith(".yaml") and not file.name.startswith("_")
    }

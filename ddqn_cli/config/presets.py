"""The YAML files that are shipped in `configs/`."""

import importlib.resources
from importlib.resources.abc import Traversable

CONFIGS = "ddqn_cli.configs"


def shipped(name: str) -> Traversable:
    """A file or a folder, such as `model/mlp.yaml`."""
    return importlib.resources.files(CONFIGS).joinpath(*name.split("/"))


def options_of(group: str) -> dict[str, Traversable]:
    """The file of each option of a group."""
    return {
        file.name.removesuffix(".yaml"): file
        for file in shipped(group).iterdir()
        if file.name.endswith(".yaml") and not file.name.startswith("_")
    }

"""Optional parts, and what to type when one is not installed."""

import importlib.metadata
import importlib.util
import shlex
import sys

from ddqn_cli.errors import UsageError

_MODULES = {
    "joblib": ("hydra_plugins", "hydra_plugins.hydra_joblib_launcher"),
    "slurm": ("hydra_plugins", "hydra_plugins.hydra_submitit_launcher"),
    "video": ("av", "pygame"),
    "export": ("onnx", "onnxscript", "onnxruntime"),
}


def require(extra: str, purpose: str) -> None:
    if all(importlib.util.find_spec(module) for module in _MODULES[extra]):
        return
    listed = (each.partition(";") for each in importlib.metadata.requires("ddqn") or ())
    packages = [package for package, _, marker in listed if f'"{extra}"' in marker]
    install = shlex.join([sys.executable, "-m", "pip", "install", *packages])
    raise UsageError(f"{purpose} needs the extra [{extra}]. To install it:\n  {install}")
